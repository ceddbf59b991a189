import numpy as np
import pytest
import scipy.sparse as sp

import napari_laplacian as nl

PATH = np.array([[0, 2, 0], [2, 0, 1], [0, 1, 0]])


@pytest.mark.parametrize(
    "matrix_type", [np.array, sp.csr_matrix, sp.csc_array, sp.coo_array, sp.lil_array, sp.dia_array]
)
def test_graph_accepts_any_matrix_format(matrix_type):
    graph = nl.Graph(matrix_type(PATH))
    assert isinstance(graph.adjacency, sp.csr_array)
    assert np.array_equal(graph.adjacency.toarray(), PATH)
    assert graph.shape == (3,)


def test_graph_reads_noncanonical_matrix_without_modifying_it():
    data, columns = np.array([0, 1, 1, 5, 1, 2, 1.0]), np.array([2, 1, 1, 0, 2, 0, 1])
    matrix = sp.csr_array((data.copy(), columns.copy(), [0, 4, 6, 7]))
    assert np.array_equal(nl.Graph(matrix).adjacency.toarray(), PATH)
    assert np.array_equal(matrix.indices, columns)
    assert np.array_equal(matrix.data, data)


def test_graph_drops_weights_that_underflow():
    assert nl.Graph([[0, 1, 1e-90], [1, 0, 0], [1e-90, 0, 0]]).degree.tolist() == [1, 1, 0]


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.ones((2, 3)), "square"),
        (np.ones((0, 0)), "not empty"),
        (np.triu(PATH), "symmetric"),
        (np.tril(PATH), "symmetric"),
        (PATH + np.triu(PATH), "symmetric"),
        (np.roll(np.eye(3), 1, axis=0), "symmetric"),
        (-PATH, "negative"),
        (PATH * np.nan, "finite"),
        (PATH * 1e-40, "Divide"),
        (PATH * 1e40, "Divide"),
    ],
    ids=[
        "rectangular",
        "empty",
        "upper",
        "lower",
        "unequal",
        "cyclic",
        "negative",
        "nan",
        "tiny",
        "huge",
    ],
)
def test_graph_rejects_invalid_matrix(matrix, message):
    with pytest.raises(ValueError, match=message):
        nl.Graph(matrix)


def test_graph_rejects_complex_weights():
    with pytest.raises(TypeError, match="real numbers"):
        nl.Graph(PATH * 1j)
