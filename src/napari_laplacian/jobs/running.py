"""Run a job: select its route, solve its frames, and assemble its outputs."""

import math
import warnings
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..api.route_selection import plan_exact_route, select_route
from ..core.progress import Progress
from ..core.routes import Route
from ..core.slices import get_slices_shape
from ..memory import parse_memory_limit
from .axes import FrameIndex
from .exact_route import solve_exactly
from .frame_reader import FrameReader
from .frames.frame import FrameCache, FrameCaches
from .frames.nodes import NODES
from .frames.seed_propagation import PROPAGATED_INPUT
from .hierarchical_route import VolumeCache, solve_hierarchically
from .job import Job
from .output import JobOutput


def run(
    job: Job,
    progress: Progress | None = None,
    frame_caches: FrameCaches | None = None,
    volume_cache: VolumeCache | None = None,
) -> dict[str, JobOutput]:
    """Compute a job. Its frames are solved separately, and each is read only when it is reached.

    Parameters
    ----------
    job : Job
        What to compute.
    progress : callable, optional
        Called as ``progress(stage, fraction)``. An exception that it raises cancels the job.
    frame_caches : mapping of tuple of int to FrameCache, optional
        An interactive session's cached graph for each frame. It receives the frame's uncertainty.
    volume_cache : VolumeCache, optional
        On the hierarchical route, stores solved bricks for reuse by a later run.

    Returns
    -------
    dict of str to JobOutput
        The outputs by name, the primary one first. Each has a `raster` that is aligned with the
        job's image, and the `job` with the route that was taken.

    Raises
    ------
    ValueError
        If an input is invalid, or is empty in every frame.
    TooLarge
        If no permitted route fits in the memory limit.
    ConvergenceError
        If the solver does not reach its tolerance.

    Examples
    --------
    >>> from napari_laplacian.core.geometry import Geometry
    >>> from napari_laplacian.jobs.axes import Axes
    >>> from napari_laplacian.jobs.dirichlet import SEGMENT
    >>> from napari_laplacian.jobs.sources import Raster
    >>> image = Raster(np.array([[0, 0, 0, 9, 9]]), Geometry.from_components(2))
    >>> seeds = Raster(np.array([[1, 0, 0, 0, 2]]), image.geometry)
    >>> run(Job(SEGMENT, image, Axes("YX"), {"seeds": seeds}))["labels"].raster.data.tolist()
    [[1, 1, 1, 2, 2]]
    """
    job = job.assign_route(select_job_route(job, job.layout.frame_indices))
    frame_caches = frame_caches or defaultdict(FrameCache)
    if job.route == "hierarchical":
        outputs = solve_hierarchically(job, progress, frame_caches, volume_cache or VolumeCache())
    else:
        outputs = solve_exactly(job, progress, frame_caches)
    if job.region.margin is not None and "labels" in outputs:
        _warn_if_cut_off(job, outputs["labels"].raster.data)
    return outputs


def select_job_route(job: Job, frame_indices: Sequence[FrameIndex]) -> Route:
    """Select the route on which all these frames fit in memory."""
    if job.route == "hierarchical":
        return job.route
    layout, estimator, peak = job.layout, job.method.estimate_peak_bytes, job.estimate_min_bytes()
    # The size of a graph of nodes is known only to the method, which checks the limit itself.
    if estimator and NODES.name not in job.inputs:
        reader, stack_bytes = FrameReader.from_job(job), job.estimate_stack_bytes()
        arguments = job.get_all_settings() | {"spacing": layout.spacing, "rgb": job.image.rgb}
        arguments["channel_axis"] = -1 if reader.channel_shape else None
        arguments["memory_limit"] = parse_memory_limit(job.memory_limit) - stack_bytes
        for index in frame_indices:
            image, arguments["mask"] = reader.get_image(index), reader.get_mask(index)
            _, frame_bytes = plan_exact_route(image, estimator, arguments, len(layout.spacing))
            peak = max(peak, frame_bytes + stack_bytes)
            if arguments["mask"] is None:  # all frames need the same
                break
    n_pixels = math.prod(layout.frame_shape)
    return select_route(peak, n_pixels, job.memory_limit, job.get_exact_only_reason())


def _warn_if_cut_off(job: Job, labels: np.ndarray) -> None:
    """Warn if any label but the background reaches a face of the box around the seeds."""
    has_background_label = PROPAGATED_INPUT in job.inputs and not job.settings.get("background")
    labels = labels.reshape(get_slices_shape(job.layout.result_window))
    if np.count_nonzero(job.layout.get_border_values(labels)) > has_background_label:
        warnings.warn(
            "An object reaches the side of the box around the seeds, and may be cut off. "
            "Raise the margin, or mark the background there.",
            stacklevel=2,
        )
