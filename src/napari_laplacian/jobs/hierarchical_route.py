"""The hierarchical route of a job: each frame is a `Volume`, and the outputs are lazy pyramids."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..api.hierarchical_route import gather_seeds, load_coarse_level, segment_volume
from ..api.volume import Volume
from ..core.chunks import BLOCK_PIXELS
from ..core.lazy_arrays import LazyArray, load_window
from ..core.progress import Progress, scale_progress
from ..core.slices import Window, get_slice_bounds, get_slices_shape, make_relative, make_slices
from ..methods.partitioning.result import CutResult
from ..methods.random_walker.uncertainty import UncertainLocation, find_most_uncertain_location
from ..multiscale.label_volume import LabelVolume
from ..multiscale.level import PyramidLevel
from ..multiscale.seed_points import SeedPoints
from .axes import FrameIndex
from .dirichlet import SEEDS, require_two_labels
from .exact_route import map_frames
from .frame_reader import FrameReader
from .frames.frame import Frame, FrameCache, FrameCaches, OutputKind
from .frames.inputs import MASK, InputSpec
from .grid import PixelGrid
from .job import Job
from .output import JobOutput
from .sources import Raster, Source, compute_checksum


class _OutputPyramid(NamedTuple):
    """One output of a frame, finest level first. That level is downsampled by `factors`."""

    kind: OutputKind
    arrays: Sequence[Any]
    factors: Sequence[int]


type _VolumeOutputs = tuple[LabelVolume, dict[str, _OutputPyramid]]
"""The labels of a frame, and its other outputs by name."""


@dataclass
class VolumeCache:
    """Each frame's `Volume`, with its coarse levels and solved bricks, kept between runs.

    Their files are in temporary directories, or in `directory`, which must then serve one job only.
    `on_coarse_labels` gets the intermediate labels of a job with a single frame.
    """

    directory: Path | None = None
    on_coarse_labels: Callable[[Raster], None] = lambda labels: None
    job: Job | None = None  # keeps alive the objects whose ids are in the key
    _key: Any = None
    _volumes: dict[FrameIndex, Volume] = field(default_factory=dict)

    def switch_job(self, job: Job) -> None:
        """Discard the volumes unless `job` has the same pixels."""
        if (key := _compute_volume_key(job)) != self._key:
            self._key, self.job, self._volumes = key, job, {}

    def get_volume(self, job: Job, index: FrameIndex) -> Volume:
        if index not in self._volumes:
            directory = self.directory and self.directory / "-".join(map(str, ["frame", *index]))
            self._volumes[index] = _create_volume(job, index, directory)
        return self._volumes[index]


def solve_hierarchically(
    job: Job, progress: Progress | None, frame_caches: FrameCaches, cache: VolumeCache
) -> dict[str, JobOutput]:
    """Solve each frame that has the required inputs, and return the job's outputs."""
    indices = job.layout.frame_indices

    def show_labels(labels: LabelVolume) -> None:
        if len(indices) == 1:
            cache.on_coarse_labels(_stack_pyramids(job, {indices[0]: _wrap_labels(labels)}))

    def solve_frame(index: FrameIndex, report: Progress) -> _VolumeOutputs:
        arguments = job.get_all_settings() | {"progress": report, "callback": show_labels}
        volume = cache.get_volume(job, index)
        if SEEDS in job.method.inputs:
            return _segment_frame(job, index, volume, arguments, frame_caches[index])
        return _cut_frame(job, index, volume, arguments)

    cache.switch_job(job)
    frames = dict(map_frames(job, solve_frame, indices, progress))
    pyramids: dict[str, dict[FrameIndex, _OutputPyramid]] = {}
    for index, (labels, extras) in frames.items():
        for name, pyramid in {"labels": _wrap_labels(labels), **extras}.items():
            pyramids.setdefault(name, {})[index] = pyramid
    n_solved = sum(labels.n_solved for labels, _ in frames.values())
    n_reused = sum(labels.n_reused for labels, _ in frames.values())
    summary = f"Took the hierarchical route: {n_solved:,} brick{'s' * (n_solved != 1)} solved"
    summary += f", {n_reused:,} reused." if n_reused else "."
    make_output = partial(JobOutput, job=job, route_summary=summary)
    return {
        name: make_output(next(iter(by_frame.values())).kind, _stack_pyramids(job, by_frame))
        for name, by_frame in pyramids.items()
    }


