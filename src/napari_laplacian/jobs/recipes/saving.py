"""Save a Job as a recipe file, with its inputs in sidecar files."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ...core.atomic_write import write_atomically
from ...core.label_arrays import MAX_DENSE_PIXELS
from ...core.progress import Progress
from ...files import Stored, write_csv, write_image
from ..grid import transform_points
from ..job import Job
from ..methods.shape_model_store import load_shape_model
from ..registry import get_method_key
from ..sources import PointSet, Source, compute_checksum
from .document import AUTOMATIC, MODEL_SETTING, RECIPE_FORMAT, InputEntry, RecipeDocument
from .input_geometry import compute_input_to_image, has_same_voxel_size, is_identity


def save_recipe(
    job: Job, path: str | Path, *, overwrite: bool = False, progress: Progress | None = None
) -> None:
    """Save `job` atomically as a recipe, such as ``a.toml`` with the sidecar ``a.seeds.tif``.

    Parameters
    ----------
    job : Job
        The job to save, for example ``layer.metadata["recipe"].job``. Its image is not saved.
    path : str or Path
        The TOML file to write.
    overwrite : bool
        Whether to replace an existing recipe and its sidecar files.
    progress : callable, optional
        Called as ``progress(stage, fraction)``. It may raise to cancel.

    Raises
    ------
    FileExistsError
        If any of the files exists and `overwrite` is false.

    Examples
    --------
    >>> from napari_laplacian.core.geometry import Geometry
    >>> from napari_laplacian.jobs.axes import Axes
    >>> from napari_laplacian.jobs.dirichlet import SEGMENT
    >>> from napari_laplacian.jobs.sources import Raster
    >>> raster = Raster(np.eye(4, dtype=int), Geometry.from_components(2))
    >>> directory = getfixture("tmp_path")
    >>> save_recipe(Job(SEGMENT, raster, Axes("YX"), {"seeds": raster}), directory / "a.toml")
    >>> sorted(path.name for path in directory.iterdir())
    ['a.seeds.tif', 'a.toml']
    """
    with write_atomically(Path(path), overwrite) as staged_path:

        def save_input(source: Source, name: str) -> InputEntry:
            return _save_input(job, source, staged_path.with_suffix(f".{name}"), progress)

        table = {
            "format": RECIPE_FORMAT,
            "method": get_method_key(job.method),
            "axes": job.axes.letters,
            **{key: getattr(job, key) for key in ("level", "intensity", "carry", "route")},
            "image": _describe_image(job),
            "inputs": {name: save_input(source, name) for name, source in job.inputs.items()},
            "channels": [
                save_input(channel, f"channels.{number}")
                for number, channel in enumerate(job.channels, start=1)
            ],
            "settings": _encode_settings(job, staged_path.with_suffix(".model.npz")),
            "region": asdict(job.region),
            "choices": {
                "-".join(["frame", *map(str, frame)]): asdict(selection)
                for frame, selection in job.choices.items()
            },
        }
        RecipeDocument.from_table(table, strict=False).write_toml(staged_path)  # for NumPy scalars


def _describe_image(job: Job) -> dict[str, Any]:
    """Identify the image, and record its voxel size unless that came from its file."""
    image, origin = job.image, job.image.origin
    checksum = compute_checksum(image.data) if isinstance(image.data, np.ndarray) else None
    table: dict[str, Any] = {"shape": image.shape, "checksum": checksum, "rgb": image.rgb}
    spatial = job.axes.get_spatial_geometry(image.geometry)
    if origin is not None:
        table |= {"file": origin.path.name, "channel": origin.channel}
        if has_same_voxel_size(job.axes.get_spatial_geometry(origin.geometry), spatial, 1e-12):
            return table
    return table | {"voxel_size": spatial.spacing, "unit": spatial.units[-1]}


def _encode_settings(job: Job, model_path: Path) -> dict[str, Any]:
    """Encode all settings, so that a changed default does not change a saved recipe."""
    settings = job.get_all_settings()
    if settings.get(MODEL_SETTING) is not None:  # the model may exist only in memory
        load_shape_model(settings[MODEL_SETTING]).save(model_path)
        settings[MODEL_SETTING] = model_path.name
    return {
        name: AUTOMATIC if value is None else np.asarray(value).item()
        for name, value in settings.items()
    }


def _save_input(job: Job, source: Source, stem: Path, progress: Progress | None) -> InputEntry:
    """Write `source` to a sidecar file, unless it is a channel of the image's own file."""
    matrix = compute_input_to_image(source.geometry, job.image, job.axes)
    if isinstance(source, PointSet):
        return _save_points(transform_points(source.coordinates, matrix), source.values, stem)
    origin, image_origin = source.origin, job.image.origin
    if origin and image_origin and origin.path == image_origin.path and origin.channel:
        return InputEntry(channel=origin.channel)
    path = Path(f"{stem}.tif" if source.data.size <= MAX_DENSE_PIXELS else f"{stem}.ome.zarr")
    is_labels = source.data.dtype.kind in "biu" and not source.rgb
    stored = Stored(source.data, source.geometry, is_labels, source.rgb)
    write_image(path, stored, progress=progress)
    return InputEntry(file=path.name, to_image=None if is_identity(matrix) else matrix.tolist())


def _save_points(coordinates: Any, values: Any, stem: Path) -> InputEntry:
    """Write points in napari's CSV layout. `coordinates` are in the image's pixels."""
    path = Path(f"{stem}.csv")
    columns = {"index": np.arange(len(coordinates))}
    columns |= {f"axis-{axis}": column for axis, column in enumerate(coordinates.T)}
    if values is None:
        write_csv(path, columns)
        return InputEntry(file=path.name, column="")
    write_csv(path, columns | {"value": values})
    return InputEntry(file=path.name, column="value", named=values.dtype.kind in "OSU" or None)
