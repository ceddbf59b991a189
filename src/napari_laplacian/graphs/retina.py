"""Space-variant sampling: a graph whose node density decreases with distance from the fovea."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from ..core.array_types import Float64Array, IndexArray, Int32Array
from ..core.slices import Shape, make_slices
from .point_cloud import build_delaunay_edges
from .region_adjacency import RegionGraph, compute_region_means, label_voronoi_cells, render_regions

RetinaModel = Literal["log(z + a)", "fovea", "two foveae", "visual streak", "area centralis"]


class Retina(RegionGraph):
    """Nodes at pixels of a field of view, with Voronoi cells and Delaunay edges of weight 1.

    `retina` creates instances. `center` is the pixel of the field that is aligned with an image's
    `fixation`. Without a fixation, the field and the image are aligned at their midpoints.
    """

    def __init__(self, pixels: IndexArray, shape: Shape, center: IndexArray) -> None:
        points, node_map = pixels.astype(float), label_voronoi_cells(pixels, shape)
        super().__init__(build_delaunay_edges(points), points, node_map, None)
        self.center = center

    def look(self, image: ArrayLike, fixation: ArrayLike | None = None) -> Float64Array:
        """Sample `image` by averaging it over each node's Voronoi cell.

        Parameters
        ----------
        image : (rows, columns, ...) array_like
            The image. Its shape may differ from that of the field of view.
        fixation : (2,) array_like, optional
            The (row, column) in `image` that `center` is aligned with.

        Returns
        -------
        values : (n_nodes, ...) ndarray of float64
            The mean of each cell, or NaN if the cell is outside the image.

        Raises
        ------
        ValueError
            If `image` has fewer than two axes, or `fixation` is outside it.

        Examples
        --------
        >>> import napari_laplacian as nl
        >>> nl.retina((32, 32), 50).look(np.ones((32, 32, 3))).shape
        (50, 3)
        """
        array = np.asarray(image)
        node_map = self._align_node_map(array.shape[:2], fixation)
        return compute_region_means(node_map, self.n_nodes, array)

    def draw(
        self, values: ArrayLike, shape: Shape, fixation: ArrayLike | None = None
    ) -> np.ndarray:
        """Render node values as an image of Voronoi cells.

        Parameters
        ----------
        values : (n_nodes, ...) array_like
            The value or label of each node.
        shape : (int, int)
            The shape of the image.
        fixation : (2,) array_like, optional
            The (row, column) in the image that `center` is aligned with.

        Returns
        -------
        image : (*shape, ...) ndarray
            The value of each pixel's node, and 0 outside the field of view.

        Raises
        ------
        ValueError
            If `values` does not have one row per node, `shape` is not 2-D, or `fixation` is
            outside the image.

        Examples
        --------
        >>> import napari_laplacian as nl
        >>> int(nl.retina((32, 32), 50).draw(np.ones(50), (64, 64)).sum())
        1024
        """
        if np.shape(values)[:1] != (self.n_nodes,):
            raise ValueError(f"values must have {self.n_nodes} rows, not shape {np.shape(values)}.")
        return render_regions(self._align_node_map(shape, fixation), np.asarray(values), 0)

    def cells(self, shape: Shape, fixation: ArrayLike | None = None) -> Int32Array:
        """Label the Voronoi cells, in the form that `region_graph` takes.

        Parameters
        ----------
        shape : (int, int)
            The shape of the image.
        fixation : (2,) array_like, optional
            The (row, column) in the image that `center` is aligned with.

        Returns
        -------
        labels : ndarray of int32, with shape `shape`
            Each pixel's node index plus 1, and 0 outside the field of view.

        Raises
        ------
        ValueError
            If `shape` is not 2-D, or `fixation` is outside the image.

        Examples
        --------
        >>> import napari_laplacian as nl
        >>> int(nl.retina((32, 32), 50).cells((32, 32)).max())
        50
        """
        return self._align_node_map(shape, fixation) + np.int32(1)

    def _align_node_map(self, shape: Shape, fixation: ArrayLike | None) -> Int32Array:
        """Return each pixel's node, or −1, in an image of `shape`."""
        if len(shape) != 2:
            raise ValueError(f"A retina requires a 2-D image, not shape {shape}.")
        offset = np.array(shape) // 2 - np.array(self.shape) // 2
        if fixation is not None:
            point = np.asarray(fixation, float)
            if point.shape != (2,) or not ((point >= -0.5) & (point + 0.5 < shape)).all():
                raise ValueError(
                    f"fixation must be a (row, column) inside the image, of shape {shape}, "
                    f"not {point.tolist()}."
                )
            offset = np.floor(point + 0.5).astype(np.intp) - self.center
        start, stop = np.maximum(offset, 0), np.minimum(offset + self.shape, shape)
        result = np.full(shape, -1, np.int32)
        result[make_slices(start, stop)] = self.node_map[make_slices(start - offset, stop - offset)]
        return result