def _segment_frame(
    job: Job, index: FrameIndex, volume: Volume, arguments: dict[str, Any], cache: FrameCache
) -> _VolumeOutputs:
    seeds = _read_seeds(job, index, volume, scale_progress(arguments["progress"], 0, 0.03))
    require_two_labels(seeds.ids, arguments["background"], volume.finest.mask is not None)
    result = segment_volume(volume, arguments | {"seeds": seeds})
    labels, factors = result.volume, np.array(result.volume.factors[-1])
    confidence = _OutputPyramid(OutputKind.FRACTION, labels.confidence, labels.factors[0])

    coarse_labels, coarse_confidence = map(np.asarray, (labels.levels[-1], confidence.arrays[-1]))
    coarse = replace(result, labels=coarse_labels, confidence=coarse_confidence)
    uncertainty, pixel = find_most_uncertain_location(coarse, tuple(factors * job.layout.spacing))
    cache["uncertainty"] = UncertainLocation(uncertainty, tuple((factors * pixel).tolist()))
    return labels, {"confidence": confidence} if arguments["confidence"] else {}


def _read_seeds(job: Job, index: FrameIndex, volume: Volume, progress: Progress) -> SeedPoints:
    """Read the seeds inside the mask, from only those tiles of the frame that have any."""
    source, reader, axes = job.sources[SEEDS.name], FrameReader.from_job(job), job.layout.frame_axes
    frame_grid, mask = job.layout.get_frame_grid(index), reader.get_mask(index)
    seeds = reader.make_lazy_array(lambda grid: SEEDS.read_source(source, grid), index, np.uint64)

    def read_masked_seeds(window: Window) -> np.ndarray:
        ids = seeds[window]
        return ids * mask[window] if mask is not None and ids.any() else ids

    progress("Reading the seeds", 0)
    tiles = frame_grid.find_occupied_tiles(source, SEEDS.label)
    windows = [tuple(make_relative(tile, frame_grid.slices)[a] for a in axes) for tile in tiles]
    array = replace(seeds, read_window=read_masked_seeds)
    return gather_seeds(SEEDS.name, array, volume, job.memory_limit, progress, windows)


def _cut_frame(
    job: Job, index: FrameIndex, volume: Volume, arguments: dict[str, Any]
) -> _VolumeOutputs:
    """Run the job's unseeded method on the finest level that fits, and refine its labels."""
    assert job.method.estimate_peak_bytes is not None
    level, coarse = load_coarse_level(volume, job.method.estimate_peak_bytes, arguments)
    grid = _make_level_grid(job, index, level)
    inputs = {} if coarse["mask"] is None else {MASK.name: coarse["mask"]}
    for spec in job.method.inputs:
        if spec.name in job.sources and spec is not MASK:
            array = _read_tiles(spec, job.sources[spec.name], grid)
            inputs[spec.name] = array[job.layout.squeeze_key]
    settings = {name: coarse[name] for name in job.method.parameters}
    image, report = coarse["image"], coarse["progress"]
    frame = Frame(image, level.spacing, job.image.rgb, inputs, settings, report, job.unit)
    outputs = job.method(frame)
    _, cut = outputs.pop("labels")
    if isinstance(cut, CutResult):
        cut = job.choices[index].compute_labels(cut) if index in job.choices else cut.labels
    driver = volume.create_driver(arguments, (0.7, 1), arguments["callback"])
    extras = {name: _OutputPyramid(kind, [a], level.factors) for name, (kind, a) in outputs.items()}
    return driver.refine_labels(cut, level), extras


