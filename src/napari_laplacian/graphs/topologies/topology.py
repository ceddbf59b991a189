"""Selection of a topology by name, and an estimate of the resulting graph's size."""

import math
from dataclasses import dataclass
from typing import Literal

from ...core.slices import Shape
from ..lattice import Lattice
from ..pixels import Spacing
from ..weights.affinities import Affinity
from .neighborhood import NeighborhoodGraph, RayStencil, build_ray_stencil
from .pyramid import PyramidGraph, iter_level_shapes
from .small_world import add_shortcuts

TopologyName = Literal["lattice", "full", "radius", "pyramid", "small world"]


@dataclass(frozen=True)
class GraphSize:
    """Node and edge counts, and the memory that a graph needs in addition to its lattice."""

    n_nodes: int
    n_edges: int
    retained_bytes: int = 0
    temporary_bytes: int = 0


@dataclass(frozen=True)
class Topology:
    """A named connectivity. Only "radius" uses `radius`, and only "small world" `shortcuts`."""

    name: TopologyName
    radius: int
    shortcuts: int

    def build_graph(self, lattice: Lattice, affinity: Affinity) -> Lattice:
        """Build this topology on the pixels of `lattice`, whose weights came from `affinity`."""
        match self.name:
            case "lattice":
                return lattice
            case "full" | "radius":
                stencil = self._build_stencil(lattice.shape, lattice.relative_spacing)
                return NeighborhoodGraph(lattice, affinity, stencil)
            case "pyramid":
                return PyramidGraph(lattice, affinity)
            case "small world":
                return add_shortcuts(lattice, affinity, self.shortcuts)

    def estimate_size(self, shape: Shape, spacing: Spacing, n_inside: int) -> GraphSize:
        """Return an upper estimate for a mask of `n_inside` pixels. `spacing` is relative."""
        n_pixels, ndim = math.prod(shape), len(shape)
        n_edges = ndim * n_inside
        match self.name:
            case "lattice":
                return GraphSize(n_inside, n_edges)
            case "full" | "radius":
                count = len(self._build_stencil(shape, spacing).conductances)
                return GraphSize(n_inside, count * n_inside, 4 * count * n_pixels, 32 * n_pixels)
            case "pyramid":
                level_sizes = (math.prod(level) for level in iter_level_shapes(shape, spacing))
                n_upper = min(sum(level_sizes), n_inside)
                n_extra = n_inside + (ndim + 1) * n_upper
                retained = 12 * n_extra + 16 * n_upper
                temporary = 4 * ndim * n_pixels + (70 + 50 * ndim) * n_inside
                return GraphSize(n_inside + n_upper, n_edges + n_extra, retained, temporary)
            case "small world":
                temporary = 16 * ndim * n_pixels + 100 * self.shortcuts
                return GraphSize(n_inside, n_edges + self.shortcuts, 12 * self.shortcuts, temporary)

    def _build_stencil(self, shape: Shape, spacing: Spacing) -> RayStencil:
        return build_ray_stencil(shape, spacing, self.radius if self.name == "radius" else None)
