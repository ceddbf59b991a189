"""The result of an unseeded cut, which gives other partitions without another solve."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from ...core.array_types import LabelArray
from ...graphs.graph import Graph
from ..base_result import BaseResult
from .domain import PartitionDomain
from .recursive_bisection import CutTree, select_smaller_side
from .sweep_cut import Sweep


@dataclass(frozen=True, eq=False, repr=False)
class CutResult(BaseResult):
    """The attributes that the results of `ncut`, `isoperimetric` and `corrected_ncut` share.

    Attributes
    ----------
    labels : ndarray of int
        The regions, numbered from 1, with 0 at masked pixels. It has the image's spatial shape.
    n_segments : int
        The number of regions.
    sweep : Sweep
        The cost of each threshold of the first cut.
    tree : CutTree or None
        The recursive cuts, or None for a k-way cut.

    Examples
    --------
    >>> import napari_laplacian as nl
    >>> result = nl.isoperimetric([0, 0, 0, 0, 9, 9, 9])
    >>> result.labels_for(1).tolist()
    [1, 1, 1, 1, 1, 1, 1]
    >>> result.labels_at(result.sweep.threshold).tolist()
    [1, 1, 1, 1, 2, 2, 2]
    """

    labels: LabelArray
    n_segments: int
    sweep: Sweep
    tree: CutTree | None
    _domain: PartitionDomain

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.n_segments} regions, shape {self.labels.shape}>"

    @property
    def graph(self) -> Graph:
        """The graph that was cut."""
        return self._domain.graph

    @property
    def max_segments(self) -> int:
        """The maximum `n_segments` that `labels_for` accepts."""
        assert self.tree is not None
        return len(self.tree)

    def labels_for(self, n_segments: int) -> LabelArray:
        """Return the labels for another number of regions, without another solve.

        Parameters
        ----------
        n_segments : int
            The number of regions, from 1 to `max_segments`.

        Returns
        -------
        ndarray of int
            The regions, numbered from 1, with 0 at masked pixels.

        Raises
        ------
        ValueError
            If `n_segments` is not an integer in that range.
        """
        if not isinstance(n_segments, Integral) or not 1 <= n_segments <= self.max_segments:
            raise ValueError(
                f"n_segments must be an integer from 1 to {self.max_segments}, not "
                f"{n_segments!r}. For more regions, run again with a higher max_segments."
            )
        if n_segments == self.n_segments and self.volume is None:
            return self.labels.copy()
        return self._domain.render_labels(self._compute_regions(int(n_segments)))

    def labels_at(self, threshold: float) -> LabelArray:
        """Return the two-way cut at another threshold of the sweep, without another solve.

        Parameters
        ----------
        threshold : float
            A threshold on the swept vector, such as one of ``sweep.thresholds``.

        Returns
        -------
        ndarray of int
            The labels 1 and 2, with 0 at masked pixels. Each side has the same label at every
            threshold: 2 for the side that is smaller at ``sweep.threshold``.
        """
        best_side = self.sweep.best_cut.side
        is_inverted = select_smaller_side(best_side)[0] != best_side[0]
        side = (self.sweep.vector > threshold) ^ is_inverted
        return self._domain.render_labels(side.view(np.uint8))

    def _compute_regions(self, n_regions: int) -> LabelArray:
        assert self.tree is not None
        return self.tree.get_regions(n_regions)
