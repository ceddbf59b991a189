"""The graph that connects each pixel to its neighbors along the axes."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ..core.array_types import BoolArray, Float32Array, Float64Array
from ..solver.operators.edge_list import EdgeList, canonicalize_edges, concatenate_edges
from ..solver.operators.laplacian import Laplacian
from ..solver.operators.stencil import Stencil, list_strided_edges
from .graph import Graph
from .pixels import Offset, Spacing, compute_relative_spacing, make_axis_offsets, make_axis_slices

MIN_EDGE_WEIGHT = 1e-7
"""Weights range from this value to 1, so that the system can be solved in float32."""


@dataclass(eq=False, repr=False)
class Lattice(Graph):
    """A graph with one node per pixel inside `mask`, in C order.

    `weights[axis]` is an image of the edge from each pixel to the next along that axis, with 0 for
    no edge. `features` holds the normalized, denoised pixel values, as (channels, *shape). The
    other topologies are subclasses that retain both arrays.
    """

    weights: Float32Array
    features: Float32Array
    spacing: Spacing
    mask: BoolArray | None

    has_only_axis_edges: ClassVar[bool] = True
    """Whether `weights` holds all edges. Subclasses that add edges set this to False."""
    stiffness = 1.0
    """The conductivity in a flat region, relative to that of a plain lattice."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.weights.shape[1:]

    @property
    def n_nodes(self) -> int:
        return self.weights[0].size if self.mask is None else int(np.count_nonzero(self.mask))

    @property
    def n_edges(self) -> int:
        return int(np.count_nonzero(self.weights))

    @property
    def edges(self) -> EdgeList:
        """The edge list. It is three times the size of `weights`, so it is not cached."""
        return self._list_edges(make_axis_offsets(len(self.shape)), self.weights)

    @property
    def coordinates(self) -> Float64Array:
        """The node positions, (n_nodes, ndim), in the units of `spacing`."""
        indices = self.sample(np.moveaxis(np.indices(self.shape, np.int32), 0, -1))
        return np.asarray(indices * np.array(self.spacing))

    @property
    def relative_spacing(self) -> Spacing:
        return compute_relative_spacing(self.shape, self.spacing)

    @cached_property
    def laplacian(self) -> Laplacian:
        """The solver's operator. Without a mask or other edges, it shares memory with `weights`."""
        if self.mask is not None or not self.has_only_axis_edges:
            return Laplacian.from_edges(self.edges)
        axes = [
            (math.prod(self.shape[axis + 1 :]), np.asarray(self.weights[axis], "f4").ravel())
            for axis in reversed(range(len(self.shape)))
            if self.shape[axis] > 1
        ]
        return Laplacian.from_edges(Stencil.from_axes(self.n_nodes, axes))

    def sample(self, array: ArrayLike) -> np.ndarray:
        array = np.asarray(array)
        if array.shape[: len(self.shape)] != self.shape:
            raise ValueError(f"array must have the graph's shape {self.shape}, not {array.shape}.")
        if self.mask is None:
            return array.reshape(self.n_nodes, *array.shape[len(self.shape) :])
        return array[self.mask]

    def render(self, values: ArrayLike, fill: float = 0) -> np.ndarray:
        values = np.asarray(values)
        if self.mask is None:
            return values.reshape(self.shape + values.shape[1:])
        image = np.full(self.shape + values.shape[1:], fill, values.dtype)
        image[self.mask] = values
        return image

    def edge_map(self) -> Float32Array:
        """Compute an image of the boundary strength.

        Returns
        -------
        strength : ndarray of float32, with the graph's shape
            −log₁₀ of each pixel's weakest edge along the axes, independent of the spacing. It is 0
            in flat regions and 6 at a full barrier.

        Examples
        --------
        >>> import napari_laplacian as nl
        >>> strength = nl.image_graph(np.arange(40) >= 20).edge_map()
        >>> np.flatnonzero(strength > 3).tolist()
        [19, 20]
        """
        return np.abs(np.log10(self.compute_min_affinity()))

    def compute_axis_affinity(self, axis: int) -> Float32Array:
        """Return `weights[axis]` without the factor due to the spacing."""
        return np.asarray(self.weights[axis] * np.float32(self.relative_spacing[axis] ** 2))

    def compute_min_affinity(self) -> Float32Array:
        """Return an image of the minimum affinity of each pixel's edges, or 1 if it has none."""
        minimum = np.ones(self.shape, np.float32)
        for axis, (first, second) in enumerate(make_axis_slices(len(self.shape))):
            affinity = self.compute_axis_affinity(axis)[first]
            affinity += affinity == 0
            for endpoint in (first, second):
                np.minimum(minimum[endpoint], affinity, out=minimum[endpoint])
        return minimum

    def _list_edges(self, offsets: list[Offset], weights: Float32Array) -> EdgeList:
        """List the edges in `weights`, which holds one image for each of `offsets`."""
        node = self.render(np.arange(self.n_nodes, dtype=np.int32))
        strides = np.array([np.dot(o, node.strides) // node.itemsize for o in offsets], np.int64)
        edges = EdgeList.with_capacity(self.n_nodes, int(np.count_nonzero(weights > 0)))
        list_strided_edges(strides, weights.reshape(len(offsets), node.size), node.ravel(), edges)
        return edges


class ExtendedLattice(Lattice):
    """The lattice `base` plus unordered `extra_edges`, which may lead to additional nodes."""

    has_only_axis_edges = False

    def __init__(self, base: Lattice, extra_edges: EdgeList) -> None:
        super().__init__(base.weights, base.features, base.spacing, base.mask)
        self.base, self.extra_edges = base, extra_edges

    @property
    def n_nodes(self) -> int:
        return self.extra_edges.n_nodes

    @property
    def n_edges(self) -> int:
        return self.base.n_edges + len(self.extra_edges.weight)

    @property
    def edges(self) -> EdgeList:
        edge_lists = [self.base.edges, self.extra_edges]
        return canonicalize_edges(concatenate_edges(self.n_nodes, edge_lists))
