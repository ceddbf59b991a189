"""Job methods that sample an image with a retina or with superpixels."""

import functools
from typing import Annotated, Any

import numpy as np
from skimage.segmentation import slic

from ...api.retina import interpolate_density, retina
from ...core.array_types import BoolArray, LabelArray
from ...core.parameters import Setting
from ...core.progress import Progress
from ...graphs.region_adjacency import compute_region_means, render_regions
from ...graphs.retina import Retina
from ..frames.frame import Frame, FrameOutputs, OutputKind
from ..frames.inputs import InputSpec, read_point_mask, read_point_values, read_raster_mask
from ..grid import PixelGrid
from ..method import Method
from ..sources import PointSet


def _read_last_point(grid: PixelGrid, points: PointSet, name: str) -> BoolArray:
    return read_point_mask(grid, PointSet(points.coordinates[-1:], points.geometry), name)


FIXATION = InputSpec(
    "fixation",
    "Fixation",
    "Optional. The point on which the retina is centered. The default is the image's center.",
    read_raster_mask,
    _read_last_point,
    required=False,
)
DENSITY = InputSpec(
    "density",
    "Density",
    "Optional. An image that is bright where cells are small, or Shapes of iso-density contours.",
    PixelGrid.resample_raster,
    read_point_values,
    required=False,
    column_help="Each contour's density. The default is four times that of the enclosing contour.",
    is_labels=False,
)
SuperpixelCount = Annotated[
    int, Setting("Superpixels", "The approximate number of superpixels.", minimum=2, maximum=10**6)
]


def _sample_with_retina(frame: Frame) -> FrameOutputs:
    if len(frame.spacing) != 2:
        raise ValueError("A retina samples only 2-D images. Under Work on, choose this slice.")
    image = np.asarray(frame.image)
    shape, density = image.shape[:2], frame.inputs.get(DENSITY.name)
    frame.progress("Placing nodes", 0)
    density_bytes = None if density is None else density.astype(float).tobytes()
    graph = _build_retina(shape, density_bytes, **frame.select_settings(retina))
    fixation_pixels = np.argwhere(frame.inputs.get(FIXATION.name, False))
    fixation = fixation_pixels.mean(axis=0) if len(fixation_pixels) else None
    view = graph.draw(graph.look(image, fixation), shape, fixation)
    return _make_outputs(frame, view, graph.cells(shape, fixation))


@functools.lru_cache(maxsize=1)
def _build_retina(shape: tuple[int, ...], density_bytes: bytes | None, **settings: Any) -> Retina:
    """Build a retina. It is cached, because it does not depend on the fixation or the frame."""
    density: Any = None if density_bytes is None else np.frombuffer(density_bytes).reshape(shape)
    if density is not None and np.isnan(density).any():
        density = interpolate_density(density)
    return retina(shape, density=density, **settings)


def _compute_superpixels(frame: Frame, *, count: SuperpixelCount = 1000) -> FrameOutputs:
    image = np.asarray(frame.image)
    frame.progress("Finding superpixels", 0)
    labels = slic(
        image,
        count,
        compactness=10 if frame.rgb else 0.1,
        sigma=1,
        spacing=np.divide(frame.spacing, min(frame.spacing)),
        convert2lab=frame.rgb,
        channel_axis=-1 if frame.has_channels else None,
    ).astype(np.int32)
    node_map = labels - np.int32(1)
    means = compute_region_means(node_map, int(labels.max()), image)
    return _make_outputs(frame, render_regions(node_map, means, 0), labels)


def _make_outputs(frame: Frame, view: np.ndarray, labels: LabelArray) -> FrameOutputs:
    dtype = frame.image.dtype if frame.rgb else np.float32  # an RGB dtype implies the range
    return {"labels": (OutputKind.LABELS, labels), "view": (OutputKind.IMAGE, view.astype(dtype))}


def _warm_up_kernels(progress: Progress) -> None:
    retina((16, 16), 10)


RETINA = Method("Retina", _sample_with_retina, retina, (FIXATION, DENSITY), _warm_up_kernels)
SUPERPIXELS = Method(
    "Superpixels", _compute_superpixels, _compute_superpixels, (), _warm_up_kernels
)
