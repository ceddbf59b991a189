"""The sweep cut, which evaluates every threshold on a node vector, and the normalized cut."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...core.array_types import BoolArray, FloatArray, IndexArray, LabelArray
from ...jit.kernel import compile_kernel
from ...solver.operators.edge_list import EdgeList

type CutCostFunction = Callable[[FloatArray, FloatArray, FloatArray], FloatArray]
"""Computes the costs of two-way cuts from their weights and the volumes of their two sides."""


def compute_two_way_ncut(cut: FloatArray, volume: FloatArray, rest: FloatArray) -> FloatArray:
    """Compute `compute_cut_value` for two sides with the volumes `volume` and `rest`."""
    return (cut / volume + cut / rest) / 2


class Bisection(NamedTuple):
    """A two-way cut: its cost, and a mask of the nodes on one side."""

    cost: float
    side: BoolArray


@dataclass(frozen=True)
class Sweep:
    """The cost of every two-way cut that a threshold on a node vector gives.

    Attributes
    ----------
    thresholds : (n,) ndarray
        Every distinct value of `vector` except the maximum, in ascending order.
    costs : (n,) ndarray
        ``costs[i]`` is the cost of separating the nodes above ``thresholds[i]`` from the others.
    vector : (n_nodes,) ndarray
        The vector that was swept.
    """

    thresholds: FloatArray
    costs: FloatArray
    vector: FloatArray

    @property
    def threshold(self) -> float:
        """The threshold of minimum cost, or infinity if `vector` is constant."""
        return float(self.thresholds[self.costs.argmin()]) if len(self.costs) else np.inf

    @property
    def cost(self) -> float:
        """The minimum cost, or infinity if `vector` is constant."""
        return float(self.costs.min(initial=np.inf))

    @property
    def best_cut(self) -> Bisection:
        """The cut at `threshold`."""
        return Bisection(self.cost, self.vector > self.threshold)

    def curve(self, n_points: int = 500) -> tuple[FloatArray, FloatArray]:
        """Subsample the costs for a plot, keeping the minimum of each interval.

        Parameters
        ----------
        n_points : int, optional
            The maximum number of points.

        Returns
        -------
        thresholds, costs : (n,) ndarray
            The sampled points, which include the global minimum.
        """
        chunks = np.array_split(np.arange(len(self.costs)), min(n_points, len(self.costs) or 1))
        indices = [chunk[self.costs[chunk].argmin()] for chunk in chunks if len(chunk)]
        return self.thresholds[indices], self.costs[indices]


def sweep_thresholds(
    edges: EdgeList, vector: FloatArray, mass: FloatArray, compute_cost: CutCostFunction
) -> Sweep:
    """Evaluate every threshold on `vector`. The volume of a side is the sum of its `mass`.

    Examples
    --------
    >>> path = EdgeList(3, np.int32([0, 1]), np.int32([1, 2]), np.float32([4, 1]))
    >>> sweep_thresholds(path, np.arange(3.0), np.ones(3), compute_two_way_ncut).costs.tolist()
    [3.0, 0.75]
    """
    order = np.argsort(vector)
    sorted_values, sorted_mass = vector[order], mass[order]
    last = np.flatnonzero(sorted_values[1:] > sorted_values[:-1])  # no threshold separates ties
    volume_below = np.cumsum(sorted_mass, dtype=float)[last]
    volume_above = np.cumsum(sorted_mass[::-1], dtype=float)[::-1][last + 1]
    costs = compute_cost(_compute_prefix_cuts(edges, order)[last], volume_below, volume_above)
    return Sweep(sorted_values[last], costs, vector)


def compute_cut_value(edges: EdgeList, labels: LabelArray, mass: FloatArray) -> float:
    """Compute the mean of cut / volume over the regions (Tolliver et al. 2005, Equation 1)."""
    cuts, volumes = compute_cuts_and_volumes(edges, labels, mass)
    return float(np.mean(cuts / volumes))


def compute_cuts_and_volumes(
    edges: EdgeList, labels: LabelArray, mass: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Compute the weight of the outgoing edges and the total mass of each label that occurs."""
    volumes = np.bincount(labels, mass).astype(float)
    _, tail, head, weight = edges.slice_edges(labels.take(edges.tail) != labels.take(edges.head))
    cuts = np.bincount(labels[np.c_[tail, head].ravel()], weight.repeat(2), len(volumes))
    return cuts[volumes > 0].astype(float), volumes[volumes > 0]


@compile_kernel
def _compute_prefix_cuts(edges: EdgeList, order: IndexArray) -> FloatArray:
    """Compute, for each i, the weight of the edges that leave the nodes ``order[: i + 1]``."""
    rank = np.empty(edges.n_nodes, np.uint32)
    for index in range(edges.n_nodes):
        rank[order[index]] = index
    change = np.zeros(edges.n_nodes)
    for edge in range(len(edges.weight)):
        i, j = np.uint32(edges.tail[edge]), np.uint32(edges.head[edge])
        signed_weight = edges.weight[edge] if rank[i] < rank[j] else -edges.weight[edge]
        change[i] += signed_weight
        change[j] -= signed_weight
    return np.maximum(np.cumsum(change[order]), 0.0)
