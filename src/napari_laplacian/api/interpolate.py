"""`interpolate` and `draw_samples`: fill in values between known pixels, and choose such pixels."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from ..core import memory_costs
from ..core.array_types import BoolArray, Float64Array, FloatArray
from ..core.parameters import Setting, validate_settings
from ..core.progress import Progress, scale_progress
from ..graphs.graph import Graph
from ..memory import DEFAULT_MEMORY_LIMIT, MemoryLimit, check_memory_limit
from ..methods.interpolation import interpolate_harmonic
from . import graph_options
from .image_graph import GraphPlan, plan_graph
from .validation import validate_finite_array, validate_mask, validate_numbers

SampledFraction = Annotated[
    float, Setting("Sampled fraction", "The fraction of pixels to keep.", minimum=0, maximum=1)
]


@validate_settings
def interpolate(
    image: ArrayLike | Graph,
    values: ArrayLike,
    known: ArrayLike,
    *,
    spacing: ArrayLike | None = None,
    channel_axis: int | None = None,
    rgb: bool | None = None,
    mask: ArrayLike | None = None,
    weights: graph_options.WeightsSetting = graph_options.DEFAULT_WEIGHTS,
    beta: graph_options.Beta = graph_options.DEFAULT_BETA,
    topology: graph_options.TopologySetting = graph_options.DEFAULT_TOPOLOGY,
    radius: graph_options.Radius = graph_options.DEFAULT_RADIUS,
    shortcuts: graph_options.Shortcuts = graph_options.DEFAULT_SHORTCUTS,
    memory_limit: MemoryLimit = DEFAULT_MEMORY_LIMIT,
    progress: Progress | None = None,
) -> FloatArray:
    """Interpolate known values to the other pixels, without crossing the image's boundaries.

    The result x minimizes Σ w_ij (x_i − x_j)² and equals `values` where `known` is true [1]_. With
    ``beta=0`` this is inpainting that ignores the image. With the image as `values` and
    `draw_samples` as `known`, it is edge-preserving smoothing.

    Parameters
    ----------
    image : array_like or Graph
        The image that guides the interpolation, or a graph.
    values : array_like
        Real values in the image's spatial shape. An extra last axis holds vectors. Only the known
        values are read.
    known : array_like of bool
        An array of the image's spatial shape, true where the value is known.
    spacing, channel_axis, rgb, mask, weights, beta, topology, radius, shortcuts : optional
        The options of the graph. See `image_graph`.
    memory_limit, progress : optional
        See `image_graph`.

    Returns
    -------
    ndarray of float
        An array of the shape of `values`. It is NaN at pixels with no path to a known pixel.

    Raises
    ------
    ValueError, TypeError
        If an argument is invalid, or if no value inside the mask is known.
    TooLarge
        If the call needs more than `memory_limit`.
    ConvergenceError
        If the solve does not reach its tolerance.

    References
    ----------
    .. [1] L. Grady, "Space-Variant Computer Vision: A Graph Theoretic Approach", slides, Boston
           University.

    Examples
    --------
    >>> interpolate([5, 5, 5], [0.0, 0.0, 8.0], [True, False, True]).round(2).tolist()
    [0.0, 4.0, 8.0]
    """
    plan = plan_graph(image, locals(), np.ndim(known))
    shape = np.shape(values)
    if plan.shape not in (shape, shape[:-1]) or 0 in shape:
        raise ValueError(
            f"values must have the image's shape {plan.shape}, with an extra last axis for "
            f"vectors, but has shape {shape}."
        )
    available_bytes = check_memory_limit(estimate_peak_bytes(plan, np.size(values)), memory_limit)
    values, known = validate_numbers("values", values), validate_mask("known", known, plan.shape)
    graph = plan.build_graph(scale_progress(progress, 0, 0.1))
    progress = scale_progress(progress, 0.1, 1)
    return interpolate_harmonic(graph, values, known, available_bytes, progress)


def estimate_peak_bytes(plan: GraphPlan, n_values: int) -> int:
    return plan.solve_bytes + memory_costs.INTERPOLATION_BYTES_PER_VALUE * n_values


@validate_settings
def draw_samples(
    shape: Sequence[int], fraction: SampledFraction, density: ArrayLike | None = None
) -> BoolArray:
    """Choose pixels with a low-discrepancy pattern, as the `known` of `interpolate`.

    Parameters
    ----------
    shape : sequence of int
        The image's spatial shape.
    fraction : float
        The fraction of pixels to choose, from 0 to 1. At least one pixel is chosen.
    density : array_like, optional
        A non-negative array of `shape`. The density of the samples is proportional to it, up to
        one per pixel. By default the density is uniform.

    Returns
    -------
    ndarray of bool
        An array of `shape`, true at the chosen pixels. It is deterministic.

    Raises
    ------
    ValueError, TypeError
        If an argument is invalid.

    Examples
    --------
    >>> draw_samples((8,), 0.5).astype(int).tolist()
    [1, 1, 0, 1, 0, 0, 1, 0]
    """
    shape = tuple(shape)
    if not shape or not all(isinstance(n, int | np.integer) and n > 0 for n in shape):
        raise ValueError(f"shape must be positive integers, not {shape}.")
    thresholds = _compute_dither_thresholds(shape)
    count = max(1, round(fraction * thresholds.size))
    if density is not None:
        density = validate_finite_array("density", density, shape)
        if density.min() < 0 or not density.any():
            raise ValueError("density must not be negative, and must be above 0 somewhere.")
        np.divide(thresholds, density / density.max(), out=thresholds, where=density > 0)
        thresholds[density == 0] = np.inf
        count = min(count, int(np.count_nonzero(density)))
    known = np.zeros(shape, np.bool_)
    known.flat[np.argpartition(thresholds, count - 1, axis=None)[:count]] = True
    return known


def _compute_dither_thresholds(shape: tuple[int, ...]) -> Float64Array:
    """Return a Kronecker sequence in [0, 1): the pixels below any level are evenly distributed."""
    ratio = 2.0
    for _ in range(40):  # converges to the root of xᵈ⁺¹ = x + 1, which is the golden ratio in 1-D
        ratio = (1 + ratio) ** (1 / (len(shape) + 1))
    phase = np.full(shape, 0.5)
    for axis, index in enumerate(np.indices(shape, sparse=True)):
        phase += index / ratio ** (axis + 1)
    phase %= 1
    return phase
