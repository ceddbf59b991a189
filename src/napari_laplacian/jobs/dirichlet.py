"""Seeded segmentation by the random walker, as a job method."""

import warnings
from typing import Annotated

import numpy as np

from ..api.dirichlet import InteractiveSegmenter, dirichlet, estimate_peak_bytes
from ..api.image_graph import image_graph
from ..core.array_types import LabelArray
from ..core.parameters import AdvancedSetting, Setting
from ..core.progress import Progress
from ..methods.random_walker.preview import PreviewSlice
from ..methods.random_walker.small_components import remove_small_components
from ..methods.random_walker.uncertainty import find_most_uncertain_location
from .frames.frame import EmptyInputError, Frame, FrameOutputs, OutputKind
from .frames.inputs import MASK, InputSpec, read_point_labels, read_raster_labels
from .frames.nodes import NODES, prepare_image_or_graph
from .method import FramePreview, Method
from .methods.diagnostics import ShowConfidence, ShowEdgeWeights, add_edge_weights

SEEDS = InputSpec(
    "seeds",
    "Seeds",
    "Strokes or points that mark the background and each object, with a label for each.",
    read_raster_labels,
    read_point_labels,
    column_help="The feature that holds each point's label. With none, each point is an object.",
)

BackgroundLabel = Annotated[
    int,
    AdvancedSetting(
        "Background label", "The label that is displayed and saved as 0; 0 for none.", minimum=0
    ),
]
MinComponentSize = Annotated[
    int,
    Setting(
        "Drop islands under",
        "A connected component with fewer pixels than this and no seed gets the surrounding "
        "label. This removes specks and fills small holes. With 0, all components are kept.",
        minimum=0,
    ),
]
ShowProbability = Annotated[
    bool, AdvancedSetting("Show probability", "Add a layer with the probability of one label.")
]
ProbabilityLabel = Annotated[
    int, AdvancedSetting("Probability of label", "The label that Show probability uses.", minimum=1)
]


def _segment_frame(
    frame: Frame,
    *,
    background: BackgroundLabel = 0,
    islands: MinComponentSize = 0,
    confidence: ShowConfidence = False,
    probability: ShowProbability = False,
    probability_of: ProbabilityLabel = 2,
    edge_weights: ShowEdgeWeights = False,
) -> FrameOutputs:
    seeds = frame.inputs[SEEDS.name]
    require_two_labels(seeds[frame.apply_mask(seeds)], background, frame.mask is not None)
    image, keywords = prepare_image_or_graph(frame, dirichlet)
    if NODES.name in frame.inputs or (segmenter := _get_cached_segmenter(frame)) is None:
        result = dirichlet(image, seeds, **keywords)
    else:
        appearance = keywords.get("appearance", True)
        result = segmenter.compute_segmentation(seeds, appearance, frame.progress)
    frame.cache["uncertainty"] = find_most_uncertain_location(result, frame.spacing)
    labels = _postprocess_labels(result.labels, seeds, background, islands)
    outputs: FrameOutputs = {"labels": (OutputKind.LABELS, labels)}
    if confidence:
        outputs["confidence"] = OutputKind.FRACTION, result.confidence
    if probability and probability_of in result.label_ids:
        outputs["probability"] = OutputKind.FRACTION, result.probability(probability_of)
    elif probability:
        warnings.warn(f"Label {probability_of} has no seeds, so no probability.", stacklevel=2)
    return add_edge_weights(outputs, frame)


def _compute_preview(frame: Frame, displayed_slice: PreviewSlice | None) -> FramePreview | None:
    if NODES.name in frame.inputs:
        return None
    # The graph is built first, so that it is ready by the time that there are enough seeds.
    segmenter = _get_cached_segmenter(frame) or _build_segmenter(frame)
    background, min_size = (frame.settings.get(name, 0) for name in ("background", "islands"))
    seeds, ids = _snapshot_seeds(frame)
    require_two_labels(ids, background, frame.mask is not None)
    appearance = frame.settings.get("appearance", True)
    preview = segmenter.compute_preview(seeds, appearance, displayed_slice, frame.progress)
    if preview is None:
        return None
    preview_slice, labels = preview
    # A component that is small in one slice may be large in the volume.
    min_size = 0 if preview_slice else min_size
    return preview_slice, _postprocess_labels(labels, seeds, background, min_size)


