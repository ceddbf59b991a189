"""Construction of the multigrid levels for L + diag(ground)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...core.array_types import FloatArray, Int32Array
from ...jit.thread_pool import run_parallel
from ..operators.edge_list import EdgeList, canonicalize_edges, compute_degrees
from ..operators.laplacian import Laplacian, Partition, compute_node_spans
from ..operators.stencil import Stencil
from .aggregation import aggregate_nodes
from .coarse_solver import factorize_laplacian
from .relaxation.multicolor import MulticolorRows, build_multicolor_rows

MAX_COARSE_NODES = 300


class LevelPartition(NamedTuple):
    """The nodes that one thread smooths. `aggregate` maps them to indices within `coarse_span`."""

    edges: Stencil | MulticolorRows
    span: slice
    coarse_span: slice
    aggregate: Int32Array


@dataclass(frozen=True)
class MultigridLevel:
    """The matrix of one level, and its map to the next level."""

    partitions: list[LevelPartition]
    n_edges: int
    diagonal_shift: FloatArray
    """The ground conductances, with zero at the fixed nodes."""
    inverse_diagonal: FloatArray
    """The inverse of the smoother's diagonal, with zero at the fixed nodes."""
    crossing_edges: EdgeList
    coarse_crossing_edges: EdgeList
    """`crossing_edges` in the same order, with the endpoints mapped to the next level."""

    @property
    def aggregate(self) -> Int32Array:
        """The index of each node on the next level."""
        return _concatenate_aggregates(self.partitions)


class MultigridHierarchy:
    """Successively coarser versions of L + diag(ground), of which the last is factorized.

    `ground` is each node's conductance to ground, and its dtype is the working precision.
    Infinity fixes a node at its initial value. Without any ground, the hierarchy approximates
    the pseudoinverse.
    """

    def __init__(self, laplacian: Laplacian, ground: FloatArray) -> None:
        self.dtype = ground.dtype
        self.levels: list[MultigridLevel] = []
        while not self.levels or laplacian.n_nodes > MAX_COARSE_NODES:
            level, laplacian, ground = coarsen_level(laplacian, ground)
            self.levels.append(level)
        self.coarse_factors = factorize_laplacian(laplacian.to_edge_list(), ground)


def coarsen_level(
    fine: Laplacian, ground: FloatArray
) -> tuple[MultigridLevel, Laplacian, FloatArray]:
    """Return the level for `fine` + diag(ground), and the next level's Laplacian and ground."""
    _, tail, head, weight = crossing = fine.crossing_edges
    external, inverse = np.zeros_like(ground), np.zeros_like(ground)
    np.add.at(external, np.r_[tail, head], np.tile(weight, 2).astype(ground.dtype))

    def coarsen_partition(edges: Partition, span: slice) -> tuple[Any, ...]:
        diagonal = edges.compute_degrees() if isinstance(edges, Stencil) else compute_degrees(edges)
        diagonal += ground[span]
        diagonal += 2 * external[span]
        np.divide(1, diagonal, out=inverse[span], where=diagonal > 0)
        del diagonal
        coarsened = aggregate_nodes(edges, ground[span], external[span])
        return edges if isinstance(edges, Stencil) else build_multicolor_rows(edges), *coarsened

    results = run_parallel(coarsen_partition, list(zip(fine.partitions, fine.spans, strict=True)))
    matrices, aggregates, coarse_partitions, coarse_grounds = zip(*results, strict=True)
    spans = compute_node_spans(coarse_partitions)
    partitions = list(map(LevelPartition, matrices, fine.spans, spans, aggregates, strict=True))

    aggregate = _concatenate_aggregates(partitions)
    coarse_crossing = EdgeList(spans[-1].stop, aggregate[tail], aggregate[head], weight)
    coarse = Laplacian(coarse_partitions, canonicalize_edges(coarse_crossing))
    # Nodes whose strong edges cross between partitions stay unmatched until repartitioning.
    is_stalled = coarse.n_nodes > 0.6 * fine.n_nodes
    if len(partitions) > 1 and (is_stalled or not coarse.is_partition_efficient()):
        coarse = Laplacian.partition_graph(coarse.to_edge_list(), len(partitions) // 2)
    shift = np.where(ground < np.inf, ground, 0)
    level = MultigridLevel(partitions, fine.n_edges, shift, inverse, crossing, coarse_crossing)
    return level, coarse, np.concatenate(coarse_grounds)


def _concatenate_aggregates(partitions: list[LevelPartition]) -> Int32Array:
    return np.concatenate([aggregate + coarse.start for _, _, coarse, aggregate in partitions])
