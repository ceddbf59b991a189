"""The criteria that determine the number of regions of a recursive partition."""

from dataclasses import dataclass

import numpy as np

from ...core.array_types import LabelArray
from ...core.progress import Progress
from ...graphs.lattice import Lattice
from ...graphs.subgraph import Subgraph
from ...graphs.weights.scale_space import compute_extent
from .domain import PartitionDomain
from .recursive_bisection import BisectFunction, CutTree, bisect_recursively, select_smaller_side
from .region_merging import merge_regions
from .sweep_cut import Bisection

OVERSEGMENTATION_COUNT = 48
"""An automatic count is selected from an oversegmentation into at least this many regions."""
SHARP_CUT_COST = 0.05
"""Divided by the squared side of the image, the maximum cost of a cut along a sharp boundary."""
MAX_SEPARATION_COST = 100.0
"""The maximum cost in the tree of `merge_regions` at which two regions remain separate."""


@dataclass(frozen=True)
class StoppingCriterion:
    """Stop at `n_segments` regions, or else at `max_cost`, or else at an automatic count.

    The tree has at least `min_tree_size` regions. `use_histograms` is False where ridges separate
    regions of equal appearance.
    """

    n_segments: int | None
    max_cost: float | None = None
    min_tree_size: int = 1
    use_histograms: bool = True

    @property
    def is_single_cut(self) -> bool:
        return self.n_segments == 2 and self.min_tree_size <= 2

    def may_miss_weak_component(self, domain: PartitionDomain, cost: float) -> bool:
        """Return whether a cut of this `cost` must be compared with the weak components.

        Without `n_segments`, the cuts are numerous enough to reach the weak components anyway.
        """
        if self.n_segments is None or not isinstance(domain.graph, Lattice):
            return False
        return cost > _compute_sharp_cost(domain.graph)

    def build_tree(
        self, domain: PartitionDomain, bisect: BisectFunction, root: Bisection, progress: Progress
    ) -> tuple[CutTree, LabelArray]:
        """Build the tree of cuts, and return it with each node's region at the stopping point.

        `root` is the cut of the entire graph, and is used if the graph is connected.
        """

        def bisect_or_reuse(subgraph: Subgraph, progress: Progress) -> Bisection:
            return root if len(subgraph.nodes) == len(root.side) else bisect(subgraph, progress)

        def bisect_until(min_regions: int, max_cost: float = -np.inf) -> CutTree:
            count = max(min_regions, self.min_tree_size)
            return bisect_recursively(domain.edges, bisect_or_reuse, count, max_cost, progress)

        if self.n_segments is not None:
            tree, count = bisect_until(self.n_segments), self.n_segments
        elif self.max_cost is not None:
            tree = bisect_until(1, self.max_cost)
            count = tree.count_regions_within(self.max_cost)
        elif isinstance(domain.graph, Lattice):
            tree = bisect_until(OVERSEGMENTATION_COUNT, _compute_sharp_cost(domain.graph))
            tree = merge_regions(domain, domain.graph, tree.leaves, self.use_histograms)
            count = tree.count_regions_within(MAX_SEPARATION_COST)
        else:
            tree = bisect_until(OVERSEGMENTATION_COUNT)
            count = tree.count_regions_before_jump(OVERSEGMENTATION_COUNT)

        if self.n_segments == 2 and domain.n_components == 1:
            # A deeper tree reassigns fragments, but the labels must not depend on `min_tree_size`.
            return tree, select_smaller_side(root.side).view(np.uint8)
        return tree, tree.get_regions(count)


def _compute_sharp_cost(lattice: Lattice) -> float:
    return SHARP_CUT_COST / compute_extent(lattice)[1] ** 2