def _snapshot_seeds(frame: Frame) -> tuple[LabelArray, LabelArray]:
    """Return a copy of the seeds, and the ids of the seeds inside the mask.

    A preview reads the layer's own array while the user paints. Only the nonzero pixels are
    written to the copy, so the operating system does not allocate its other pages.
    """
    source = frame.inputs[SEEDS.name]
    indices = np.flatnonzero(source != 0)
    seeds = np.zeros(source.shape, source.dtype)
    seeds.flat[indices] = ids = source.flat[indices]
    if frame.mask is not None:
        ids = ids[frame.mask.flat[indices]]
    return seeds, ids[ids != 0]


def _build_segmenter(frame: Frame) -> InteractiveSegmenter:
    frame.cache.pop("segmenter", None)  # frees the previous graph first
    frame.progress("Building the graph", 0)
    options = frame.make_keywords(image_graph)
    segmenter = InteractiveSegmenter(frame.image, len(frame.spacing), options)
    frame.cache["segmenter"] = segmenter, frame.select_settings(image_graph), frame.mask
    return segmenter


def _get_cached_segmenter(frame: Frame) -> InteractiveSegmenter | None:
    """Return the cached segmenter, if its graph has the frame's settings and mask."""
    segmenter, settings, mask = frame.cache.get("segmenter", (None, None, None))
    has_same_settings = settings == frame.select_settings(image_graph)
    has_same_mask = np.array_equal(np.asarray(mask), np.asarray(frame.mask))
    return segmenter if has_same_settings and has_same_mask else None


def require_two_labels(seed_ids: LabelArray, background: int, is_masked: bool) -> None:
    """Raise `EmptyInputError` unless `seed_ids` contains at least two distinct labels."""
    location = "inside the mask" if is_masked else "on the image"
    if seed_ids.size == 0:
        raise EmptyInputError(f"There are no seeds {location}. Mark the background and an object.")
    if (label := seed_ids.min()) == seed_ids.max():
        missing = "an object" if label == background else "the background or another object"
        raise EmptyInputError(f"Only label {label} has seeds {location}. Mark {missing} too.")


def _postprocess_labels(
    labels: LabelArray, seeds: LabelArray, background: int, min_component_size: int
) -> LabelArray:
    """Remove small components, set `background` to 0, and convert to the smallest dtype."""
    if min_component_size > 1:
        labels = remove_small_components(labels, seeds, min_component_size)
    labels = labels * (labels != background)
    return np.asarray(labels, np.min_scalar_type(labels.max()))


def _warm_up_kernels(progress: Progress) -> None:
    # Kernels are specialized on the label count, so the most common count is compiled first.
    for label_count in [2, 3, 8]:
        for shape in [(64, 64), (24, 48, 48)]:  # large enough to reach the multigrid solver
            seeds = np.zeros(shape, np.uint8)
            seeds[..., :label_count, 0] = np.arange(1, label_count + 1)
            image = np.random.default_rng(0).random(shape)
            result = dirichlet(image, seeds, rgb=False, progress=progress)
            find_most_uncertain_location(result, (1,) * len(shape))


SEGMENT = Method(
    "Segment",
    _segment_frame,
    dirichlet,
    (SEEDS, MASK, NODES),
    _warm_up_kernels,
    compute_preview=_compute_preview,
    estimate_peak_bytes=estimate_peak_bytes,
)
"""Seeded segmentation with `dirichlet`, as the `method` of a `Job`.

Inputs: ``seeds`` (required), ``mask`` and ``nodes``. Settings: those of `dirichlet`, and
``background``, ``islands``, ``confidence``, ``probability``, ``probability_of`` and
``edge_weights``. Outputs: ``labels``, and on request ``confidence``, ``probability`` and
``edge weights``.
"""
