"""Job methods for harmonic interpolation: of known values, across holes, and as smoothing."""

from typing import Annotated, Any

import numpy as np

from ...api.interpolate import draw_samples, interpolate
from ...core.array_types import BoolArray
from ...core.parameters import Setting
from ...core.progress import Progress
from ..frames.frame import EmptyInputError, Frame, FrameOutputs, OutputKind
from ..frames.inputs import MASK, InputSpec, read_point_values, read_raster_mask, read_raster_values
from ..grid import PixelGrid
from ..method import Method
from .diagnostics import ShowEdgeWeights, add_edge_weights

VALUES = InputSpec(
    "values",
    "Known values",
    "Points with a number each, or a layer that is 0 wherever the value is unknown.",
    read_raster_values,
    read_point_values,
    column_help="The feature that holds each point's value.",
    is_labels=False,
)
HOLES = InputSpec(
    "holes", "Holes", "A Labels layer that covers the pixels to interpolate.", read_raster_mask
)
DENSITY = InputSpec(
    "density",
    "Sample density",
    "Optional. More pixels are sampled where this layer is bright. The default is uniform.",
    PixelGrid.resample_raster,
    required=False,
    is_labels=False,
)

SampleFraction = Annotated[
    float,
    Setting(
        "Fraction kept",
        "The fraction of the pixels that keep their value. A lower one gives a smoother image.",
        minimum=0.001,
        maximum=1,
    ),
]


def _interpolate_values(frame: Frame, *, edge_weights: ShowEdgeWeights = False) -> FrameOutputs:
    values, keywords = frame.inputs[VALUES.name], frame.make_keywords(interpolate)
    if not (is_known := np.isfinite(values)).any():
        raise EmptyInputError("No value is known on the image. Add a point or a stroke.")
    result = interpolate(frame.image, np.nan_to_num(values), is_known, **keywords)
    return add_edge_weights({"interpolated": (OutputKind.FIELD, result)}, frame)


def _fill_holes(frame: Frame) -> FrameOutputs:
    is_hole = frame.inputs[HOLES.name]
    # The pixels in a hole are corrupt, so their edges must not affect the weights.
    guide = np.zeros(is_hole.shape, np.float32)
    result = _interpolate_image(frame, guide, ~is_hole, channel_axis=None, rgb=False)
    return {"filled": (OutputKind.IMAGE, result)}


def _smooth_image(
    frame: Frame, *, fraction: SampleFraction = 0.05, edge_weights: ShowEdgeWeights = False
) -> FrameOutputs:
    shape = frame.image.shape[: len(frame.spacing)]
    is_known = draw_samples(shape, fraction, frame.inputs.get(DENSITY.name))
    result = _interpolate_image(frame, frame.image, is_known)
    return add_edge_weights({"smoothed": (OutputKind.IMAGE, result)}, frame)


def _interpolate_image(
    frame: Frame, guide: Any, is_known: BoolArray, **overrides: Any
) -> np.ndarray:
    """Interpolate the image from its known pixels. Pixels outside the mask are unchanged."""
    image, keywords = np.asarray(frame.image), frame.make_keywords(interpolate) | overrides
    is_finite = np.isfinite(image).reshape(*is_known.shape, -1).all(axis=-1)
    result = interpolate(guide, np.nan_to_num(image), is_known & is_finite, **keywords)
    if frame.mask is not None:
        result[~frame.mask] = image[~frame.mask]
    # napari infers the range of an RGB image from its dtype.
    return result.round().astype(image.dtype) if frame.rgb and image.dtype.kind != "f" else result


def _warm_up_kernels(progress: Progress) -> None:
    image = np.random.default_rng(0).random((64, 64, 3))
    for values in [image, image[..., 0]]:
        interpolate(image, values, image[..., 0] < 0.05, rgb=True, progress=progress)


INTERPOLATE_VALUES = Method(
    "Interpolate values", _interpolate_values, interpolate, (VALUES, MASK), _warm_up_kernels
)
FILL_HOLES = Method("Fill holes", _fill_holes, interpolate, (HOLES, MASK), _warm_up_kernels)
SMOOTH = Method(
    "Smooth, keeping edges", _smooth_image, interpolate, (DENSITY, MASK), _warm_up_kernels
)
