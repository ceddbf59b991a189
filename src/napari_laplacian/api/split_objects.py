"""Splitting of touching objects in a mask or a label image."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from skimage import measure

from ..core import memory_costs
from ..core.array_types import BoolArray, LabelArray
from ..core.label_arrays import promote_label_dtype
from ..core.parameters import Setting, validate_settings
from ..core.progress import Progress, scale_progress
from ..core.slices import Window
from ..graphs.distance_transform import fill_from_nearest
from ..graphs.lattice import Lattice
from ..graphs.pixels import Pixels, compute_relative_spacing
from ..graphs.weights.affinities import WeightKind
from ..graphs.weights.edge_weights import build_lattice
from ..memory import DEFAULT_MEMORY_LIMIT, MemoryLimit, check_memory_limit
from ..methods.object_splitting.clump_splitting import ClumpSplitter
from . import graph_options, validation

_NECK_HELP = (
    "An object is split where it narrows to this fraction of its width on both sides. "
    "Higher values split more."
)


@dataclass(frozen=True, eq=False)
class SplitResult:
    """The result of `split_objects`.

    Attributes
    ----------
    labels : ndarray of int
        A new array with the input's shape and integer dtype, or a wider one if the ids require it.
    parents : dict of int to int
        For each new id, the id that it was split from.
    """

    labels: LabelArray
    parents: dict[int, int]


@validate_settings
def split_objects(
    labels: ArrayLike,
    image: ArrayLike | None = None,
    *,
    ids: ArrayLike | None = None,
    neck: Annotated[float, Setting("Neck width", _NECK_HELP, minimum=0, maximum=1)] = 0.95,
    force: bool = False,
    spacing: ArrayLike | None = None,
    channel_axis: int | None = None,
    rgb: bool | None = None,
    weights: graph_options.WeightsSetting = graph_options.DEFAULT_WEIGHTS,
    beta: graph_options.Beta = 0.2,
    memory_limit: MemoryLimit = DEFAULT_MEMORY_LIMIT,
    progress: Progress | None = None,
) -> SplitResult:
    """Assign a separate id to each of the touching objects in `labels`.

    Each connected component of an id is cut recursively where a sweep of its Fiedler vector finds
    a neck. The criterion is scale invariant, and a convex component is not split. The largest part
    of an id keeps that id, and the others get new ids above the maximum of `labels`.

    Parameters
    ----------
    labels : (M, N[, P]) array_like of bool or int
        A mask, or label ids of which some cover several objects. 0 is the background.
    image : (M, N[, P][, C]) array_like, optional
        An image whose boundaries the cuts follow.
    ids : int or sequence of int, optional
        The ids to split. By default, all.
    neck : float, optional
        The maximum width of a cut, from 0 to 1, as a fraction of the smaller of the maximum widths
        on its two sides.
    force : bool, optional
        Whether to bisect a component that has no neck, by a normalized cut.
    spacing, channel_axis, rgb, weights, beta : optional
        The options of each component's graph. See `image_graph`.
    memory_limit, progress : optional
        See `image_graph`.

    Returns
    -------
    SplitResult
        The new `labels`, and the `parents` of the new ids.

    Raises
    ------
    ValueError
        If `labels` is not a 2-D or 3-D array of nonnegative integers, `image` has another spatial
        shape, or one of `ids` is not in `labels`.
    TooLarge
        If the estimated peak memory exceeds `memory_limit`.

    Examples
    --------
    >>> y, x = np.indices((21, 41))
    >>> pair = (np.hypot(y - 10, x - 10) < 10) | (np.hypot(y - 10, x - 27) < 9)
    >>> result = split_objects(pair)
    >>> result.labels[10, [10, 27]].tolist(), result.parents
    ([1, 2], {2: 1})
    """
    shape = tuple(np.shape(labels))
    if len(shape) not in (2, 3) or 0 in shape:
        raise ValueError(f"labels has shape {shape}. Pass one nonempty 2-D or 3-D frame at a time.")
    estimate_bytes = partial(estimate_peak_bytes, math.prod(shape), image is not None)
    check_memory_limit(estimate_bytes(0, 0), memory_limit)  # the clumps are not known yet
    labels = validation.validate_label_ids("labels", labels, shape)
    spacing = validation.validate_spacing(spacing, len(shape))
    spacing, pixels = np.array(compute_relative_spacing(shape, spacing)), None
    if image is not None:
        layout = validation.infer_layout(tuple(np.shape(image)), channel_axis, rgb, len(shape))
        if layout.shape != shape:
            raise ValueError(
                f"image must have the shape of labels, {shape}, but has {layout.shape}. "
                "If it has channels, pass channel_axis."
            )
        pixels = validation.read_pixels(image, layout, spacing, None)
    clumps = measure.label(labels if ids is None else _select_ids(labels, ids))
    boxes, sizes = ndimage.find_objects(clumps), np.bincount(clumps.ravel())[1:].tolist()
    peaks = map(estimate_bytes, (clumps[box].size for box in boxes), sizes, strict=True)
    check_memory_limit(max(peaks, default=0), memory_limit)

    # A part overwrites its clump's number with a negative one, which no later clump matches.
    parent_ids: list[int] = []
    fractions = np.cumsum([0, *sizes]) / max(sum(sizes), 1)
    for number, box in enumerate(boxes, start=1):
        clump_progress = scale_progress(progress, fractions[number - 1], fractions[number])
        clump_progress("Splitting objects", 0)
        clump = clumps[box] == number
        builder = partial(_build_clump_lattice, pixels, box, weights, beta) if pixels else None
        parts = ClumpSplitter(clump, spacing, neck, builder).compute_parts(force, clump_progress)
        clumps[box][clump] = -(len(parent_ids) + 1 + parts)
        parent_ids += [int(labels[box][clump][0])] * (int(parts.max()) + 1)
    return _assign_new_ids(labels, np.negative(clumps, out=clumps), parent_ids)


def estimate_peak_bytes(n_pixels: int, has_image: bool, box_size: int, clump_size: int) -> int:
    """Estimate the peak while splitting `clump_size` pixels in a bounding box of `box_size`."""
    return (
        (memory_costs.SPLIT_BYTES_PER_PIXEL + 8 * has_image) * n_pixels
        + memory_costs.SPLIT_BYTES_PER_BOX_PIXEL * box_size
        + memory_costs.SPLIT_BYTES_PER_CLUMP_PIXEL * clump_size
    )


def _select_ids(labels: LabelArray, ids: ArrayLike) -> LabelArray:
    """Return `labels` with every id other than `ids` set to 0."""
    ids = validation.validate_numbers("ids", list(ids) if isinstance(ids, set) else ids).ravel()
    if (missing := ids[~np.isin(ids, labels) | (ids == 0)]).size:
        raise ValueError(f"ids must be objects in labels, but {missing[0]} is not. Remove it.")
    return labels * np.isin(labels, ids)


def _build_clump_lattice(
    pixels: Pixels, box: Window, weights: WeightKind, beta: float, mask: BoolArray
) -> Lattice:
    """Build one clump's lattice, scaled to its contrast. NaN pixels form no boundary."""
    channels, spacing = pixels.channels[:, *box], np.array(pixels.relative_spacing)
    if pixels.mask is not None and not (is_finite := pixels.mask[box]).all():
        channels = fill_from_nearest(np.where(is_finite, channels, 0), is_finite, spacing)
    return build_lattice(replace(pixels, channels=channels, mask=mask), weights, float(beta))


def _assign_new_ids(labels: LabelArray, parts: LabelArray, parent_ids: list[int]) -> SplitResult:
    """Relabel all but the largest part of each id. Part n > 0 has the id ``parent_ids[n - 1]``."""
    ascending_parts = np.argsort(-np.bincount(parts.ravel())[1:], kind="stable")[::-1].tolist()
    largest_part = {parent_ids[part]: part for part in ascending_parts}
    new_parts = [part for part, parent in enumerate(parent_ids) if largest_part[parent] != part]
    max_id = int(labels.max())
    parents = {new_id: parent_ids[part] for new_id, part in enumerate(new_parts, start=max_id + 1)}
    dtype = promote_label_dtype(labels.dtype, max_id + len(parents))
    new_ids = np.zeros(len(parent_ids) + 1, dtype)
    new_ids[np.array(new_parts, int) + 1] = list(parents)
    new_labels = new_ids[parts]
    np.copyto(new_labels, labels, where=new_labels == 0, casting="unsafe")
    return SplitResult(new_labels, parents)
