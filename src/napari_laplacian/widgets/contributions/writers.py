"""The writer contributions, and saving a Labels layer from the menu or from a widget."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import napari
import numpy as np
from napari.layers import Labels
from napari.utils.notifications import show_info, show_warning
from nibabel.nifti1 import Nifti1Header

from ...core.geometry import Geometry
from ...core.progress import Progress, ignore_progress
from ...files import split_extension, write_labels
from ...files.nifti import RadiologicalView
from ..controls.file_dialogs import LABEL_FILTERS, ask_save_path, ensure_extension
from ..execution.background_saver import BackgroundSaver
from ..layers.conversion import NIFTI_HEADER_KEY, get_layer_geometry


def write_nifti(path: str, data: Any, state: Mapping[str, Any]) -> list[str]:
    return _write_layer(ensure_extension(path, ".nii.gz"), data, state)


def write_tiff(path: str, data: Any, state: Mapping[str, Any]) -> list[str]:
    return _write_layer(ensure_extension(path, ".tif"), data, state)


def write_ome_zarr(path: str, data: Any, state: Mapping[str, Any]) -> list[str]:
    return _write_layer(ensure_extension(path, ".ome.zarr"), data, state)


def save_labels(viewer: napari.Viewer) -> None:
    """Ask for a path, and save the selected Labels layer there.

    napari's own Save dialog may default to its TIFF writer, which drops the geometry.
    """
    layer = viewer.layers.selection.active
    if not isinstance(layer, Labels):
        show_warning("Select the Labels layer to save in the layer list.")
    elif path := _ask_labels_path(viewer, layer):
        _write_layer(str(path), *layer.as_layer_data_tuple()[:2])
        show_info(f"Saved {path.name}")


def save_labels_in_background(viewer: napari.Viewer, layer: Labels, saver: BackgroundSaver) -> None:
    if path := _ask_labels_path(viewer, layer):
        saver.start_save(path, _prepare_write(str(path), *layer.as_layer_data_tuple()[:2]))


def _write_layer(path: str, data: Any, state: Mapping[str, Any]) -> list[str]:
    # napari's Save dialog swallows warnings, so they are shown as notifications.
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        try:
            _prepare_write(path, data, state)(ignore_progress)
        except ValueError as error:  # napari interprets ValueError as "no writer", and hides it
            raise OSError(f"{Path(path).name} was not saved. {error}") from error
    for warning in caught:
        show_warning(str(warning.message))
    return [path]


def _prepare_write(path: str, data: Any, state: Mapping[str, Any]) -> Callable[[Progress], None]:
    """Read the viewer's state now, and return a function that can write from any thread."""
    labels, *coarser = data if state.get("multiscale") else [data]
    geometry_kwargs = {field.name: state.get(field.name) for field in fields(Geometry)}
    geometry, header = Geometry.from_components(labels.ndim, **geometry_kwargs), None
    if split_extension(path)[1].startswith(".nii"):
        geometry, header = _find_scan(labels.shape, geometry, state)
    return lambda progress: write_labels(  # the dialog has already confirmed overwriting
        path, labels, geometry, header, coarser=coarser, overwrite=True, progress=progress
    )


def _ask_labels_path(viewer: napari.Viewer, layer: Labels) -> Path | None:
    if not isinstance(layer.data, np.ndarray):
        return ask_save_path(layer.name, LABEL_FILTERS, ".ome.zarr")
    has_scan = any(_get_header(other.metadata) is not None for other in viewer.layers)
    return ask_save_path(layer.name, LABEL_FILTERS, ".nii.gz" if has_scan else ".tif")


def _get_header(metadata: Mapping[str, Any]) -> Nifti1Header | None:
    header = metadata.get(NIFTI_HEADER_KEY)
    return header if isinstance(header, Nifti1Header) else None


def _find_scan(
    shape: tuple[int, ...], geometry: Geometry, state: Mapping[str, Any]
) -> tuple[Geometry, Nifti1Header | None]:
    """Return the labels' geometry, and the header of the scan that they were drawn on.

    A layer from napari's New Labels button or from another plugin has no header, so the open
    scans are searched.
    """
    if (header := _get_header(state.get("metadata", {}))) is not None:
        return geometry, header
    viewer, candidates = napari.current_viewer(), []
    for scan in viewer.layers if viewer else ():
        if (header := _get_header(scan.metadata)) is None:
            continue
        if not len(RadiologicalView(header).visible_axes) <= len(shape) <= scan.ndim:
            continue
        scan_geometry = get_layer_geometry(scan).drop_axes(*range(scan.ndim - len(shape)))
        same_shape = tuple(scan.level_shapes[0][scan.ndim - len(shape) : scan.ndim]) == shape
        same_grid = same_shape and np.allclose(scan_geometry.data_to_world, geometry.data_to_world)
        # The New Labels button records its source layer only in the new layer's name.
        is_source = str(state.get("name")).startswith(f"{scan.name} - Labels")
        if same_grid or scan_geometry.units == geometry.units:
            candidates.append(((same_grid, is_source), geometry, header))
        elif same_shape and geometry == Geometry.from_components(geometry.ndim):
            candidates.append(((False, is_source), scan_geometry, header))
    if not candidates:
        return geometry, None
    best_rank, geometry, header = max(candidates, key=lambda candidate: candidate[0])
    tied_affines = [other.get_best_affine() for rank, _, other in candidates if rank == best_rank]
    if not np.allclose(tied_affines, header.get_best_affine(), atol=1e-4):
        raise ValueError(
            "These labels could belong to several of the open scans, which are oriented "
            "differently. Close the scans that they were not drawn on, and save again."
        )
    return geometry, header
