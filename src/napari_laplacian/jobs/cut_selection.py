"""Selection of another region count or threshold from a finished cut, without another solve."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..core.array_types import FloatArray, LabelArray
from ..core.slices import get_slices_shape
from ..methods.partitioning.result import CutResult
from .axes import FrameIndex
from .frames.layout import FrameLayout

_CURVE_SAMPLE_COUNT = 150


@dataclass(frozen=True)
class CutSelection:
    """`count` regions, or the two sides of `threshold` if it is set. Recipes store both keys."""

    count: int
    threshold: float | None = None

    def compute_labels(self, cut: CutResult) -> LabelArray:
        if self.threshold is None:
            return cut.labels_for(self.count)
        return cut.labels_at(self.threshold)


def apply_cut_selections(
    layout: FrameLayout,
    labels: LabelArray,
    selections: Mapping[FrameIndex, tuple[CutResult, CutSelection]],
) -> LabelArray:
    """Return a copy of a job's `labels`, on its result window, with some frames relabeled."""
    stack = labels.reshape(get_slices_shape(layout.result_window)).copy()
    for frame_index, (cut, selection) in selections.items():
        frame = selection.compute_labels(cut)
        stack = stack.astype(np.result_type(stack, frame), copy=False)  # the ids may be larger
        stack[layout.make_result_key(frame_index)] = frame
    return stack


def sample_cost_curve(cut: CutResult) -> tuple[FloatArray, FloatArray]:
    """Subsample the sweep's thresholds and costs for a slider, including the minimum.

    Most pixels lie on plateaus of the vector and the good cuts lie between these, so half of the
    samples are uniform over the pixels and half are uniform over the values.
    """
    thresholds, costs = cut.sweep.thresholds, cut.sweep.costs
    if not len(thresholds):
        return thresholds, costs
    uniform_values = np.linspace(thresholds[0], thresholds[-1], _CURVE_SAMPLE_COUNT)
    samples = np.concatenate([cut.sweep.curve(_CURVE_SAMPLE_COUNT)[0], uniform_values])
    indices = np.unique(np.searchsorted(thresholds, samples, side="right") - 1)
    return thresholds[indices], costs[indices]


def estimate_retained_bytes(cut: CutResult) -> int:
    """Estimate the memory of `cut`: its graph, its sweep, and its eigenvectors or tree."""
    n_vectors = cut.max_segments if cut.tree is None else 1
    return 12 * len(cut.graph.edges.weight) + (70 + 8 * n_vectors) * cut.labels.size