def sample_log_polar_nodes(shape: Shape, count: int, a: float) -> IndexArray:
    """Return `count` pixels on a square grid in w = log(z + a) per hemifield (Schwartz 1980)."""
    center, max_log_radius = np.array(shape) // 2, np.log1p(np.linalg.norm(shape) / 2 / a)

    def sample_grid(step: float) -> IndexArray:
        angles = np.arange(step / 2, np.pi / 2, step)
        w = np.arange(step / 2, max_log_radius + step, step)[:, None] + 1j * np.r_[-angles, angles]
        z = a * (np.exp(w) - 1)
        z = np.r_[z[z.real > 0], -z[z.real > 0]]
        pixels = np.rint(np.c_[z.imag, z.real]).astype(np.intp) + center
        flat = np.ravel_multi_index(pixels[((pixels >= 0) & (pixels < shape)).all(axis=1)].T, shape)
        return np.transpose(np.unravel_index(np.unique(flat), shape))

    step = float(np.sqrt(2 * np.pi * max_log_radius / count))
    while len(nodes := sample_grid(step)) < count:
        step *= min((max(len(nodes), 1) / count) ** 0.5, 0.995)
    by_radius = np.argsort(np.linalg.norm(nodes - center, axis=1), kind="stable")
    return nodes[np.sort(by_radius[:count])]


def compute_model_density(model: RetinaModel, shape: Shape, a: float) -> Float64Array:
    """Return the relative node density per pixel. The models are idealized, not measured."""
    y, x = np.arange(shape[0])[:, None] - shape[0] // 2, np.arange(shape[1]) - shape[1] // 2

    def compute_peak(horizontal: np.ndarray) -> Float64Array:
        return np.asarray((1 + np.hypot(y, horizontal) / a) ** -2.0)

    match model:
        case "two foveae":
            return compute_peak(x) + compute_peak(x - shape[1] // 4) / 2
        case "visual streak":
            return compute_peak(x / 8)
        case "area centralis":
            return np.asarray(np.exp(-(y**2 + x**2) / (2 * (4 * a) ** 2)) + 0.05)
    return compute_peak(x)


def apply_lloyd_relaxation(nodes: IndexArray, samples: IndexArray, shape: Shape) -> IndexArray:
    """Move `nodes` toward the centroids of their nearest `samples`, which makes the cells round."""
    nodes = nodes.copy()
    for _ in range(5):
        nearest = np.asarray(KDTree(nodes).query(samples)[1], np.int32)
        centroids = compute_region_means(nearest, len(nodes), samples)
        targets = np.rint(np.where(np.isnan(centroids), nodes, centroids)).astype(np.intp)
        # A node moves only to a pixel that no other node occupies or moves to.
        flat = np.ravel_multi_index(np.concatenate([nodes, targets]).T, shape)
        first = np.unique(flat, return_index=True)[1]
        movable = first[first >= len(nodes)] - len(nodes)
        nodes[movable] = targets[movable]
    return nodes
