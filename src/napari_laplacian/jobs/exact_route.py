"""The exact route: solve each frame whole, in an order that lets seeds propagate."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from ..core.progress import Progress, scale_progress
from ..core.slices import get_slices_shape
from ..memory import parse_memory_limit
from ..methods.partitioning.result import CutResult
from .axes import FrameIndex
from .cut_selection import estimate_retained_bytes
from .frame_reader import FrameReader, read_frame
from .frames.frame import EmptyInputError, FrameCaches, FrameOutputs, OutputKind
from .frames.seed_propagation import PROPAGATED_INPUT, extract_templates, propagate_seeds
from .job import Job
from .output import JobOutput


def solve_exactly(
    job: Job, progress: Progress | None, frame_caches: FrameCaches
) -> dict[str, JobOutput]:
    """Solve each frame that has the required inputs, and return the job's outputs."""
    layout = job.layout
    bytes_for_cuts = (parse_memory_limit(job.memory_limit) - job.estimate_min_bytes()) / 2
    stacks: dict[str, tuple[OutputKind, np.ndarray]] = {}
    cuts: dict[FrameIndex, CutResult] = {}
    for index, frame_outputs in _solve_frames(job, progress, frame_caches):
        for name, (kind, array) in frame_outputs.items():
            if isinstance(array, CutResult):
                bytes_for_cuts -= estimate_retained_bytes(array)
                if bytes_for_cuts >= 0 or len(layout.frame_indices) == 1:
                    cuts[index] = array
                choice = job.choices.get(index)
                array = choice.compute_labels(array) if choice else array.labels
            stack = stacks[name][1] if name in stacks else _allocate_stack(job, kind, array)
            stack = stack.astype(np.result_type(stack, array), copy=False)  # ids may grow
            stack[layout.make_result_key(index)] = array
            stacks[name] = kind, stack
    outputs = {}
    for name, (kind, stack) in stacks.items():
        if kind == OutputKind.IMAGE and job.channels:  # one output for each input layer
            for number, channel in enumerate(np.moveaxis(stack, -1, 0), start=1):
                outputs[f"{name} {number}"] = JobOutput.from_array(job, kind, channel)
        else:
            output = JobOutput.from_array(job, kind, stack)
            outputs[name] = replace(output, cuts=cuts) if kind == OutputKind.LABELS else output
    return outputs


def _allocate_stack(job: Job, kind: OutputKind, frame: np.ndarray) -> np.ndarray:
    """Allocate the result array for such frames. An image keeps its pixels outside the region."""
    layout, window = job.layout, job.layout.result_window
    if kind == OutputKind.IMAGE and not layout.covers_image:
        image = FrameReader.from_job(job).read_image(replace(layout.grid, window=window))
        return np.array(image, frame.dtype)
    return np.zeros(get_slices_shape(window) + frame.shape[len(layout.frame_axes) :], frame.dtype)


def _solve_frames(
    job: Job, progress: Progress | None, frame_caches: FrameCaches
) -> Iterator[tuple[FrameIndex, FrameOutputs]]:
    """Solve forward from the first seeded frame and then backward, so that seeds propagate."""
    indices = job.layout.frame_indices
    first = _find_first_seeded_frame(job) if job.carry else indices[0]
    position = indices.index(first)
    steps = [*pairwise(indices[position:]), *pairwise(indices[position::-1])]
    predecessors = {index: predecessor for predecessor, index in steps}
    templates: dict[FrameIndex | None, list[Any]] = {}

    def solve_frame(index: FrameIndex, report: Progress) -> FrameOutputs:
        frame = replace(read_frame(job, index, report), cache=frame_caches[index])
        if (predecessor := predecessors.get(index)) in templates:
            frame = replace(frame, image=np.asarray(frame.image))  # read a lazy image only once
            frame = propagate_seeds(templates[predecessor], frame, index)
            if predecessor != first:  # the backward pass starts from `first` too
                del templates[predecessor]
        outputs = job.method(frame)
        if job.carry and index in predecessors.values():
            templates[index] = extract_templates(frame, np.asarray(outputs["labels"][1]))
        return outputs

    return map_frames(job, solve_frame, [first, *predecessors], progress)


def map_frames[T](
    job: Job, solve: Callable[..., T], indices: list[FrameIndex], progress: Progress | None
) -> Iterator[tuple[FrameIndex, T]]:
    """Yield each index with `solve(index, progress)`, skipping frames that have an empty input.

    Warn if some frames were skipped, and raise the first error if all were.
    """
    errors = []
    for step, index in enumerate(indices):
        report = scale_progress(progress, step / len(indices), (step + 1) / len(indices))
        try:
            yield index, solve(index, report)
        except EmptyInputError as error:
            errors.append(error)
    if len(errors) == len(indices):
        raise errors[0]
    if errors:
        message = f"{len(errors)} of {len(indices)} frames were left empty. {errors[0]}"
        if PROPAGATED_INPUT in job.inputs and not job.carry and job.route != "hierarchical":
            message += " Or carry seeds from frame to frame."
        warnings.warn(message, stacklevel=2)


def _find_first_seeded_frame(job: Job) -> FrameIndex:
    """Return the first frame that has seeds of two labels, or else the first frame."""
    spec = next(spec for spec in job.method.inputs if spec.name == PROPAGATED_INPUT)
    for index in job.layout.frame_indices:
        seeds = spec.read_source(job.sources[spec.name], job.layout.get_frame_grid(index))
        if len(np.unique(seeds[seeds != 0])) > 1:
            return index
    return job.layout.frame_indices[0]
