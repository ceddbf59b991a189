"""Reduction of blocks of potentials to labels, confidence and probabilities that sum to 1."""

from functools import partial

import numpy as np

from ...core.array_types import BoolArray, Float32Array, FloatArray, LabelArray
from ...jit.branchless import select_branchless
from ...jit.kernel import compile_kernel
from ...jit.thread_pool import apply_to_row_chunks

MAX_ADJUSTMENT = np.float32(2.5e-4)
"""The limit on the shift of a potential that makes the sum 1: about its greatest error."""


class TopTwoAccumulator:
    """Accumulates each node's likeliest label, its top two potentials, and their normalization.

    Division by the sum would transfer the errors of all labels, which may be hundreds, to the
    likeliest. Instead each potential is shifted by no more than about its own error.
    """

    def __init__(self, n_nodes: int, ids: LabelArray) -> None:
        self._ids, self.labels = ids, np.empty(n_nodes, ids.dtype)
        self._sums = [np.empty(n_nodes, np.float32) for _ in range(2)]
        self._top_two = [np.empty(n_nodes, np.float32) for _ in range(2)]

    def add_block(self, start: int, block: FloatArray) -> None:
        """Accumulate the potentials of the labels from `start` on. Blocks must come in order."""
        kernel = partial(_accumulate_block, self._ids, start)
        apply_to_row_chunks(kernel, block, self.labels, *self._top_two, *self._sums)

    def finalize_confidence(self, is_reachable: BoolArray) -> Float32Array:
        """Return the confidence. Afterward, all probabilities are 0 at the unreachable nodes."""
        self._sums[0][~is_reachable] = np.inf
        best, second = map(self._normalize_in_place, self._top_two)
        self._top_two = []
        best -= second
        return best

    def compute_probability(self, index: int, potential: FloatArray) -> Float32Array:
        """Convert the `potential` of the label at `index` to its probability."""
        probability = self._normalize_in_place(np.clip(potential, 0, 1))
        # Rounding can turn a small margin into a tie, and the argmax must remain the label.
        is_best = (self.labels == self._ids[index]) & (probability > 0)
        return np.nextafter(probability, 1, out=probability, where=is_best)

    def _normalize_in_place(self, potential: FloatArray) -> FloatArray:
        apply_to_row_chunks(_normalize_potential, potential, *self._sums)
        return potential


@compile_kernel
def _accumulate_block(
    ids: LabelArray,
    start: int,
    block: FloatArray,
    labels: LabelArray,
    best: FloatArray,
    second: FloatArray,
    totals: FloatArray,
    slacks: FloatArray,
) -> None:
    """Update each node's label, top two potentials, sum, and slack (the sum of allowed shifts)."""
    zero = np.float32(0)
    for i in range(len(block)):
        label, high, low, total, slack = ids[0], zero, zero, zero, zero
        if start:
            label, high, low, total, slack = labels[i], best[i], second[i], totals[i], slacks[i]
        for column in range(block.shape[1]):
            potential = min(max(block[i, column], zero), np.float32(1))
            label = select_branchless(potential > high, ids[np.uint64(start + column)], label)
            low, high = max(low, min(high, potential)), max(high, potential)
            total, slack = total + potential, slack + min(potential, MAX_ADJUSTMENT)
        labels[i], best[i], second[i], totals[i], slacks[i] = label, high, low, total, slack


@compile_kernel
def _normalize_potential(potential: FloatArray, totals: FloatArray, slacks: FloatArray) -> None:
    """Shift every label by the same fraction of its allowed shift, and divide by the new sum."""
    one = np.float32(1)
    for i in range(len(potential)):
        fraction = max(min((totals[i] - one) / slacks[i], one), -one)
        shifted = potential[i] - fraction * min(potential[i], MAX_ADJUSTMENT)
        potential[i] = min(shifted / (totals[i] - fraction * slacks[i]), one)
