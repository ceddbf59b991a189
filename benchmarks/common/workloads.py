"""A call of each public function on an image of any size, and the equivalent calls of its peers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve
from skimage import color, data, graph, segmentation
from sklearn.cluster import spectral_clustering
from sklearn.feature_extraction import img_to_graph
from sklearn.manifold import spectral_embedding
from sklearn.neighbors import kneighbors_graph

import napari_laplacian as nl

from .datasets import crop_center, load_nuclei, load_scan, pad_center
from .peers import interpolate_signed_distance, solve_by_jacobi_cg, split_by_watershed

MOSAIC_SAMPLE_NAMES = (
    "astronaut brick cell chelsea clock coffee coins grass gravel hubble_deep_field "
    "immunohistochemistry moon rocket"
)
TILE_SIDE = 256


@dataclass(frozen=True)
class Workload:
    """Our call, and by name the calls of the peers. Preparing their inputs is not timed."""

    call: Callable
    peers: dict = field(default_factory=dict)


@dataclass(frozen=True)
class DeferredCall:
    """A peer's call whose input is expensive, and so is prepared only if the peer runs."""

    prepare: Callable[[], Callable]


@cache
def build_mosaic():
    """Build a 4096² image of random rotated tiles from 13 images that tuned no default."""
    rng = np.random.default_rng(0)
    images = [getattr(data, name)() for name in MOSAIC_SAMPLE_NAMES.split()]
    images = [
        np.uint8(255 * color.rgb2gray(image)) if image.ndim == 3 else image for image in images
    ]

    def sample_tile():
        image = images[rng.integers(len(images))]
        y, x = rng.integers(np.subtract(image.shape, TILE_SIDE))
        return np.rot90(image[y : y + TILE_SIDE, x : x + TILE_SIDE], rng.integers(4))

    return np.block([[sample_tile() for _ in range(16)] for _ in range(16)])


@cache
def load_micro_ct_cube(data_directory):
    return pad_center(load_scan(data_directory, "micro-ct"), 256, "reflect")


