"""The graph of one block's band, and the union of such graphs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core import slices
from ..core.array_types import IndexArray
from ..graphs.lattice import Lattice
from ..graphs.pixels import make_axis_slices
from ..graphs.weights.edge_weights import build_weighted_lattice
from ..solver.operators.edge_list import EdgeList, contract_graph
from .band import RefinementPass, dilate_mask, find_thin_structures
from .level import HALO_WIDTH
from .level_labels import LabelEstimate
from .shared_prior import PriorInputs

FIXED, UNRELIABLE, FREE = np.arange(3, dtype=np.uint8)
"""Node roles. An unreliable node is an outlier outside the block, whose label may be wrong."""


class BandGraph(NamedTuple):
    pixel: IndexArray  # each node's flat index in its level
    role: NDArray[np.uint8]
    estimate: LabelEstimate
    edges: EdgeList
    prior_inputs: PriorInputs | None


def build_band_graph(state: RefinementPass, window: slices.Window) -> BandGraph | None:
    """Build the graph of the free pixels in `window` and their neighbors, if there are any."""
    level = state.labels.level
    padded = slices.pad_slices(window, HALO_WIDTH + 1, level.shape)
    pixels, (estimate, is_seed, band) = level.read_pixels(padded), state.find_band(padded)
    features, thin = state.model.compute_features(pixels), np.zeros_like(band)
    if state.outlier_model is not None:
        thin = find_thin_structures(band, estimate.labels, features, state.outlier_model)
    is_valid: Any = True if pixels.mask is None else pixels.mask
    free, inner = np.zeros_like(band), slices.make_relative(window, padded)
    free[inner] = ((band | dilate_mask(thin, 1)) & ~is_seed & is_valid)[inner]
    if not free.any():
        return None

    box = slices.pad_slices(slices.find_bounding_box(free), 2, free.shape)
    nodes = dilate_mask(free[box], 1) & ((free | (estimate.labels != 0)) & is_valid)[box]
    free, features, level_box = free[box], features[:, *box], slices.make_absolute(box, padded)
    pixels = replace(pixels, channels=features, mask=None if is_valid is True else is_valid[box])
    lattice = build_weighted_lattice(features, state.model.affinity, pixels)
    min_affinity = lattice.compute_min_affinity()

    # Keep only the edges that have a free end.
    for weights, (first, second) in zip(lattice.weights, make_axis_slices(free.ndim), strict=True):
        weights[first] *= (free[first] | free[second]) & nodes[first] & nodes[second]
    graph = Lattice(lattice.weights, lattice.features, lattice.spacing, nodes)
    return BandGraph(
        slices.compute_flat_indices(level_box, level.shape)[nodes],
        np.where(free[nodes], FREE, (thin[box] & ~is_seed[box])[nodes] * UNRELIABLE),
        estimate.select_pixels(box).select_pixels(nodes),
        graph.edges,
        state.prior.compute_inputs(level, level_box, graph, min_affinity) if state.prior else None,
    )


def merge_band_graphs(graphs: Sequence[BandGraph]) -> BandGraph:
    """Merge the nodes at each pixel, in raster order. A pixel is free if any graph has it free."""
    pixel = np.concatenate([graph.pixel for graph in graphs])
    role = np.concatenate([graph.role for graph in graphs])
    order = np.argsort(pixel, kind="stable")
    is_first = np.diff(pixel[order], prepend=-1) != 0
    merged_node, representative = np.empty(len(pixel), np.int32), order[is_first]
    merged_node[order] = np.cumsum(is_first, dtype=np.int32) - 1
    del order
    representative[merged_node[role == FREE]] = np.flatnonzero(role == FREE)

    # An edge between the free nodes of two graphs occurs in both, so each copy is halved. An edge
    # to an unreliable node becomes a self-loop, which the contraction drops.
    merged_role = role[representative][merged_node]
    is_duplicate = (merged_role == FREE) & (role != FREE)
    scale = np.where(is_duplicate, np.float32(0.5), merged_role != UNRELIABLE)
    edge_arrays, offset = [], 0
    for graph in graphs:
        tail, head = graph.edges.tail + offset, graph.edges.head + offset
        weight = graph.edges.weight * scale[tail] * scale[head]
        edge_arrays.append((tail, np.where(weight > 0, head, tail), weight))
        offset += len(graph.pixel)
    edges = EdgeList(len(pixel), *map(np.concatenate, zip(*edge_arrays, strict=True)))
    del edge_arrays

    def merge_fields(records: Iterable[Any]) -> Iterator[np.ndarray]:
        return (np.concatenate(arrays)[representative] for arrays in zip(*records, strict=True))

    return BandGraph(
        pixel[representative],
        role[representative],
        LabelEstimate(*merge_fields(graph.estimate for graph in graphs)),
        contract_graph(edges, merged_node, len(representative)),
        graphs[0].prior_inputs and PriorInputs(*merge_fields(g.prior_inputs for g in graphs)),
    )
