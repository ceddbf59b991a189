"""The method declaration of `split_objects`. The job's image is the mask or labels to split."""

from dataclasses import replace

import numpy as np

from ...api.split_objects import split_objects
from ...core.progress import Progress
from ..axes import Axes
from ..frames.frame import Frame, FrameOutputs, OutputKind
from ..frames.inputs import InputSpec
from ..grid import PixelGrid
from ..method import Method
from ..sources import Raster


def _read_channels(grid: PixelGrid, image: Raster, name: str) -> np.ndarray:
    """Resample `image`, with channels last. An axis that the labels lack is the channel axis."""
    channels = [image]
    if image.rgb:
        channels = [Raster(image.data[..., index], image.geometry) for index in range(3)]
    elif image.geometry.ndim == len(grid.shape) + 1:
        axis = Axes.from_image(image).channel_axis or 0
        geometry, key = image.geometry.drop_axes(axis), (slice(None),) * axis
        channels = [Raster(image.data[*key, index], geometry) for index in range(image.shape[axis])]
    if not grid.overlaps_raster(channels[0], name):
        raise ValueError(f"{name} does not overlap the labels. Choose another image, or none.")
    return np.stack([grid.resample_raster(channel, name) for channel in channels], axis=-1)


GUIDE_IMAGE = InputSpec(
    "image",
    "Image",
    "Optional. The cuts follow the boundaries in this image.",
    _read_channels,
    required=False,
    is_labels=False,
)


def _split_frame(frame: Frame, force: bool = False) -> FrameOutputs:
    result = split_objects(
        np.asarray(frame.image),
        frame.inputs.get(GUIDE_IMAGE.name),
        force=force,
        spacing=frame.spacing,
        channel_axis=-1,
        rgb=GUIDE_IMAGE.name in frame.rgb_inputs,
        progress=frame.progress,
        **frame.select_settings(split_objects),
    )
    return {"labels": (OutputKind.LABELS, result.labels)}


def _warm_up_kernels(progress: Progress) -> None:
    y, x = np.indices((81, 151))
    split_objects(np.hypot(y - 40, abs(x - 75) - 35) < 40, x, progress=progress)


SPLIT_OBJECTS = Method(
    "Split objects",
    _split_frame,
    split_objects,
    (GUIDE_IMAGE,),
    _warm_up_kernels,
    image_is_labels=True,
)
FORCE_SPLIT = replace(SPLIT_OBJECTS, solve_frame=lambda frame: _split_frame(frame, force=True))
"""Also bisects the objects that have no neck."""
