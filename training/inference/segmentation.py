"""One object from its seeds: the prior on a zoomed region, then a solve at full resolution."""

import numpy as np
from scipy.special import expit

from napari_laplacian.api.validation import infer_layout, read_pixels
from napari_laplacian.core.array_types import BoolArray, Float32Array, LabelArray
from napari_laplacian.core.slices import Window, find_bounding_box, get_slice_bounds, pad_slices
from napari_laplacian.graphs.pixels import Pixels
from napari_laplacian.graphs.weights.edge_weights import build_lattice
from napari_laplacian.solver.linear import LinearSolver

from .inputs import ImageSource, Prompts
from .region import center_channels
from .zoom import Prediction, Prior, zoom_to_object

OBJECT_LABEL, BACKGROUND_LABEL = 1, 2
MARGIN_VOXELS = 3
TEMPERATURE = 2.0
PRIOR_CONDUCTANCE, MIN_CERTAINTY = 0.3, 0.02
FIXED_LOGIT = 7.0
"""Pixels with log-odds of a greater magnitude are not solved."""
NEAR_LOGIT = -4.0
"""The pixels with greater log-odds set the intensity range of the edge weights."""
BETA = 0.8
TOLERANCE = 1e-2


def segment_object(
    prior: Prior,
    side: int,
    image: np.ndarray,
    seeds: LabelArray,
    spacing: np.ndarray,
    channel_axis: int | None,
) -> BoolArray:
    """Return the mask of the object whose seeds are 1. Background seeds, if any, are 2."""
    pixels = read_pixels(
        image, infer_layout(image.shape, channel_axis, None, seeds.ndim), spacing, None
    )

    def read_window(window: Window) -> Pixels:
        mask = None if pixels.mask is None else pixels.mask[window]
        return Pixels(pixels.channels[:, *window], pixels.spacing, mask, pixels.is_color)

    source = ImageSource(read_window, pixels.shape, np.array(pixels.relative_spacing))
    foreground, background = (
        np.argwhere(seeds == label) for label in (OBJECT_LABEL, BACKGROUND_LABEL)
    )
    prompts = Prompts(foreground, background, enclosure=foreground[:0])
    window, probability = _solve_probability(zoom_to_object(prior, source, prompts, side), prompts)
    mask = seeds == OBJECT_LABEL
    mask[window] |= probability > 0.5
    return mask


def _solve_probability(prediction: Prediction, prompts: Prompts) -> tuple[Window, Float32Array]:
    """Solve (L + γ) x = γλ around the object, with λ from the log-odds and γ by their certainty."""
    region, logits = prediction.region, prediction.logits
    logits = np.where((logits > 0) & ~prediction.mask, NEAR_LOGIT - logits, logits)
    voxels = pad_slices(find_bounding_box(prediction.mask), MARGIN_VOXELS, region.shape)
    window = region.to_window(voxels)
    logits = region.interpolate_values(
        logits, [np.arange(span.start, span.stop) for span in window]
    )
    likelihood = expit(logits / TEMPERATURE)
    certainty = MIN_CERTAINTY + (2 * likelihood - 1) ** 2
    ground = PRIOR_CONDUCTANCE * (certainty / max(region.step, 1)) ** 2
    is_fixed = np.abs(logits) > FIXED_LOGIT
    start, stop = get_slice_bounds(window)
    for value, points in enumerate((prompts.background, prompts.foreground)):
        index = tuple((points[((points >= start) & (points < stop)).all(axis=1)] - start).T)
        likelihood[index], is_fixed[index] = value, True
    if is_fixed.all():
        return window, likelihood

    pixels = region.source.read_pixels(window)
    channels = center_channels(pixels)
    for channel in channels:
        limits = np.quantile(channel[(logits > NEAR_LOGIT) | (likelihood == 1)], [0.01, 0.99])
        np.clip(channel, *limits, out=channel)
    graph = build_lattice(
        Pixels(channels, pixels.spacing, pixels.mask, pixels.is_color), "step", BETA
    )
    solver = LinearSolver(
        graph.laplacian, graph.sample(np.where(is_fixed, np.inf, ground)), TOLERANCE
    )
    rhs = graph.sample(ground * likelihood * ~is_fixed).astype(solver.dtype)
    return window, graph.render(
        solver.solve_block(rhs[:, None], graph.sample(likelihood)[:, None])[:, 0]
    )
