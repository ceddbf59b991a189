"""Job methods for CL-Shape, guided by a shape model or by a rough mask."""

import itertools
from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from ...api.cl_shape import cl_shape, estimate_peak_bytes
from ...core.array_types import Float32Array
from ...core.geometry import get_conversion_factor
from ...core.parameters import AdvancedSetting, Setting
from ...core.progress import Progress
from ...core.slices import get_slice_bounds, make_slices
from ...methods.cl_shape.segmentation import CLShapeResult
from ...shapes import mesh
from ...shapes.model import ShapeModel
from ..frames.frame import EmptyInputError, Frame, FrameOutputs, OutputKind
from ..frames.inputs import MASK, InputSpec, read_point_labels, read_raster_labels
from ..grid import PixelGrid, transform_points
from ..method import Method
from ..sources import PointSet, Raster
from .diagnostics import ShowCorrection
from .shape_model_store import MODEL_UNIT, load_shape_model

FITTED_SHAPE = "fitted shape"
"""The name of the output that holds the fraction of each pixel that the best fit covers."""

_MAX_IDS_IN_MASK = 64


def _read_point_hints(grid: PixelGrid, points: PointSet, name: str) -> np.ndarray:
    """Rasterize each point, or the corners of each box, with its id. Boxes are clipped first."""
    if points.values is None:
        return read_point_labels(grid, points, name)
    matrix, ndim = grid.get_transform_from(points.geometry, name), points.geometry.ndim
    corners = transform_points(points.coordinates, matrix)
    start, stop = get_slice_bounds(grid.slices[-ndim:])
    shape = np.array(grid.shape[-ndim:])
    # Clipping along an axis of length 1 would move a box from another frame or slice into this one.
    low, high = np.where(stop - start > 1, [start, stop - 1], [0 * shape, shape - 1])
    for box_id in np.unique(points.values):
        box = corners[points.values == box_id]
        if np.all((box.max(axis=0) > -0.5) & (box.min(axis=0) < shape - 0.5)):
            corners[points.values == box_id] = box.clip(low, high)
    geometry = grid.geometry.drop_axes(*range(len(grid.shape) - ndim))
    return read_point_labels(grid, PointSet(corners, geometry, points.values), name)


def _read_guide(grid: PixelGrid, raster: Raster, name: str) -> np.ndarray:
    """Read floats, or integers with many levels, as probabilities, and label ids as a mask."""
    values = np.nan_to_num(grid.resample_raster(raster, name))
    is_probability = values.dtype.kind == "f" or len(np.unique(values)) > _MAX_IDS_IN_MASK
    return np.asarray(values if is_probability else values != 0)


HINT = InputSpec(
    "hint",
    "Hint",
    "Optional. A point in the object or a box around it. The last one drawn is used.",
    read_raster_labels,
    _read_point_hints,
    required=False,
)
GUIDE = InputSpec(
    "guide", "Rough mask", "A rough mask or probability map of the object.", _read_guide
)

ModelName = Annotated[
    str | None,
    Setting("Model", "The file of a trained shape model. The default is an ellipse or ellipsoid."),
]
ModelRadius = Annotated[
    float | None,
    Setting(
        "Radius",
        "The approximate radius of the built-in ellipse or ellipsoid, in the units of the voxel "
        "size. Setting it makes the search several times faster.",
        minimum=0,
    ),
]
ShowFittedShape = Annotated[
    bool, AdvancedSetting("Show fitted shape", "Add the outline of the model's best fit.")
]
ShowVectors = Annotated[
    bool, AdvancedSetting("Show Fiedler vectors", "Add the corrected and the uncorrected vector.")
]
ShowBurnMaps = Annotated[
    bool, AdvancedSetting("Show burn maps", "Add the Fiedler vector's steps at each iteration.")
]


