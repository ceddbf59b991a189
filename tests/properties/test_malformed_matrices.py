"""`Graph` validates a sparse matrix's mutable arrays, since no compiled loop checks bounds."""

import numpy as np
import oracles
import pytest
import scipy.sparse as sp

import napari_laplacian as nl

ADJACENCY = oracles.make_grid((4, 3), decades=2)
HUGE_INDEX = 10**8
INDEX_ARRAYS = [
    *((layout, name) for layout in ("csr", "csc", "bsr") for name in ("indices", "indptr")),
    ("coo", "row"),
    ("coo", "col"),
]
ALL_ARRAYS = [
    *INDEX_ARRAYS,
    ("dia", "offsets"),
    *((layout, "data") for layout in ("csr", "csc", "bsr", "coo", "dia")),
]


def make_modified_matrix(layout, name, transform):
    matrix = ADJACENCY.tobsr((2, 2)) if layout == "bsr" else ADJACENCY.asformat(layout, copy=True)
    array = transform(getattr(matrix, name))
    if name in ("row", "col"):  # their setters would convert the array
        matrix.coords = (array, matrix.col) if name == "row" else (matrix.row, array)
    else:
        setattr(matrix, name, array)
    return matrix


def overwrite_entries(array, values, dtype=np.int32):
    """Return a copy of `array` with `values` from index 1 on."""
    return np.r_[array[:1], values, array[1 + len(values) :]].astype(dtype)


def assert_rejected(matrix):
    with pytest.raises(ValueError, match="adjacency is not a valid sparse matrix"):
        nl.Graph(matrix)


def assert_adjacency_intact(graph):
    np.testing.assert_allclose(graph.adjacency.toarray(), ADJACENCY.toarray(), rtol=1e-7)


@pytest.mark.parametrize(("layout", "name"), INDEX_ARRAYS)
def test_graph_rejects_out_of_range_indices(layout, name):
    for transform in (
        lambda array: overwrite_entries(array, [HUGE_INDEX]),
        lambda array: overwrite_entries(array, [-1]),
        lambda array: overwrite_entries(array, [2**32 + 1], np.int64),  # equals 1 in 32 bits
        lambda array: overwrite_entries(array, [2**31 - 1, -2]),  # their difference overflows
        lambda array: overwrite_entries(0 * array, [HUGE_INDEX]),
        lambda array: np.r_[array[:-1], -1],
        lambda array: array + 0.5,
    ):
        assert_rejected(make_modified_matrix(layout, name, transform))


@pytest.mark.parametrize(("layout", "name"), ALL_ARRAYS)
def test_graph_rejects_arrays_of_wrong_shape(layout, name):
    for transform in (
        lambda array: array[:-1],
        lambda array: np.r_[array, array[-1:]],
        lambda array: array[None],
    ):
        assert_rejected(make_modified_matrix(layout, name, transform))


LIL_CORRUPTIONS = {
    "huge_index": lambda matrix: matrix.rows[0].insert(0, matrix.rows[0].pop() + HUGE_INDEX),
    "negative_index": lambda matrix: matrix.rows[0].insert(0, -matrix.rows[0].pop()),
    "index_overflow": lambda matrix: matrix.rows[0].insert(0, matrix.rows[0].pop() + 2**40),
    "extra_data": lambda matrix: matrix.data[0].extend([1.0] * 1000),
    "missing_data": lambda matrix: matrix.data[0].pop(),
}


@pytest.mark.parametrize("corruption", LIL_CORRUPTIONS)
def test_graph_rejects_corrupt_lil_matrix(corruption):
    matrix = ADJACENCY.tolil()
    LIL_CORRUPTIONS[corruption](matrix)
    assert_rejected(matrix)


@pytest.mark.parametrize("key", [(0, HUGE_INDEX), (-1, 0), (0, 2**40)], ids=str)
def test_graph_rejects_out_of_range_dok_key(key):
    matrix = ADJACENCY.todok()
    matrix.setdefault(key, 1.0)  # SciPy does not check this key
    assert_rejected(matrix)


@pytest.mark.parametrize(("layout", "name"), ALL_ARRAYS)
def test_graph_accepts_swapped_byte_order(layout, name):
    matrix = make_modified_matrix(
        layout, name, lambda array: array.astype(array.dtype.newbyteorder())
    )
    assert_adjacency_intact(nl.Graph(matrix))


@pytest.mark.parametrize("matrix_class", [sp.csr_array, sp.coo_array])
def test_graph_ignores_stale_canonical_format_flag(matrix_class):
    matrix = matrix_class(ADJACENCY, copy=True)
    matrix.sum_duplicates()
    assert matrix.has_canonical_format
    for array in (matrix.data, matrix.indices if matrix.format == "csr" else matrix.col):
        array[:2] = array[1::-1]
    assert_adjacency_intact(nl.Graph(matrix))


def test_graph_shares_no_memory_with_matrices():
    source = ADJACENCY.copy()
    graph = nl.Graph(source)
    for matrix in (source, graph.adjacency):
        matrix.indices[:], matrix.data[:] = HUGE_INDEX, np.nan
    assert_adjacency_intact(graph)


@pytest.mark.parametrize("weight", [np.nan, np.inf, -1.0, -1e-300])
@pytest.mark.parametrize(
    "entries", [[(0, 1)], [(1, 0)], [(0, 2)], [(2, 0)], [(0, 1), (1, 0)]], ids=str
)
def test_graph_rejects_invalid_weight_in_either_triangle(weight, entries):
    dense = ADJACENCY.toarray()
    dense[*np.transpose(entries)] = weight
    with pytest.raises(ValueError, match="finite weights that are not negative"):
        nl.Graph(dense)


@pytest.mark.parametrize("diagonal", [np.inf, np.nan, -1.0, 1e300])
def test_graph_ignores_diagonal(diagonal):
    dense = ADJACENCY.toarray()
    np.fill_diagonal(dense, diagonal)
    assert_adjacency_intact(nl.Graph(dense))


def test_graph_rejects_underflowing_weights_despite_large_diagonal():
    with pytest.raises(ValueError, match="Divide"):
        nl.Graph(1e-40 * ADJACENCY + sp.eye_array(12))
