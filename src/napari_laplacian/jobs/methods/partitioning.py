"""The method declarations of the unseeded cuts."""

from collections.abc import Callable
from typing import Annotated, Any, cast

import numpy as np

from ...api import corrected_ncut, isoperimetric, ncut
from ...core.array_types import BoolArray, FloatArray, IndexArray
from ...core.parameters import AdvancedSetting
from ...core.progress import Progress
from ...graphs.lattice import Lattice
from ...methods.partitioning.result import CutResult
from ..frames.frame import Frame, FrameOutputs, OutputKind
from ..frames.inputs import MASK, InputSpec, read_point_labels, read_point_mask, read_raster_labels
from ..frames.nodes import NODES, prepare_image_or_graph
from ..grid import PixelGrid
from ..method import Method
from ..sources import PointSet, Raster
from .diagnostics import ShowCorrection, ShowEdgeWeights

_MAX_EIGENVECTORS = 8
_EIGENVECTORS_HELP = f"Add up to {_MAX_EIGENVECTORS} eigenvectors. The first one is thresholded."
_POTENTIAL_HELP = "Add the potential that is thresholded, which increases away from the ground."
ShowEigenvectors = Annotated[bool, AdvancedSetting("Show eigenvectors", _EIGENVECTORS_HELP)]
ShowFiedler = Annotated[bool, AdvancedSetting("Show Fiedler vector", "Add the thresholded vector.")]
ShowPotential = Annotated[bool, AdvancedSetting("Show potential", _POTENTIAL_HELP)]


def _read_point_groups(grid: PixelGrid, points: PointSet, name: str) -> np.ndarray:
    """Points without values form one group, since a group of one point constrains nothing."""
    return (read_point_mask if points.values is None else read_point_labels)(grid, points, name)


def _read_stroke_mask(grid: PixelGrid, raster: Raster, name: str) -> BoolArray:
    return np.asarray(np.nan_to_num(read_raster_labels(grid, raster, name)) != 0)


GROUPS = InputSpec(
    "groups",
    "Groups",
    "Optional. Strokes or points with the same label are assigned to one region. "
    "Different labels may still share a region.",
    read_raster_labels,
    _read_point_groups,
    required=False,
    column_help="The feature that holds each point's group. With none, all form one group.",
)
GROUND = InputSpec(
    "ground",
    "Ground",
    "Optional. Points or strokes inside an object. The potential of the first cut is 0 there.",
    _read_stroke_mask,
    read_point_mask,
    required=False,
)


def _solve_ncut(
    frame: Frame, *, eigenvectors: ShowEigenvectors = False, edge_weights: ShowEdgeWeights = False
) -> FrameOutputs:
    frame.require_nonempty_mask()
    image, keywords = prepare_image_or_graph(frame, ncut.ncut)
    result = ncut.ncut(image, groups=frame.inputs.get(GROUPS.name), **keywords)
    vectors = result.eigenvectors[:_MAX_EIGENVECTORS] if eigenvectors else ()
    fields = {f"eigenvector {number}": vector for number, vector in enumerate(vectors, start=1)}
    return _make_outputs(result, fields, edge_weights)


def _solve_corrected_ncut(
    frame: Frame,
    *,
    fiedler: ShowFiedler = False,
    correction: ShowCorrection = False,
    edge_weights: ShowEdgeWeights = False,
) -> FrameOutputs:
    frame.require_nonempty_mask()
    function, groups = corrected_ncut.corrected_ncut, frame.inputs.get(GROUPS.name)
    result = function(frame.image, groups=groups, **frame.make_keywords(function))
    fields = {"corrected Fiedler vector": result.fiedler} if fiedler else {}
    fields |= {"correction": result.correction} if correction else {}
    return _make_outputs(result, fields, edge_weights)


def _solve_isoperimetric(
    frame: Frame, *, potential: ShowPotential = False, edge_weights: ShowEdgeWeights = False
) -> FrameOutputs:
    frame.require_nonempty_mask()
    image, keywords = prepare_image_or_graph(frame, isoperimetric.isoperimetric)
    result = isoperimetric.isoperimetric(image, ground=_find_ground_pixels(frame), **keywords)
    return _make_outputs(result, {"potential": result.potential} if potential else {}, edge_weights)


def _find_ground_pixels(frame: Frame) -> IndexArray | None:
    """Return the ground pixels inside the mask, or None to select the ground automatically."""
    is_ground = frame.inputs.get(GROUND.name)
    if is_ground is None or not is_ground.any():
        return None
    if not len(pixels := np.argwhere(frame.apply_mask(is_ground))):
        raise ValueError("The ground lies outside the mask. Move it inside.")
    return pixels


def _make_outputs(
    cut: CutResult, fields: dict[str, FloatArray], edge_weights: bool
) -> FrameOutputs:
    if edge_weights:
        fields = fields | {"edge weights": cast(Lattice, cut.graph).edge_map()}
    outputs = {name: (OutputKind.FIELD, field.astype(np.float32)) for name, field in fields.items()}
    return {"labels": (OutputKind.LABELS, cut), **outputs}


def _make_warm_up(function: Callable[..., Any], *calls: Any) -> Callable[[Progress], None]:
    """Return a function that calls `function` with each of the keyword dictionaries `calls`."""

    def warm_up_kernels(progress: Progress) -> None:
        image = np.random.default_rng(0).random((64, 64))  # large enough to use the multigrid
        for keywords in calls:
            function(image, progress=progress, **keywords)

    return warm_up_kernels


NCUT = Method(
    "Normalized cut",
    _solve_ncut,
    ncut.ncut,
    (GROUPS, MASK, NODES),
    # The kernels depend on the number of eigenvectors.
    _make_warm_up(ncut.ncut, *({"n_segments": n, "max_segments": 3} for n in (2, 3, 8))),
    estimate_peak_bytes=ncut.estimate_peak_bytes,
)
CORRECTED_NCUT = Method(
    "Corrected cut in two",
    _solve_corrected_ncut,
    corrected_ncut.corrected_ncut,
    (GROUPS, MASK),
    _make_warm_up(corrected_ncut.corrected_ncut, {}),
    estimate_peak_bytes=corrected_ncut.estimate_peak_bytes,
)
ISOPERIMETRIC = Method(
    "Isoperimetric cut",
    _solve_isoperimetric,
    isoperimetric.isoperimetric,
    (GROUND, MASK, NODES),
    _make_warm_up(isoperimetric.isoperimetric, {"n_segments": 3}),
    estimate_peak_bytes=isoperimetric.estimate_peak_bytes,
)