def _find_shape(
    frame: Frame,
    *,
    model: ModelName = None,
    model_radius: ModelRadius = None,
    fitted_shape: ShowFittedShape = False,
    vectors: ShowVectors = False,
    correction: ShowCorrection = False,
    burn_maps: ShowBurnMaps = False,
) -> FrameOutputs:
    ndim = len(frame.spacing)
    if model is None:
        guide = (ShapeModel.ellipsoid if ndim == 3 else ShapeModel.ellipse)(model_radius)
    elif (guide := load_shape_model(model)).ndim != ndim:
        remedy = " To search each slice, set Axes to TYX." if ndim == 3 else ""
        raise ValueError(f"The model is {guide.ndim}-D and the image {ndim}-D.{remedy}")
    else:
        factor = get_conversion_factor(frame.unit, MODEL_UNIT)
        spacing = tuple(factor * step for step in frame.spacing)
        frame = replace(frame, spacing=spacing, unit=MODEL_UNIT)
    return _run_cl_shape(frame, guide, _get_last_hint(frame))


def _refine_mask(
    frame: Frame,
    *,
    vectors: ShowVectors = False,
    correction: ShowCorrection = False,
    burn_maps: ShowBurnMaps = False,
) -> FrameOutputs:
    if not (guide := frame.inputs[GUIDE.name]).any():
        raise EmptyInputError("The rough mask is empty on the image. Paint over the object.")
    return _run_cl_shape(frame, guide, None)


def _run_cl_shape(frame: Frame, guide: Any, hint: np.ndarray | None) -> FrameOutputs:
    frame.require_nonempty_mask()
    outputs: FrameOutputs = {}

    def on_iteration(result: CLShapeResult) -> None:
        outputs["labels"] = OutputKind.LABELS, result.labels
        if frame.settings.get("fitted_shape") and result.shape is not None:
            coverage = _compute_coverage(result.shape, result.labels.shape)
            outputs[FITTED_SHAPE] = OutputKind.FRACTION, coverage
        if frame.settings.get("vectors"):
            outputs["corrected Fiedler vector"] = OutputKind.FIELD, result.fiedler
            outputs["plain Fiedler vector"] = OutputKind.FIELD, result.plain_fiedler
        if frame.settings.get("correction"):
            outputs["correction"] = OutputKind.FIELD, result.correction
        if frame.settings.get("burn_maps"):
            outputs[f"burn map {result.iteration}"] = OutputKind.FIELD, result.burn_map
        if frame.iteration_callback is not None:
            frame.iteration_callback(result, dict(outputs))

    cl_shape(frame.image, guide, hint=hint, callback=on_iteration, **frame.make_keywords(cl_shape))
    return outputs


def _get_last_hint(frame: Frame) -> np.ndarray | None:
    """Return the point or box with the highest id. A planar box gets its width as its depth."""
    hint_ids = frame.inputs.get(HINT.name)
    if hint_ids is None or not hint_ids.any():
        return None
    pixels = np.argwhere(hint_ids == hint_ids.max())
    if len(pixels) == 1:
        return np.asarray(pixels[0])
    low, high = pixels.min(axis=0), pixels.max(axis=0)
    depth = (low == high) * np.max((high - low) * frame.spacing) / frame.spacing
    return np.array([low - depth / 2, high + depth / 2])


def _compute_coverage(outline: mesh.Outline, shape: tuple[int, ...]) -> Float32Array:
    """Rasterize `outline` with supersampling, as an ordinary output whose contour is smooth."""
    start = np.clip(outline.vertices.min(axis=0) - 1, 0, np.subtract(shape, 1)).astype(int)
    stop = np.clip(outline.vertices.max(axis=0) + 2, start + 1, shape).astype(int)
    coverage = np.zeros(shape, np.float32)
    box = coverage[make_slices(start, stop)]
    for shift in itertools.product([-1 / 3, 0, 1 / 3], repeat=len(shape)):
        box += mesh.rasterize_mesh(outline.vertices - start + shift, outline.faces, box.shape)
    box /= 3 ** len(shape)
    return coverage


def _warm_up_kernels(progress: Progress) -> None:
    y, x = np.ogrid[-32:32, -32:32]  # large enough to reach the multigrid solver
    cl_shape(y**2 + x**2 < 400, ShapeModel.ellipse(20), progress=progress)


FIND_SHAPE = Method(
    "Find a shape",
    _find_shape,
    cl_shape,
    (HINT, MASK),
    _warm_up_kernels,
    estimate_peak_bytes=estimate_peak_bytes,
)
REFINE_MASK = replace(
    FIND_SHAPE, name="Refine a rough mask", solve_frame=_refine_mask, inputs=(GUIDE, MASK)
)
