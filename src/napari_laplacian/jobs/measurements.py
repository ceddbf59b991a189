"""Measure the size of each label, in pixels and in physical units."""

from typing import Any

import numpy as np

from ..core.array_types import IndexArray, LabelArray
from ..core.chunks import find_occupied_blocks
from ..core.progress import Progress, scale_progress
from ..core.units import get_unit_symbol
from .axes import Axes
from .job import Job
from .sources import Raster, as_dask_array

type SizeTable = dict[str, np.ndarray]
"""Columns by name: an index for each T axis, the label, the pixel count and the physical size."""


def measure_label_sizes(labels: Raster, axes: Axes, progress: Progress | None = None) -> SizeTable:
    """Return a row for each label in each frame. `axes` are those of the segmented image."""
    if labels.geometry.ndim < len(axes.letters):
        axes = Axes(axes.letters.replace("C", ""))
    time_axes = [axis for axis, letter in enumerate(axes.letters) if letter == "T"]
    data = labels.data if isinstance(labels.data, np.ndarray) else as_dask_array(labels.data)
    data = np.moveaxis(data, time_axes, range(len(time_axes)))
    frames, frame_counts = list(np.ndindex(data.shape[: len(time_axes)])), []
    for step, frame_index in enumerate(frames):
        report = scale_progress(progress, step / len(frames), (step + 1) / len(frames))
        frame_counts.append(_count_labels(data[frame_index], report))
    ids, counts = map(np.concatenate, zip(*frame_counts, strict=True))
    row_counts = [len(frame_ids) for frame_ids, _ in frame_counts]
    frame_columns = np.repeat(np.array(frames, int), row_counts, axis=0).T
    table = {f"frame{axis or ''}": column for axis, column in enumerate(frame_columns)}

    geometry = axes.get_spatial_geometry(labels.geometry)
    ndim, unit = geometry.ndim, geometry.units[-1]
    determinant = np.linalg.det(geometry.get_data_to_world([unit] * ndim)[:-1, :-1])
    pixel_size = float(f"{abs(determinant):.7g}")  # further digits are a file header's rounding
    symbol = get_unit_symbol(unit).replace("µ", "u")
    count_column = "voxels" if ndim == 3 else "pixels"
    size_column = [f"length_{symbol}", f"area_{symbol}2", f"volume_{symbol}3"][ndim - 1]
    return table | {"label": ids, count_column: counts, size_column: pixel_size * counts}


def measure_job_labels(labels: Raster, job: Job, progress: Progress | None = None) -> SizeTable:
    """Measure a job's result, with frames numbered as in the image rather than in the result."""
    table = measure_label_sizes(labels, job.axes, progress)
    for column, axis in zip(table, job.axes.get_grid_axes("T"), strict=False):
        table[column] += job.layout.result_window[axis].start
    return table


def make_layer_features(table: SizeTable) -> SizeTable:
    """Convert a size table to a Labels layer's features: one row per label, frames averaged."""
    ids, rows, frame_counts = np.unique(table["label"], return_inverse=True, return_counts=True)
    columns = list(table)[-2:]
    if "frame" not in table:
        return {"index": ids} | {name: table[name] for name in columns}
    means = {f"mean_{name}": np.bincount(rows, table[name]) / frame_counts for name in columns}
    return {"index": ids, "frames": frame_counts} | means


def summarize_sizes(table: SizeTable) -> list[str]:
    """Return sentences with the sizes of up to three labels in one frame, or else their count."""
    if not table:
        return []
    size_column, ids = list(table)[-1], table["label"]
    if "frame" in table or not 1 <= len(ids) <= 3:
        count = len(np.unique(ids))
        return [f"{count} object{'s' * (count != 1)}."]
    unit = size_column.split("_", 1)[1].replace("um", "µm").translate(str.maketrans("23", "²³"))
    rows = zip(ids, table[size_column], strict=True)
    return [f"Label {id_}: {size:{',.0f' if size >= 100 else '.3g'}} {unit}." for id_, size in rows]


def _count_labels(labels: Any, progress: Progress) -> tuple[LabelArray, IndexArray]:
    """Return the nonzero ids and their pixel counts. Counting runs is fast enough for live mode."""
    blocks, block_counts = find_occupied_blocks(labels), []
    for step, block in enumerate(blocks):
        progress("Measuring", step / len(blocks))
        values = np.ravel(np.asarray(labels[block]))
        run_starts = np.append(0, np.flatnonzero(values[1:] != values[:-1]) + 1)
        block_counts.append(_sum_by_id(values[run_starts], np.diff(run_starts, append=len(values))))
    ids, counts = _sum_by_id(*map(np.concatenate, zip(*block_counts, strict=True)))
    return ids[ids != 0], counts[ids != 0]


def _sum_by_id(ids: LabelArray, counts: IndexArray) -> tuple[LabelArray, IndexArray]:
    unique_ids, inverse = np.unique(ids, return_inverse=True)
    return unique_ids, np.bincount(inverse, counts).astype(np.int64)