class WorkloadFactory:
    """Prepares workloads on the mosaic (2-D) or the micro-CT (3-D), cropped to `shape`."""

    def __init__(self, data_directory, shape):
        self.data_directory, self.shape, self.ndim = data_directory, shape, len(shape)
        source = build_mosaic() if self.ndim == 2 else load_micro_ct_cube(data_directory)
        self.image = crop_center(source, shape)

    def prepare_image_graph(self):
        peers = {"img_to_graph": partial(img_to_graph, self.image)}
        return Workload(partial(nl.image_graph, self.image), peers)

    def prepare_graph(self):
        return Workload(partial(nl.Graph, self._build_adjacency()))

    def prepare_dirichlet(self, count):
        seeds = self._draw_seeds(count)
        modes = ["cg_mg", "cg_j", "bf"] if self.ndim == 2 else ["cg_mg", "cg_j"]
        random_walker = partial(segmentation.random_walker, self.image, seeds)
        peers = {f"random_walker, {mode}": partial(random_walker, mode=mode) for mode in modes}
        return Workload(partial(nl.dirichlet, self.image, seeds), peers)

    def prepare_volume(self, count):
        """Take the hierarchical route from `SeedPoints`, and read all the labels."""
        seeds = self._draw_seeds(count)
        points = nl.SeedPoints(np.argwhere(seeds), seeds[seeds > 0])
        return Workload(lambda: np.asarray(nl.dirichlet(nl.Volume(self.image), points).labels))

    def prepare_interpolate(self):
        known = nl.draw_samples(self.shape, 0.01)
        peers = self._prepare_linear_solvers(known.ravel(), self.image.ravel())
        return Workload(partial(nl.interpolate, self.image, self.image, known), peers)

    def prepare_draw_graph(self):
        lattice, is_border = nl.image_graph(self.image), np.ones(self.shape, bool)
        is_border[(slice(1, -1),) * self.ndim] = False
        peers = self._prepare_linear_solvers(is_border.ravel(), lattice.coordinates)
        return Workload(partial(nl.draw_graph, lattice, is_border.ravel()), peers)

    def prepare_fill_slices(self, count):
        """Label every fifth slice."""
        slice_indices = np.arange(0, self.shape[0], 5)
        labels = np.zeros(self.shape, np.uint8)
        labels[slice_indices] = self._draw_regions(count)[slice_indices] - 1
        peers = {"signed distance": partial(interpolate_signed_distance, labels, slice_indices)}
        return Workload(partial(nl.fill_slices, self.image, labels, slice_indices), peers)

    def prepare_isoperimetric(self, count):
        call = partial(nl.isoperimetric, self.image, count)
        return Workload(call, self._prepare_spectral_clustering(count))

    def prepare_ncut(self, count):
        call = partial(nl.ncut, self.image, count)
        return Workload(call, self._prepare_spectral_clustering(count))

    def prepare_corrected_ncut(self):
        return Workload(partial(nl.corrected_ncut, self.image))

    def prepare_spectrum(self, count):
        """Omit the peer's amg solver, whose eigenvalues are inaccurate."""
        peer = self._defer_on_adjacency(spectral_embedding, n_components=count)
        return Workload(partial(nl.spectrum, self.image, count), {"spectral_embedding": peer})

    def prepare_split_objects(self):
        """Tile the nuclei, since no other sample has touching objects."""
        image, truth = load_nuclei(self.data_directory, f"nuclei-{self.ndim}d")
        if self.ndim == 3:  # so that a small volume holds more than one nucleus
            image, truth = image[::2, ::2, ::2], truth[::2, ::2, ::2]
        repeats = np.ceil(np.divide(self.shape, image.shape)).astype(int)
        image, mask = (
            crop_center(np.tile(np.pad(array, 1), repeats), self.shape)
            for array in (image, truth > 0)
        )
        peers = {"watershed": partial(split_by_watershed, mask)}
        return Workload(partial(nl.split_objects, mask, image), peers)

    def prepare_cl_shape(self):
        max_radius = self.shape[0] / 4
        if self.ndim == 2:
            model = nl.ShapeModel.ellipse(min(40, max_radius))
        else:
            model = nl.ShapeModel.ellipsoid(min(12, max_radius))
        return Workload(partial(nl.cl_shape, self.image, model))

    def prepare_train(self):
        """Train on the four largest of eight regions."""
        regions = self._draw_regions(8)
        masks = [regions == label for label in np.argsort(-np.bincount(regions.ravel()))[:4]]
        return Workload(partial(nl.ShapeModel.train, masks, [self.image] * len(masks)))

    def prepare_graph_filter(self):
        return Workload(partial(nl.graph_filter, self.image))

    def prepare_region_graph(self, count):
        regions = self._draw_regions(count)
        peer = partial(graph.rag_boundary, regions, self.image.astype(float), connectivity=1)
        return Workload(partial(nl.region_graph, regions, self.image), {"rag_boundary": peer})

    def prepare_point_graph(self):
        """Draw one point per 16 pixels, by brightness. The peer computes no edge weights."""
        points = np.argwhere(nl.draw_samples(self.shape, 1 / 16, self.image + 1.0))
        points = points + np.random.default_rng(0).random(points.shape)
        peer = partial(kneighbors_graph, points, 10, n_jobs=-1)
        return Workload(partial(nl.point_graph, points), {"kneighbors_graph": peer})

    def prepare_draw_samples(self):
        return Workload(partial(nl.draw_samples, self.shape, 0.01, self.image))

    def prepare_retina(self):
        return Workload(partial(nl.retina, self.shape, min(6400, self.image.size // 8)))

    def prepare_contour_density(self):
        angles = np.linspace(0, 2 * np.pi, 50)
        circle = np.c_[np.sin(angles), np.cos(angles)]
        contours = [self.shape * (0.5 + radius * circle) for radius in (0.1, 0.3)]
        return Workload(partial(nl.contour_density, self.shape, contours))

    def _draw_seeds(self, count):
        """Draw at least eight small seeds, at relative positions that do not depend on the size."""
        corners = np.random.default_rng(0).random((max(count, 8), self.ndim)) * self.shape
        seeds = np.zeros(self.shape, np.uint8)
        for index, corner in enumerate(corners.astype(int)):
            seeds[*map(slice, corner, corner + 3, strict=True)] = 1 + index % count
        return seeds

    def _draw_regions(self, count):
        """Label the Voronoi cells of random points from 1."""
        centers = np.random.default_rng(0).random((count, self.ndim))
        grid = np.moveaxis(np.indices((64,) * self.ndim), 0, -1) / 64
        cells = 1 + np.argmin([np.square(grid - center).sum(axis=-1) for center in centers], axis=0)
        return np.uint8(cells)[np.ix_(*(np.arange(n) * 64 // n for n in self.shape))]

    def _build_adjacency(self):
        return sp.csr_matrix(nl.image_graph(self.image).adjacency)

    def _defer_on_adjacency(self, function, **options):
        """Defer a call of a scikit-learn function on our graph's adjacency matrix."""
        options["random_state"] = 0
        return DeferredCall(lambda: partial(function, self._build_adjacency(), **options))

    def _prepare_spectral_clustering(self, count):
        return {
            f"spectral_clustering, {solver}": self._defer_on_adjacency(
                spectral_clustering, n_clusters=count, eigen_solver=solver
            )
            for solver in ("amg", "arpack")
        }

    def _prepare_linear_solvers(self, is_fixed, values):
        """Give SciPy our linear system. Its CG bounds only the residual, not the error."""

        def prepare_solve(solve):
            rows = nl.image_graph(self.image).laplacian_matrix[~is_fixed]
            rhs = -rows[:, is_fixed] @ values[is_fixed].reshape(is_fixed.sum(), -1)
            return partial(solve, rows[:, ~is_fixed].tocsc(), rhs)

        solvers = {"cg": solve_by_jacobi_cg, "spsolve": spsolve}
        return {
            name: DeferredCall(partial(prepare_solve, solve)) for name, solve in solvers.items()
        }
