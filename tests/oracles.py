"""Test graphs for the solver, and reference solutions that are computed without it."""

import itertools

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree


def make_adjacency(n, i, j, weights):
    """Return the symmetric matrix of `n` nodes with edges between `i` and `j`."""
    upper = sp.csr_array((weights, (i, j)), shape=(n, n))
    return sp.csr_array(upper + upper.T)


def find_grid_pairs(shape, radius=1):
    """Return all pairs of pixels that are at most `radius` apart, as (2, pairs)."""
    points = np.array(list(itertools.product(*map(range, shape))))
    return KDTree(points).query_pairs(radius, output_type="ndarray").T


def make_grid(shape, radius=1, decades=0, seed=0):
    """Return a lattice with log-uniform weights that span `decades` orders of magnitude."""
    i, j = find_grid_pairs(shape, radius)
    weights = 10 ** -np.random.default_rng(seed).uniform(0, decades, len(i))
    return make_adjacency(np.prod(shape), i, j, weights)


def make_patches(shape, count, boundary_weight, seed=0):
    """Return a lattice of `count` uniform Voronoi cells, with `boundary_weight` between them."""
    points = np.indices(shape).reshape(len(shape), -1).T
    centers = np.random.default_rng(seed).random((count, len(shape))) * shape
    cell = KDTree(centers).query(points)[1]
    i, j = find_grid_pairs(shape)
    return make_adjacency(len(points), i, j, np.where(cell[i] == cell[j], 1, boundary_weight))


def make_ring(n):
    return make_adjacency(n, np.arange(n), (np.arange(n) + 1) % n, np.ones(n))


def make_star(n, hub=0):
    leaves = np.delete(np.arange(n), hub)
    return make_adjacency(n, np.full(n - 1, hub), leaves, np.linspace(1e-6, 1, n - 1))


def make_expander(n, degree, seed=0):
    """Return a ring with random chords, in which merging nodes hardly reduces the edge count."""
    rng = np.random.default_rng(seed)
    i = np.repeat(np.arange(n), degree)
    j = (i + rng.integers(1, n, len(i))) % n
    return make_adjacency(n, i, j, rng.uniform(0.1, 1, len(i))) + make_ring(n)


def shuffle_nodes(weights, seed=0):
    order = np.random.default_rng(seed).permutation(weights.shape[0])
    return weights[order][:, order]


def build_laplacian(weights):
    return sp.csr_array(sp.diags_array(weights.sum(axis=1)) - weights)


def solve_direct(weights, is_fixed, values, conductance=0, rhs=0):
    """Solve (L + conductance)·x = rhs at the free nodes by sparse LU. `values` is (n, k)."""
    ground = sp.diags_array(conductance * np.ones(len(is_fixed)))
    matrix = (build_laplacian(weights) + ground).tocsr()
    x = np.where(is_fixed[:, None], values, 0.0)
    reduced_rhs = (rhs - matrix @ x)[~is_fixed]
    x[~is_fixed] = splu(matrix[~is_fixed][:, ~is_fixed].tocsc()).solve(reduced_rhs)
    return x


def solve_star_mesh(weights, is_fixed, values):
    """Compute the harmonic extension of `values` by star-mesh transforms, which never subtract."""
    dense = weights.toarray()
    x = np.where(is_fixed[:, None], values, 0.0)
    eliminated = []
    for node in np.flatnonzero(~is_fixed):
        dense[node, node] = 0
        neighbors = np.flatnonzero(dense[node])
        fractions = dense[node, neighbors] / dense[node, neighbors].sum()
        dense[np.ix_(neighbors, neighbors)] += np.outer(dense[node, neighbors], fractions)
        dense[neighbors, node] = 0
        eliminated.append((node, neighbors, fractions))
    for node, neighbors, fractions in reversed(eliminated):
        x[node] = fractions @ x[neighbors]
    return x