def _make_level_grid(job: Job, index: FrameIndex, level: PyramidLevel) -> PixelGrid:
    """Extend the pixels of `level` over the whole image, with the frame as the grid's window."""
    grid, axes = job.layout.get_frame_grid(index), job.layout.frame_axes
    factors, shape = np.ones((2, len(grid.shape)), int)
    factors[axes], shape[axes] = level.factors, level.shape
    start = get_slice_bounds(grid.slices)[0]
    before, after = -(-start // factors), -((start - grid.shape) // factors)
    geometry = grid.geometry.resample_grid(start - before * factors + (factors - 1) / 2, factors)
    window = make_slices(before, before + shape)
    return PixelGrid(tuple((before + after).tolist()), geometry, window)


def _read_tiles(spec: InputSpec, source: Source, grid: PixelGrid) -> np.ndarray:
    """Read an input on a coarse `grid`. A raster is resampled tile by tile, to bound the memory."""
    if not isinstance(source, Raster):
        return spec.read_source(source, grid)
    coarse = np.zeros(get_slices_shape(grid.slices), source.data.dtype)
    keep_thin = spec.points_reader is not None
    for tile in grid.find_occupied_tiles(source, spec.label):
        values = replace(grid, window=tile).resample_raster(source, spec.label, keep_thin=keep_thin)
        coarse[make_relative(tile, grid.slices)] = values
    geometry = grid.geometry.resample_grid(get_slice_bounds(grid.slices)[0], 1)
    return spec.read_source(Raster(coarse, geometry), PixelGrid(coarse.shape, geometry))


def _create_volume(job: Job, index: FrameIndex, directory: Path | None) -> Volume:
    """Create a frame's volume, with the image's own pyramid if the frame is not cropped."""
    layout, reader = job.layout, FrameReader.from_job(job)
    levels, shape = [reader.get_image(index)], layout.grid.shape
    if layout.frame_shape == tuple(shape[axis] for axis in job.axes.get_grid_axes("ZYX")):
        for level in range(job.level + 1, len(job.image.coarser) + 1):
            coarse = FrameReader.from_job(job, level)
            if all(coarse.layout.grid.shape[a] == shape[a] for a in job.axes.get_grid_axes("T")):
                levels.append(coarse.get_image(index))
    return Volume(
        levels if len(levels) > 1 else levels[0],
        spacing=layout.spacing,
        channel_axis=-1 if reader.channel_shape else None,
        rgb=job.image.rgb,
        mask=reader.get_mask(index),
        folder=directory,
    )


def _compute_volume_key(job: Job) -> tuple[Any, ...]:
    """Identify a job's pixels. NumPy arrays and the mask are hashed, since they can be edited."""
    key: list[Any] = [job.image.shape, job.axes, job.level, job.intensity]
    key += [job.layout.window[axis] for axis in job.axes.get_grid_axes("ZYX")]
    for raster in (job.image, *job.channels):
        identify = compute_checksum if isinstance(raster.data, np.ndarray) else id
        key += identify(raster.data), raster.geometry, raster.rgb
    if isinstance(mask := job.inputs.get(MASK.name), Raster):
        key += compute_checksum(mask.data), mask.shape, mask.geometry
    return tuple(key)


def _wrap_labels(labels: LabelVolume) -> _OutputPyramid:
    return _OutputPyramid(OutputKind.LABELS, labels.levels, labels.factors[0])


def _stack_pyramids(job: Job, frames: Mapping[FrameIndex, _OutputPyramid]) -> Raster:
    """Combine the frames' pyramids into one that is aligned with the image. Other frames are 0."""
    layout, (kind, arrays, factors) = job.layout, next(iter(frames.values()))
    background = job.settings.get("background", 0) if kind == OutputKind.LABELS else 0
    stacks = (_stack_frames(job, frames, level, background) for level in range(len(arrays)))
    raster, *coarser = map(layout.make_raster, stacks)
    step = np.ones(raster.geometry.ndim)
    step[[a for n, a in enumerate(job.axes.spatial_axes) if n != layout.slice_axis]] = factors
    geometry = raster.geometry.resample_grid((step - 1) / 2, step)
    return replace(raster, geometry=geometry, coarser=tuple(level.data for level in coarser))


def _stack_frames(
    job: Job, pyramids: Mapping[FrameIndex, _OutputPyramid], level: int, background: int
) -> Any:
    """Stack one level on the axes of the job's window, with the label `background` set to 0.

    With dask's own stacking and arithmetic, reading one slice would compute whole chunks.
    """
    frames = {index: pyramid.arrays[level] for index, pyramid in pyramids.items()}
    frame_axes, time_axes = job.layout.frame_axes, job.axes.get_grid_axes("T")
    first, shape = next(iter(frames.values())), np.array(get_slices_shape(job.layout.window))
    shape[frame_axes], origin = first.shape, get_slice_bounds(job.layout.window)[0, time_axes]

    def read_window(key: Window) -> np.ndarray:
        block = np.zeros(get_slices_shape(key), first.dtype)
        start = origin + get_slice_bounds(key)[0, time_axes]
        by_frame = np.moveaxis(block, time_axes, range(len(time_axes)))
        for offset in np.ndindex(by_frame.shape[: len(time_axes)]):
            if (frame := frames.get(tuple((start + offset).tolist()))) is not None:
                pixels = load_window(frame, tuple(key[axis] for axis in frame_axes))
                by_frame[offset] = pixels.reshape(by_frame[offset].shape)
        return block * (block != background) if background else block

    stack = LazyArray(read_window, tuple(shape.tolist()), first.dtype)
    side = round(BLOCK_PIXELS ** (1 / len(frame_axes)))
    chunks = tuple(side if axis in frame_axes else 1 for axis in range(len(shape)))
    return stack[...] if isinstance(first, np.ndarray) else stack.to_dask(chunks)
