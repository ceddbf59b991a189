"""Splitting of one clump of objects: its shape selects the cuts, and the image refines them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import ndimage
from skimage import measure

from ...core.array_types import BoolArray, FloatArray, Int32Array, LabelArray
from ...core.progress import Progress, scale_progress
from ...graphs.distance_transform import fill_from_nearest
from ...graphs.lattice import Lattice
from ...graphs.subgraph import Subgraph
from ...solver.operators.edge_list import EdgeList, contract_graph
from ..partitioning.discretization import renumber_by_size
from ..partitioning.domain import PartitionDomain
from ..partitioning.ncut import partition_ncut
from ..partitioning.recursive_bisection import bisect_recursively
from ..partitioning.stopping import StoppingCriterion
from ..partitioning.sweep_cut import Bisection
from ..random_walker.segmentation import solve_random_walker
from . import neck_detection as necks
from .watershed_split import split_by_watershed

SEED_DEPTH_FRACTION = 0.5
"""The image cannot reassign pixels that are deeper than this fraction of their part's depth."""


@dataclass(frozen=True)
class ClumpSplitter:
    """Splits the connected mask `clump` wherever it narrows to the fraction `neck`.

    `build_lattice` builds the lattice of the image inside a mask, and is None without an image.
    """

    clump: BoolArray
    spacing: FloatArray
    neck: float
    build_lattice: Callable[[BoolArray], Lattice] | None

    def compute_parts(self, force: bool, progress: Progress) -> LabelArray:
        """Return the part of each pixel of the clump, numbered from 0, largest first.

        With `force`, a clump without a neck is bisected.
        """
        parts: LabelArray | None = self.clump.view(np.uint8)
        if force or not necks.is_convex(self.clump):
            parts = split_by_watershed(self.clump, self.spacing, self.neck)
        if parts is None:
            parts = self._split_at_necks(scale_progress(progress, 0, 0.7))
        progress = scale_progress(progress, 0.7, 1)
        if np.count_nonzero(np.bincount(parts.ravel())[1:]) < 2:
            if not force:
                return np.zeros(np.count_nonzero(self.clump), np.intp)
            parts = self._bisect_by_ncut(progress)
        elif self.build_lattice:
            lattice, seeds = self.build_lattice(parts > 0), self._find_core_seeds(parts)
            parts = solve_random_walker(lattice, seeds, progress=progress).labels
        return renumber_by_size(fill_from_nearest(parts, parts > 0, self.spacing)[self.clump])

    def _split_at_necks(self, progress: Progress) -> LabelArray:
        """Bisect the clump recursively at its necks, then check each pair of adjacent regions."""
        lattice = necks.build_uniform_lattice(self.spacing, self.clump)
        edges, pixels = lattice.edges, np.argwhere(self.clump)

        def bisect_subgraph(subgraph: Subgraph, progress: Progress) -> Bisection:
            return necks.bisect_at_neck(pixels[subgraph.nodes], self.spacing, progress)

        tree_progress = scale_progress(progress, 0, 0.6)
        tree = bisect_recursively(edges, bisect_subgraph, 1, self.neck, tree_progress)
        regions = tree.get_regions(tree.count_regions_within(self.neck))
        if regions.max() > 1:
            self._recut_pairs(regions, edges, scale_progress(progress, 0.6, 1))
        parts = measure.label(lattice.render(regions + 1), connectivity=1)
        # Pixels attached only by a corner are separate components of the lattice, but not objects.
        return np.asarray(parts * (np.bincount(parts.ravel()) >= necks.MIN_OBJECT_PIXELS)[parts])

    def _recut_pairs(self, regions: Int32Array, edges: EdgeList, progress: Progress) -> None:
        """Bisect each union of two adjacent `regions` again, or merge it if it has no neck.

        A cut through a ring of objects crosses it twice, and rarely at a neck both times.
        """
        members = {region: nodes for region, (nodes,) in ndimage.value_indices(regions).items()}
        pixels, pairs = np.argwhere(self.clump), contract_graph(edges, regions, len(members))
        n_pairs = len(pairs.tail)
        for index, (first, second) in enumerate(zip(pairs.tail, pairs.head, strict=True)):
            union = np.sort(np.concatenate([members[first], members[second]]))
            if not union.size or ndimage.label(necks.rasterize_pixels(pixels[union]))[1] > 1:
                continue  # an earlier iteration has emptied or separated the two regions
            pair_progress = scale_progress(progress, index / n_pairs, (index + 1) / n_pairs)
            pair_progress("Checking the cuts", 0)
            cost, side = necks.bisect_at_neck(pixels[union], self.spacing, pair_progress)
            if cost > self.neck:
                side[:] = False
            elif np.mean(side == (regions[union] == second)) < 0.5:
                side = ~side
            members[first], members[second] = union[~side], union[side]
            regions[union] = np.where(side, second, first)

    def _bisect_by_ncut(self, progress: Progress) -> LabelArray:
        """Return the two-way normalized cut of the clump's largest face-connected component."""
        component, n_components = ndimage.label(self.clump)
        largest = component == np.bincount(component[self.clump]).argmax()
        if np.count_nonzero(largest) == 1:  # a diagonal line, whose pixels share no face
            return np.asarray(self.clump * (1 + (component > (n_components + 1) // 2)))
        build_lattice = self.build_lattice or partial(necks.build_uniform_lattice, self.spacing)
        domain = PartitionDomain.from_graph(build_lattice(largest), n_segments=2)
        return partition_ncut(domain, StoppingCriterion(2), False, progress).labels

    def _find_core_seeds(self, parts: LabelArray) -> LabelArray:
        """Return the interior of each part, as seeds for a random walk that redraws the cuts."""
        seeds = np.zeros_like(parts)
        for label, box in enumerate(ndimage.find_objects(parts), start=1):
            if box is not None:
                depth = necks.compute_depth_map(parts[box] == label, self.spacing)
                seeds[box][depth > SEED_DEPTH_FRACTION * depth.max()] = label
        return seeds
