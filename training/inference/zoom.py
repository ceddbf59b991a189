"""The search for the region that an object fills."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from napari_laplacian.core.array_types import BoolArray, Float32Array
from napari_laplacian.core.slices import find_bounding_box, get_slice_bounds

from .inputs import ImageSource, Prompts
from .region import Region

type Prior = Callable[[Float32Array, BoolArray, BoolArray], Float32Array]
"""From an image (channels, *shape), prompts (3, *shape) and the valid mask to log-odds."""

MAX_LOGIT = 10
MAX_PASSES = 6
AVERAGED_PASSES = 2
MIN_INITIAL_LENGTHS = {2: 160, 3: 56}
"""The side of the first region around a click, in pixels of the finest axis."""
INITIAL_MARGIN, FITTED_MARGIN = 2.4, 1.4
"""The side of a region over the extent of the prompts, and over that of a predicted object."""
GROWTH_FRACTION = 0.35
"""How much of its extent an object is assumed to continue beyond a face that cuts it."""
STEP_TOLERANCE = 1.2
MIN_VOXEL_LENGTH = 0.5


@dataclass(frozen=True)
class Prediction:
    region: Region
    logits: Float32Array
    is_prompted: BoolArray

    @cached_property
    def mask(self) -> BoolArray:
        """The components of positive log-odds that contain a prompt."""
        structure = np.ones((3,) * self.logits.ndim)
        components, count = ndimage.label((self.logits > 0) | self.is_prompted, structure)
        is_selected = np.zeros(count + 1, bool)
        is_selected[components[self.is_prompted]] = True
        return is_selected[components]


def zoom_to_object(prior: Prior, source: ImageSource, prompts: Prompts, side: int) -> Prediction:
    """Predict on regions of `side` voxels until they fit the object, and average those that do."""
    ndim, axis = len(source.shape), _find_normal_axis(source, prompts)
    low, high = (bound(prompts.positive, axis=0) * source.spacing for bound in (np.min, np.max))
    length = max(INITIAL_MARGIN * (high - low).max(), MIN_INITIAL_LENGTHS[ndim])
    region = Region(source, (low + high) / 2, length / side, (side,) * ndim)
    fitted: list[Prediction] = []
    for index in range(MAX_PASSES):
        prediction = _predict_region(prior, region, prompts, axis, index)
        if not prediction.mask.any():
            return prediction
        region, is_fitted = _fit_region(prediction)
        fitted = [*fitted, prediction] if is_fitted else []
        if len(fitted) == AVERAGED_PASSES:
            break
    grid = prediction.region.pixel_coordinates
    earlier = [item.region.interpolate_values(item.logits, grid) for item in fitted[:-1]]
    return replace(prediction, logits=np.mean([*earlier, prediction.logits], axis=0))


def _find_normal_axis(source: ImageSource, prompts: Prompts) -> int:
    """Return the axis along which the prompts are most concentrated, or else the thickest."""
    if len(source.shape) == 2:
        return 0
    counts = [
        np.square(np.bincount(column), dtype=float).sum() for column in np.concatenate(prompts).T
    ]
    return max(range(3), key=lambda axis: (counts[axis], source.spacing[axis]))


def _predict_region(
    prior: Prior, region: Region, prompts: Prompts, normal_axis: int, pass_index: int
) -> Prediction:
    """Evaluate `prior` with `normal_axis` first, as in training; odd passes are flipped."""
    image, valid = region.sample_image()
    channels = np.stack([region.rasterize_points(points) for points in prompts])
    valid |= channels[0]  # a seed on the image's border can be nearest to a voxel outside it
    channels &= valid
    axes = tuple(range(-valid.ndim, 0)) if pass_index % 2 else ()
    oriented = (
        np.flip(np.moveaxis(array, normal_axis - valid.ndim, -valid.ndim), axes)
        for array in (image, channels, valid)
    )
    logits = np.moveaxis(np.flip(prior(*oriented), axes), 0, normal_axis)
    logits = logits.clip(-MAX_LOGIT, np.where(valid, MAX_LOGIT, 0).astype(np.float32))
    return Prediction(region, logits, channels[0] | (channels[2] & (logits > 0)))


def _fit_region(prediction: Prediction) -> tuple[Region, bool]:
    """Return the region that fits the predicted object, and whether the present one nearly does."""
    region, source = prediction.region, prediction.region.source
    bounds = get_slice_bounds(find_bounding_box(prediction.mask))
    is_cut = np.array([bounds[0] == 0, bounds[1] == region.shape])
    low, high = region.origin + region.step * (bounds - 0.5)
    growth = is_cut * GROWTH_FRACTION * (high - low)
    low = np.maximum(low - growth[0], -source.spacing / 2)
    high = np.minimum(high + growth[1], (np.array(source.shape) - 0.5) * source.spacing)
    step = max(FITTED_MARGIN * (high - low).max() / region.shape[0], MIN_VOXEL_LENGTH)
    is_fitted = not is_cut.any() and 1 / STEP_TOLERANCE < step / region.step < STEP_TOLERANCE
    return Region(source, (low + high) / 2, step, region.shape), is_fitted
