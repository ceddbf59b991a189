"""The base class of every graph that the methods operate on."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from ..core.array_types import BoolArray, Float64Array
from ..solver.operators.adjacency import extract_edges, validate_adjacency
from ..solver.operators.edge_list import EdgeList, compute_degrees
from ..solver.operators.laplacian import Laplacian


class Graph:
    """A weighted, undirected graph, with a map between its nodes and an array of `shape`.

    Parameters
    ----------
    adjacency : (n_nodes, n_nodes) array_like or sparse array
        A symmetric matrix of non-negative weights. The weights are stored unscaled, in float32.
        The diagonal and weights below 1e-35 are ignored.

    Raises
    ------
    TypeError
        If `adjacency` does not hold real numbers.
    ValueError
        If `adjacency` is empty, malformed, not square or not symmetric; if a weight is negative
        or not finite; or if the maximum weight is outside the range from 1e-20 to 1e30.

    See Also
    --------
    image_graph, point_graph, region_graph, retina : Build a graph from an image or from points.

    Examples
    --------
    >>> graph = Graph([[0, 2, 0], [2, 0, 1], [0, 1, 0]])
    >>> graph.degree.tolist()
    [2.0, 3.0, 1.0]
    >>> graph.laplacian_matrix.toarray()[1].tolist()
    [-2.0, 3.0, -1.0]
    """

    def __init__(self, adjacency: Any) -> None:
        self._edges = extract_edges(validate_adjacency(adjacency))

    @staticmethod
    def from_edges(edges: EdgeList) -> Graph:
        """Wrap `edges` without validation."""
        graph = Graph.__new__(Graph)
        graph._edges = edges
        return graph

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.n_nodes} nodes, shape {self.shape}>"

    @property
    def edges(self) -> EdgeList:
        """The `tail`, `head` and `weight` of each undirected edge, with tail < head."""
        return self._edges

    @property
    def n_nodes(self) -> int:
        """The number of nodes."""
        return self.edges.n_nodes

    @property
    def n_edges(self) -> int:
        """The number of undirected edges."""
        return len(self.edges.weight)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of seeds and results: that of the image, or (n_nodes,)."""
        return (self.n_nodes,)

    @property
    def coordinates(self) -> Float64Array:
        """The node positions, (n_nodes, ndim). Without geometry, the position is the node index."""
        return np.arange(self.n_nodes, dtype=float)[:, None]

    @property
    def adjacency(self) -> sp.csr_array:
        """The weight matrix W, (n_nodes, n_nodes), which is rebuilt on each access."""
        return self.edges.to_matrix()

    @property
    def incidence(self) -> sp.csr_array:
        """The incidence matrix A, (n_edges, n_nodes): 1 at each edge's tail and −1 at its head."""
        _, tail, head, _ = self.edges
        entries = np.tile([1.0, -1.0], len(tail)), np.c_[tail, head].ravel()
        return sp.csr_array((*entries, 2 * np.arange(len(tail) + 1)), (len(tail), self.n_nodes))

    @property
    def laplacian_matrix(self) -> sp.csr_array:
        """The Laplacian L = D − W = AᵀCA, where C is the diagonal matrix of the edge weights."""
        return sp.csr_array(sp.diags_array(self.degree) - self.adjacency)

    @property
    def degree(self) -> Float64Array:
        """The sum of the edge weights at each node, (n_nodes,)."""
        return compute_degrees(self.edges)

    @cached_property
    def laplacian(self) -> Laplacian:
        """The solver's operator, cached for later solves on this graph."""
        return Laplacian.from_edges(self.edges)

    def sample(self, array: ArrayLike) -> np.ndarray:
        """Map an array of the graph's `shape` to the nodes.

        Parameters
        ----------
        array : (*shape, ...) array_like
            The values to map. Trailing axes, such as channels, are preserved.

        Returns
        -------
        values : (n_nodes, ...) ndarray
            The value of each node. A node that covers several pixels receives their mean.

        Raises
        ------
        ValueError
            If the graph has pixels, and the leading axes of `array` do not match `shape`.

        Examples
        --------
        >>> import napari_laplacian as nl
        >>> graph = nl.image_graph(np.zeros((2, 2)), mask=[[True, False], [True, True]])
        >>> graph.sample([[1, 2], [3, 4]]).tolist()
        [1, 3, 4]
        """
        return np.asarray(array)

    def render(self, values: ArrayLike, fill: float = 0) -> np.ndarray:
        """Map node values to an array of the graph's `shape`. This reverses `sample`.

        Parameters
        ----------
        values : (n_nodes, ...) array_like
            The value of each node.
        fill : float, optional
            The value of pixels that belong to no node.

        Returns
        -------
        array : (*shape, ...) ndarray
            Each node's value at its pixels, in the dtype of `values`.

        Examples
        --------
        >>> import napari_laplacian as nl
        >>> graph = nl.image_graph(np.zeros((2, 2)), mask=[[True, False], [True, True]])
        >>> graph.render([1, 3, 4], fill=-1).tolist()
        [[1, -1], [3, 4]]
        """
        return np.asarray(values)

    def sample_labels(self, labels: np.ndarray) -> np.ndarray:
        """Map label ids to the nodes like `sample`, but without averaging them."""
        return self.sample(labels)

    def sample_known(self, values: np.ndarray, known: BoolArray) -> np.ndarray:
        """Map `values` to the nodes like `sample`, but average over the `known` pixels only."""
        return self.sample(values)

    def tie_auxiliary_nodes(self, groups: np.ndarray | None) -> np.ndarray | None:
        """Extend `groups`, an id or 0 per node, to group each non-pixel node with a pixel.

        A cut that does not split these groups produces no region that `render` would omit.
        """
        return groups
