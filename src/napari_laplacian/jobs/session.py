"""Run one job after another on the same image, while its seeds are painted."""

import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..core.array_types import Float64Array, LabelArray
from ..core.progress import Progress
from ..core.slices import get_slice_bounds, get_slices_shape
from ..methods.random_walker.preview import PreviewSlice
from .axes import FrameIndex
from .frame_reader import read_frame
from .frames.frame import EmptyInputError, FrameCache, FrameCaches, OutputKind
from .hierarchical_route import VolumeCache
from .job import Job
from .output import JobOutput
from .running import run, select_job_route
from .sources import Raster


class ViewState(NamedTuple):
    """The viewer's position in world coordinates, and its displayed axes as negative indices."""

    point: tuple[float, ...]
    displayed_axes: tuple[int, ...]


class _CachedFrame(NamedTuple):
    key: Any
    job: Job | None  # keeps alive the objects whose ids are in the key
    cache: FrameCache


class InteractiveSession:
    """Cache the graph of the displayed frame, or the bricks of a volume. It is thread-safe.

    `most_uncertain_point` is where the latest result is least certain, in world coordinates.
    """

    def __init__(self) -> None:
        self.most_uncertain_point: Float64Array | None = None
        self._frame, self._volume_cache = _CachedFrame(None, None, {}), VolumeCache()
        self._preview_lock, self._run_lock = threading.Lock(), threading.Lock()

    def clear_frame_cache(self) -> None:
        """Free the cached graph, so that the next job rereads pixels modified in place."""
        self._frame = _CachedFrame(None, None, {})

    def release_raster(self, raster: Raster) -> None:
        """Free everything that was computed from `raster`."""
        if _uses_raster(self._frame.job, raster):
            self.clear_frame_cache()
        if _uses_raster(self._volume_cache.job, raster):
            self._volume_cache = VolumeCache()

    def compute_preview(
        self, job: Job, view: ViewState, progress: Progress
    ) -> dict[str, JobOutput]:
        """Compute approximate labels for what `view` displays, if the method supports previews."""
        layout, (index, displayed_slice) = job.layout, _locate_view(job, view)
        if job.method.compute_preview is None or index not in layout.frame_indices:
            return {}
        if select_job_route(job, [index]) != "exact":
            return {}
        with self._preview_lock:
            progress("Starting", 0)  # a preview that was canceled while waiting must cache nothing
            key, cached = _compute_frame_key(job, index), self._frame
            self._frame = cached = _CachedFrame(key, job, cached.cache if key == cached.key else {})
            frame = replace(read_frame(job, index, progress), cache=cached.cache)
            try:
                preview = job.method.compute_preview(frame, displayed_slice)
            except EmptyInputError:
                return {}
        return {} if preview is None else {"labels": _make_preview_output(job, index, *preview)}

    def run_job(
        self, job: Job, progress: Progress, show_coarse: Callable[[dict[str, JobOutput]], None]
    ) -> dict[str, JobOutput]:
        """Return exactly the outputs of `run(job)`, once any canceled run has freed its memory.

        On the hierarchical route, `show_coarse` first gets the labels of each coarse level.
        """
        cached = self._frame

        def show_raster(labels: Raster) -> None:
            show_coarse({"labels": JobOutput(OutputKind.LABELS, labels)})

        with self._run_lock:
            caches: FrameCaches = {
                index: cached.cache.copy() if _compute_frame_key(job, index) == cached.key else {}
                for index in job.layout.frame_indices
            }
            volume_cache = self._volume_cache
            volume_cache.on_coarse_labels = show_raster
            outputs = run(job, progress, caches, volume_cache)
            self.most_uncertain_point = _find_most_uncertain_point(job, caches)
        return outputs


def _uses_raster(job: Job | None, raster: Raster) -> bool:
    return job is not None and any(used.data is raster.data for used in (job.image, *job.channels))


def _compute_frame_key(job: Job, index: FrameIndex) -> tuple[Any, ...]:
    rasters = [(id(image.data), image.geometry, image.rgb) for image in (job.image, *job.channels)]
    window = job.layout.get_frame_grid(index).slices
    return rasters, job.axes, job.level, window, job.layout.slice_axis


def _locate_view(job: Job, view: ViewState) -> tuple[FrameIndex, PreviewSlice | None]:
    """Return the displayed frame, and its displayed slice if it is a volume shown in 2-D."""
    layout, geometry, spatial_axes = job.layout, job.layout.image.geometry, job.axes.spatial_axes
    point = [*view.point[-geometry.ndim :], 1]
    pixel = np.rint(np.linalg.solve(geometry.data_to_world, point)[:-1]).astype(int).tolist()
    index = job.axes.get_frame_index(pixel)
    normals = [n for n, axis in enumerate(spatial_axes) if axis not in view.displayed_axes]
    if len(layout.frame_axes) < 3 or len(normals) != 1:
        return index, None
    span, position = layout.window[layout.frame_axes[normals[0]]], pixel[spatial_axes[normals[0]]]
    is_inside = span.start <= position < span.stop
    return index, PreviewSlice(normals[0], position - span.start) if is_inside else None


def _make_preview_output(
    job: Job, index: FrameIndex, preview_slice: PreviewSlice | None, labels: LabelArray
) -> JobOutput:
    layout, key = job.layout, list(job.layout.make_result_key(index))
    if preview_slice is not None:
        axis = layout.frame_axes[preview_slice.axis]
        key[axis] = key[axis].start + preview_slice.position
    result = np.zeros(get_slices_shape(layout.result_window), labels.dtype)
    result[*key] = labels
    window = tuple(span if isinstance(span, slice) else slice(span, span + 1) for span in key)
    return replace(JobOutput.from_array(job, OutputKind.LABELS, result, window), job=None)


def _find_most_uncertain_point(job: Job, caches: FrameCaches) -> Float64Array | None:
    """Return the most uncertain pixel of all frames, in world coordinates."""
    if not (indices := [index for index, cache in caches.items() if "uncertainty" in cache]):
        return None
    index = max(indices, key=lambda index: caches[index]["uncertainty"])
    position = get_slice_bounds(job.layout.get_frame_grid(index).slices)[0]
    position[job.layout.frame_axes] += caches[index]["uncertainty"].pixel
    if job.axes.channel_axis is not None:
        position = np.insert(position, job.axes.channel_axis, 0)
    return np.asarray(job.layout.image.geometry.data_to_world @ [*position, 1])[:-1]
