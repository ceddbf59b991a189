"""Derive the seeds of a frame from the labels of its neighbor, by template matching."""

import warnings
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import fft, ndimage
from skimage import measure

from ...core.array_types import Float32Array, IndexArray, LabelArray
from ...core.slices import Window, get_slice_bounds, make_slices, pad_slices
from ..axes import FrameIndex
from .frame import Frame

PROPAGATED_INPUT = "seeds"

_CORE_DEPTH = 0.6
"""The depth at which a region's core begins, relative to its maximum depth."""
_SEARCH_RADIUS = 1.5
"""The maximum displacement of an object, and the range of a stroke, relative to its radius."""
_MAX_GAIN = 1.5
"""The maximum ratio of feature amplitudes between frames that is compensated."""
_NOISE_FACTOR = 3
"""The maximum feature change of a core pixel, relative to the median change in its box."""
_MAX_NOISE = 0.25
"""The maximum median change that is attributed to noise, in standard deviations of the frame."""


@dataclass(frozen=True)
class _RegionTemplate:
    """One connected region in its padded box: the features, and the distance to its boundary."""

    label: int
    box: Window
    features: Float32Array
    depth: Float32Array

    def find_match(self, features: Float32Array, max_shift: IndexArray) -> tuple[Window, Window]:
        """Return the best match's window in `features`, and the template's part that it covers."""
        bounds, shape = get_slice_bounds(self.box), features.shape[:-1]
        extents = zip(bounds[0] - max_shift, bounds[1] + max_shift, shape, strict=True)
        indices = [np.arange(start, stop).clip(0, size - 1) for start, stop, size in extents]
        cost = _compute_squared_differences(features[np.ix_(*indices)], self.features)
        bounds += np.unravel_index(cost.argmin(), cost.shape) - max_shift
        clipped = np.clip(bounds, 0, shape)
        return make_slices(*clipped), make_slices(*(clipped - bounds[0]))


def extract_templates(frame: Frame, labels: LabelArray) -> list[_RegionTemplate]:
    """Return the seeded regions of a solved frame, in order of decreasing maximum depth."""
    background = np.uint32(frame.settings.get("background", 0))
    labels = np.where(frame.apply_mask(labels == 0), background, labels)
    regions, features = measure.label(labels, connectivity=1), _compute_features(frame)
    is_seeded = np.isin(regions, regions[frame.inputs[PROPAGATED_INPUT] != 0])
    regions[~is_seeded] = 0  # so that specks do not propagate
    templates = []
    for region_id, tight_box in enumerate(ndimage.find_objects(regions), start=1):
        if tight_box is not None:
            box = pad_slices(tight_box, 2, labels.shape)
            is_inside = regions[box] == region_id
            depth = ndimage.distance_transform_edt(is_inside, frame.spacing).astype(np.float32)
            label = int(labels[box][is_inside][0])
            templates.append(_RegionTemplate(label, box, features[box], depth))
    return sorted(templates, key=lambda template: -template.depth.max())


def propagate_seeds(templates: list[_RegionTemplate], frame: Frame, index: FrameIndex) -> Frame:
    """Return `frame` with the core of each region added to its seeds, at the best match.

    Core pixels are omitted where their features changed, and near a stroke of another label.
    """
    strokes = frame.inputs[PROPAGATED_INPUT]
    label_ids = [template.label for template in templates]
    if np.isin(label_ids, strokes[strokes != 0]).all():
        return frame
    features = _compute_features(frame)
    seeds = np.zeros(strokes.shape, np.min_scalar_type(max(label_ids)))
    stroke_range = np.zeros(strokes.shape, np.float32)
    # The deepest region is usually the background, so the second one bounds the radius.
    max_radius = templates[:2][-1].depth.max()
    for template in templates:
        max_depth = template.depth.max()
        radius = min(max_depth, max_radius)
        max_shift = np.round(_SEARCH_RADIUS * radius / np.array(frame.spacing)).astype(int)
        target, source = template.find_match(features, max_shift)
        if not (is_inside := template.depth[source] > 0).any():
            continue
        change = _compute_change(template.features[source], features[target])
        noise = min(float(np.median(change)), _MAX_NOISE)
        is_core = change <= _NOISE_FACTOR * noise
        is_core &= template.depth[source] >= min(_CORE_DEPTH * max_depth, radius)
        seeds[target][is_inside] = template.label * is_core[is_inside]
        range_factor = _SEARCH_RADIUS if max_depth > radius else _CORE_DEPTH
        stroke_range[target][is_inside] = range_factor * radius
    if strokes.any():
        distance, nearest = ndimage.distance_transform_edt(
            strokes == 0, frame.spacing, return_indices=True
        )
        seeds[(distance <= stroke_range) & (strokes[*nearest] != seeds)] = 0
    seeds = np.where(strokes != 0, strokes, seeds)
    for label in np.setdiff1d(label_ids, seeds[frame.apply_mask(seeds)]):
        message = f"Label {label} was lost in frame {', '.join(map(str, index))}."
        warnings.warn(f"{message} If it is still there, mark it in that frame.", stacklevel=2)
    return replace(frame, inputs={**frame.inputs, PROPAGATED_INPUT: seeds})


def _compute_squared_differences(features: Float32Array, template: Float32Array) -> Float32Array:
    """Return the sum of squared differences, minus a constant, at each offset of `template`."""
    fft_shape = [fft.next_fast_len(length, real=True) for length in features.shape[:-1]]
    rfftn = partial(fft.rfftn, s=fft_shape, axes=range(len(fft_shape)))
    energy = rfftn((features**2).sum(-1)) * rfftn(np.ones_like(template[..., 0])).conj()
    correlation = (rfftn(features) * rfftn(template).conj()).sum(-1)
    offset_counts = np.subtract(features.shape, template.shape)[:-1] + 1
    return np.asarray(fft.irfftn(energy - 2 * correlation, fft_shape)[*map(slice, offset_counts)])


def _compute_change(previous: Float32Array, current: Float32Array) -> Float32Array:
    """Return the feature distance at each pixel, after compensating a bounded gain.

    The gain changes when other objects appear or vanish, since features are standardized.
    """
    gain = np.vdot(previous, current) / (np.vdot(previous, previous) or 1)
    gain = np.clip(gain, 1 / _MAX_GAIN, _MAX_GAIN)
    return np.asarray(np.linalg.norm(current / gain - previous, axis=-1))


def _compute_features(frame: Frame) -> Float32Array:
    """Smooth and standardize each channel, so that the features are invariant to bleaching."""
    image = np.nan_to_num(np.asarray(frame.image, np.float32), posinf=0, neginf=0)
    image = image if frame.has_channels else image[..., None]
    axes = tuple(range(len(frame.spacing)))
    image = ndimage.gaussian_filter(image, min(frame.spacing) / np.array(frame.spacing), axes=axes)
    deviation = image.std(axis=axes)
    return np.asarray((image - image.mean(axis=axes)) / np.where(deviation > 0, deviation, 1))
