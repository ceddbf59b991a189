"""File dialogs that start in the directory from napari's history."""

from collections.abc import Mapping
from pathlib import Path

from napari.utils.history import get_open_history, get_save_history, update_save_history
from qtpy.QtWidgets import QFileDialog

from ...files import split_extension

# Qt name filters, keyed by the default extension.
MODEL_FILTERS = {".npz": "Shape models (*.npz)"}
RECIPE_FILTERS = {".toml": "Recipes (*.toml)"}
TABLE_FILTERS = {".csv": "Tables (*.csv)"}
LABEL_FILTERS = {
    ".nii.gz": "NIfTI (*.nii.gz *.nii)",
    ".tif": "TIFF (*.tif *.tiff *.ome.tif)",
    ".ome.zarr": "OME-Zarr (*.ome.zarr *.zarr)",
    ".png": "PNG (*.png)",
}


def ask_open_path(title: str, filters: Mapping[str, str]) -> str:
    """Ask for a previously saved file. Return "" if the user cancels."""
    directory = get_save_history()[0]
    path, _ = QFileDialog.getOpenFileName(None, title, directory, ";;".join(filters.values()))
    if path:
        update_save_history(path)
    return path


def ask_directory(title: str) -> str:
    return QFileDialog.getExistingDirectory(None, title, get_open_history()[0])


def ask_save_path(name: str, filters: Mapping[str, str], extension: str = "") -> Path | None:
    """Ask for a path that is new or that the user agrees to overwrite. Return None on cancel."""
    extension = extension or next(iter(filters))
    stem = "".join(char if char.isalnum() or char in " -_." else "_" for char in name)
    default_path = str(Path(get_save_history()[0], stem + extension))
    path, selected_filter = QFileDialog.getSaveFileName(
        None, f"Save {name}", default_path, ";;".join(filters.values()), filters[extension]
    )
    if not path:
        return None
    extension = next((key for key in filters if filters[key] == selected_filter), extension)
    path = ensure_extension(path, extension)
    update_save_history(path)
    return Path(path)


def ensure_extension(path: str, default: str) -> str:
    """Append `default`, unless `path` already ends with it or with another image extension."""
    if path.lower().endswith(default) or (default in LABEL_FILTERS and split_extension(path)[1]):
        return path
    if Path(path + default).exists():  # the dialog confirmed only the name as typed
        raise FileExistsError(f"{path + default} exists. To replace it, give its name in full.")
    return path + default
