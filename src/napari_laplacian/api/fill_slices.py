"""`fill_slices`: label a volume from a few fully labeled slices."""

import warnings
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from ..core import memory_costs
from ..core.array_types import LabelArray
from ..core.parameters import validate_settings
from ..core.progress import Progress, scale_progress
from ..graphs.graph import Graph
from ..graphs.lattice import Lattice
from ..graphs.weights.normalization import IntensityNormalizer
from ..memory import DEFAULT_MEMORY_LIMIT, MemoryLimit, check_memory_limit
from ..methods.random_walker.segmentation import DirichletResult
from ..methods.slice_interpolation.segmentation import compute_label_continuity, interpolate_slices
from .graph_options import DEFAULT_BETA, DEFAULT_WEIGHTS, Beta, WeightsSetting
from .image_graph import GraphPlan, plan_graph
from .validation import read_pixels, validate_axis, validate_label_ids

MIN_AREA_RATIO = 0.05
"""A slice whose labeled area is under this fraction of both neighbors' is probably accidental."""


@validate_settings
def fill_slices(
    image: ArrayLike | Graph,
    labels: ArrayLike,
    slices: ArrayLike | None = None,
    axis: int | None = 0,
    *,
    spacing: ArrayLike | None = None,
    channel_axis: int | None = None,
    rgb: bool | None = None,
    mask: ArrayLike | None = None,
    weights: WeightsSetting = DEFAULT_WEIGHTS,
    beta: Beta = DEFAULT_BETA,
    memory_limit: MemoryLimit = DEFAULT_MEMORY_LIMIT,
    progress: Progress | None = None,
) -> DirichletResult:
    """Label every slice of a volume from a few slices that are fully labeled.

    The probabilities solve (L + γ) x = γλ and are fixed on the labeled slices [1]_. The
    likelihood λ blends each label's interpolated signed distance with the votes of similar patches
    on the two nearest labeled slices. Beyond the first and the last labeled slice, an object
    continues while the image shows it, for at most the typical distance between labeled slices.

    Parameters
    ----------
    image : array_like or Graph
        An image with 2 or 3 spatial axes, or its graph from `image_graph`. A graph holds only the
        smoothed image, so its outlines are slightly less accurate.
    labels : array_like of int
        An array of the image's spatial shape. On the labeled slices, 0 is the background. The
        other slices are ignored.
    slices : (n,) array_like of int, optional
        The indices of the labeled slices. By default, these are the slices with any non-zero
        label. Pass them to declare that an empty slice is all background.
    axis : int or None, optional
        The spatial axis that `slices` index. With None, it is inferred from `labels`.
    spacing, channel_axis, rgb, mask, weights, beta : optional
        The options of the graph. See `image_graph`.
    memory_limit, progress : optional
        See `image_graph`.

    Returns
    -------
    DirichletResult
        See `dirichlet`. The background is 0 in `labels`, and is the first of `label_ids`. The
        labeled slices are returned unchanged, except where they are masked out.

    Raises
    ------
    ValueError, TypeError
        If an argument is invalid, or if `labels` are clearly painted along another axis.
    TooLarge
        If the call needs more than `memory_limit`.
    ConvergenceError
        If a solve does not reach its tolerance.

    Warns
    -----
    UserWarning
        If a slice has almost no labels, or if no gap lies between the labeled slices.

    References
    ----------
    .. [1] L. Grady, "Multilabel random walker image segmentation using prior models", CVPR 2005,
           pp. 763-770. :DOI:`10.1109/CVPR.2005.239`

    Examples
    --------
    >>> image = [[9, 9, 0, 0, 0], [9, 9, 9, 0, 0], [9, 9, 9, 9, 0]]
    >>> labels = [[4, 4, 0, 0, 0], [0, 0, 0, 0, 0], [4, 4, 4, 4, 0]]
    >>> fill_slices(image, labels).labels[1].tolist()
    [4, 4, 4, 0, 0]
    """
    if isinstance(image, Graph) and not isinstance(image, Lattice):
        raise TypeError("image is a graph with no slices. Pass an image, or its image_graph.")
    plan = plan_graph(image, locals(), np.ndim(labels))
    if len(plan.shape) < 2:
        raise ValueError("image has one spatial axis, and so no slices. Use dirichlet instead.")
    available_bytes = check_memory_limit(estimate_peak_bytes(plan), memory_limit)
    labels = validate_label_ids("labels", labels, plan.shape)
    axis = int(np.argmin(compute_label_continuity(labels))) if axis is None else axis
    axis = validate_axis("axis", axis, labels.ndim)
    count = labels.shape[axis]
    slices = _find_slices(labels, axis) if slices is None else _validate_slices(slices, count)
    if not labels.take(slices, axis).any():
        raise ValueError("labels are all 0 on the chosen slices. Label an object on at least one.")

    graph = cast(Lattice, plan.build_graph(scale_progress(progress, 0, 0.1)))
    if graph.mask is not None and not (labels * graph.mask).take(slices, axis).any():
        raise ValueError("labels all lie on masked-out pixels. Label a slice inside the mask.")
    features = graph.features
    if not isinstance(image, Graph):  # the graph's smoothing blurs the edges that patches compare
        pixels = read_pixels(image, plan.layout, spacing, graph.mask)
        normalizer = IntensityNormalizer.from_pixels(pixels, linear=weights == "noise")
        features = (features + normalizer(pixels)) / 2
    progress = scale_progress(progress, 0.1, 1)
    return interpolate_slices(graph, features, labels, slices, axis, available_bytes, progress)


def estimate_peak_bytes(plan: GraphPlan) -> int:
    return plan.solve_bytes + memory_costs.SLICE_PRIOR_BYTES_PER_NODE * plan.size.n_nodes


def _validate_slices(slices: ArrayLike, count: int) -> list[int]:
    """Return `slices` as sorted, distinct, non-negative indices."""
    indices = np.ravel(slices)
    if indices.size == 0:
        raise ValueError("slices is empty. Pass the labeled slices' indices, or None to find them.")
    if indices.dtype.kind not in "iu":
        raise TypeError(f"slices must be integer indices, such as [0, 5], not {slices!r}.")
    if outside := [index for index in indices.tolist() if not -count <= index < count]:
        raise ValueError(f"slices {outside} are out of range for an axis of length {count}.")
    return sorted({index % count for index in indices.tolist()})


def _find_slices(labels: LabelArray, axis: int) -> list[int]:
    """Return the indices of the slices with any label, and report likely painting mistakes."""
    continuity = compute_label_continuity(labels)
    if continuity[axis] > 0.5 and min(continuity) < 0.25:
        raise ValueError(
            f"labels are painted on slices along axis {np.argmin(continuity)}, but axis is {axis}. "
            "Change the axis."
        )
    areas = np.count_nonzero(labels, axis=tuple(np.delete(range(labels.ndim), axis)))
    indices, areas = np.flatnonzero(areas), areas[areas > 0]
    if len(indices) > 2 and indices[-1] - indices[0] < len(indices):
        warnings.warn(
            f"Every slice from {indices[0]} to {indices[-1]} has labels, so there is no gap to "
            "fill. Label only a few slices, all along the same axis.",
            stacklevel=2,
        )
    is_sparse = areas[1:-1] < MIN_AREA_RATIO * np.minimum(areas[:-2], areas[2:])
    if is_sparse.any():
        warnings.warn(
            f"Slice {', '.join(map(str, indices[1:-1][is_sparse]))} has hardly any labels, and its "
            "other pixels count as background. If those labels are accidental, erase them.",
            stacklevel=2,
        )
    return [int(index) for index in indices]
