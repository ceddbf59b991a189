"""Dirichlet boundary conditions, shared by the random walker and harmonic interpolation."""

import warnings

import numpy as np

from ..core.array_types import BoolArray, FloatArray
from ..graphs.graph import Graph


def build_ground(is_fixed: BoolArray, conductance: float | FloatArray) -> FloatArray:
    """Build the solver's `ground`: infinite at the fixed nodes and `conductance` elsewhere."""
    return np.where(is_fixed, np.inf, np.asarray(conductance, np.float32))


def find_reachable_nodes(graph: Graph, is_fixed: BoolArray) -> tuple[BoolArray, int]:
    """Return the nodes connected to a fixed node, and the number of components that have none."""
    n_components, component = graph.laplacian.label_components()
    has_fixed_node = np.zeros(n_components, bool)
    has_fixed_node[component[is_fixed]] = True
    if has_fixed_node.all():
        return np.ones(graph.n_nodes, bool), 0
    return has_fixed_node[component], n_components - int(has_fixed_node.sum())


def check_reachability(graph: Graph, is_fixed: BoolArray, source: str, fill: str) -> BoolArray:
    """Return the nodes connected to a fixed node, and warn if there are others.

    In the warning, `source` names a fixed node and `fill` is the value of the unreachable ones.
    """
    is_reachable, n_components = find_reachable_nodes(graph, is_fixed)
    if n_components:
        warnings.warn(
            f"{np.count_nonzero(graph.render(~is_reachable))} pixels, in {n_components} separate "
            f"region(s), are cut off from every {source} and are left as {fill}. "
            f"Add a {source} in each region to fill it.",
            stacklevel=2,
        )
    return is_reachable
