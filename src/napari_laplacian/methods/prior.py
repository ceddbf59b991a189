"""The random walker's prior, learned from the seeds' features and geodesic distances."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.array_types import Float32Array, Float64Array, FloatArray, IndexArray, LabelArray
from ..graphs.coarse_grid import CoarseGrid
from ..graphs.lattice import Lattice
from ..graphs.weights.affinities import MIN_AFFINITY
from ..graphs.weights.sampling import sample_pixels
from ..jit.kernel import compile_kernel
from ..jit.thread_pool import apply_to_row_chunks
from .label_densities import FeatureBins, LabelDensities

PRIOR_STRENGTH = 300.0
"""γ in a flat region, times the squared side length of the image, which counts as at least 512."""
BASE_COST, EDGE_COST, MISMATCH_COST = 0.5, 14.0, 25.0
"""A path's cost per pixel: everywhere, on the strongest edges, and on the colors or in the
territory of another label."""
FADE_COST = 400.0
"""The prior fades where a second label is within this path cost: the walk is better there."""


class Prior(NamedTuple):
    """The prior terms of the random walker's system (L + γ) x = γλ.

    Attributes
    ----------
    conductance : float or ndarray of shape (n_nodes,)
        The diagonal of γ.
    likelihood : callable
        Maps a label's index among the sorted seed ids to its λ, of shape (n_nodes,). The
        likelihoods of all labels sum to 1 at each node.
    """

    conductance: float | FloatArray
    likelihood: Callable[[int], FloatArray]

    def compute_rhs(self, indices: range, n_nodes: int) -> FloatArray:
        """Compute γλ for the labels `indices`, as (n_nodes, labels)."""
        rhs = np.empty((len(indices), n_nodes), np.float32)

        def fill_rows(rows: FloatArray, labels: IndexArray) -> None:
            for label, row in zip(labels.tolist(), rows, strict=True):
                np.multiply(self.conductance, self.likelihood(label), out=row)

        apply_to_row_chunks(fill_rows, rhs, np.array(indices))
        return rhs.T


def learn_prior(lattice: Lattice, seeds: LabelArray) -> Prior | None:
    """Learn γ and λ of the random walker's system (L + γ) x = γλ from the seeds.

    At each pixel, λ is divided between the two labels with the cheapest paths from their seeds. A
    path's cost rises on edges, on colors that are unlikely under its label, and in the territory
    of another label, so a distant object of similar appearance is not selected.

    Parameters
    ----------
    lattice : Lattice
        The graph of an image, from `image_graph`.
    seeds : ndarray of int, shape `lattice.shape`
        0 where unlabeled, else a label's id.

    Returns
    -------
    Prior or None
        None if there are fewer than two labels, or the features separate no pair of them.

    References
    ----------
    .. [1] L. Grady, "Multilabel random walker image segmentation using prior models", CVPR 2005,
       763-770. :doi:`10.1109/CVPR.2005.239`

    Examples
    --------
    >>> import napari_laplacian as nl
    >>> graph = nl.image_graph([0, 0, 0, 9, 9, 9])
    >>> prior = learn_prior(graph, np.array([1, 0, 0, 0, 0, 2]))
    >>> prior.likelihood(1).round().tolist()
    [0.0, 0.0, 0.0, 1.0, 1.0, 1.0]
    """
    pixels, _, labels = list_seeds(lattice, seeds)
    return PriorFeatures(lattice, choose_cell_count(seeds.size)).fit_prior(pixels, labels)


def list_seeds(lattice: Lattice, seeds: LabelArray) -> tuple[IndexArray, LabelArray, IndexArray]:
    """List the unmasked seeds' flat pixel indices, their sorted ids, and their label indices."""
    pixels = np.flatnonzero(seeds != 0 if lattice.mask is None else (seeds != 0) & lattice.mask)
    return pixels, *np.unique(seeds.flat[pixels], return_inverse=True)


def choose_cell_count(n_pixels: int) -> float:
    """Choose the number of cells of the coarse grid on which paths are searched."""
    return min(max(10_000, n_pixels / 64), 64_000)


def compute_prior_strength(shape: tuple[int, ...]) -> float:
    """Compute γ in a flat region of an image of `shape`."""
    return float(PRIOR_STRENGTH / max(512**2, math.prod(shape) ** (2 / len(shape))))


@dataclass(frozen=True)
class CellPrior:
    """The prior on the cells of a coarse grid."""

    bins: FeatureBins
    evidence: Float32Array
    """How strongly each feature bin supports each label, (labels, bins)."""
    nearest_labels: LabelArray
    """The indices of the two labels with the cheapest paths, (2, cells)."""
    odds: Float32Array
    """The odds of the second of those labels against the first, (cells,)."""
    prior_weight: Float32Array
    """The factor on γ, from 0 to 1, (cells,)."""

    def expand_to_nodes(
        self,
        gather_cells: Callable[[np.ndarray], np.ndarray],
        node_bins: NDArray[np.uint16],
        strength: Float32Array,
    ) -> Prior:
        """Build the prior of nodes with the feature bins `node_bins` and a γ of at most `strength`.

        `gather_cells` maps an array with a value per cell to a new array with a value per node.
        """
        first, second = map(gather_cells, self.nearest_labels)
        fraction = gather_cells(self.odds).astype("f4", copy=False)
        conductance = gather_cells(self.prior_weight) * strength
        kernel = partial(_apply_evidence, self.evidence)
        apply_to_row_chunks(kernel, first, second, node_bins, fraction, conductance)

        def compute_likelihood(label: int) -> Float32Array:
            likelihood: Float32Array = fraction * (first == label)
            likelihood += (1 - fraction) * (second == label)
            return likelihood

        return Prior(conductance, compute_likelihood)


@compile_kernel
def _apply_evidence(
    evidence: Float32Array,
    first: LabelArray,
    second: LabelArray,
    bins: NDArray[np.uint16],
    fraction: Float32Array,
    conductance: Float32Array,
) -> None:
    """Convert the odds in `fraction` to the first label's λ, and reduce γ where λ is near 1/2."""
    for i in range(len(fraction)):
        support = evidence[first[i], bins[i]]
        fraction[i] = support / (support + fraction[i] * evidence[second[i], bins[i]])
        margin = fraction[i] + fraction[i] - np.float32(1)
        scaled = conductance[i] * (margin * margin) * (margin * margin)
        conductance[i] = scaled if scaled >= 1e-20 else 0  # denormals would slow the solver


class PriorFeatures:
    """The seed-independent inputs of the prior, on a coarse grid of about `n_cells`.

    For a downsampled `lattice`, `pixel_size` is its finest spacing in full-resolution pixels.
    """

    def __init__(self, lattice: Lattice, n_cells: float, pixel_size: float = 1.0) -> None:
        self._lattice = lattice
        cells = CoarseGrid.from_shape(lattice.shape, lattice.relative_spacing, n_cells)
        self.cells = replace(cells, cell_size=tuple(pixel_size * side for side in cells.cell_size))
        self._sample = sample_pixels(lattice.features, lattice.mask)
        self.affinity = lattice.compute_min_affinity()
        edge_strength = np.square(np.log(self.affinity) / np.float32(np.log(MIN_AFFINITY)))
        if lattice.mask is not None:  # masked pixels count as full edges
            edge_strength[~lattice.mask] = 1
        self._step_cost = BASE_COST + EDGE_COST * cells.compute_means(edge_strength[None])[0]
        self._cell_features = features = cells.compute_means(lattice.features)
        if lattice.mask is not None:
            coverage = cells.compute_means(lattice.mask[None].astype(np.float32))[0]
            self._step_cost[coverage == 0] = np.inf
            np.divide(features, coverage, out=features, where=coverage > 0)

    def fit_prior(
        self,
        seed_pixels: IndexArray,
        labels: IndexArray,
        subset: tuple[IndexArray, Float32Array] | None = None,
    ) -> Prior | None:
        """Fit the prior of every node to the flat indices `seed_pixels` and their label indices.

        `subset` restricts it to some pixels, and gives for each the summed `affinity` of the
        pixels that it represents. γ is scaled by that affinity, or the prior would outweigh edges.
        """
        lattice = self._lattice
        features = lattice.features.reshape(len(lattice.features), -1)
        prior = self.fit_cell_prior(seed_pixels, labels, features[:, seed_pixels], self._sample)
        if prior is None:
            return None
        strength = np.float32(compute_prior_strength(lattice.shape))
        if subset is None:
            bins = lattice.sample(prior.bins(features).reshape(lattice.shape))
            gather_cells, affinity = self._expand_cells, lattice.sample(self.affinity)
            return prior.expand_to_nodes(gather_cells, bins, strength * affinity)
        pixels, affinity = subset
        cells, bins = self.cells.locate_pixels(pixels), prior.bins(features[:, pixels])
        return prior.expand_to_nodes(itemgetter(cells), bins, strength * affinity)

    def fit_cell_prior(
        self, pixels: IndexArray, labels: IndexArray, features: Float32Array, sample: Float64Array
    ) -> CellPrior | None:
        """Fit the cells' prior to seed `pixels`, their label indices and `features` (channels, n).

        `sample` holds the features of a sample of the whole image, and determines the bins.
        """
        if (n_labels := int(labels.max(initial=0)) + 1) < 2:
            return None
        bins = FeatureBins.from_sample(sample, n_labels)
        densities = LabelDensities.from_seeds(bins, features, labels)
        ratio, separability = densities.compare_with_best_label()
        if not separability.any():
            return None

        mismatch = (MISMATCH_COST * separability * (1 - ratio) / (1 + ratio)).astype(np.float32)
        seed_cells = self.cells.locate_pixels(pixels)
        cell_bins = bins(self._cell_features).astype(np.intp)
        nearest, cost = self.cells.find_two_nearest_labels(
            seed_cells, labels, self._step_cost, cell_bins, mismatch, MISMATCH_COST
        )
        has_two = nearest[1] >= 0  # elsewhere the mask excludes all labels but one
        nearest, cost = np.where(has_two, nearest, 0), np.where(has_two, cost, 1)
        weight = densities.compute_separability(*nearest.astype(np.intp))
        weight = weight / (1 + (FADE_COST / cost[1]) ** 2)
        evidence, odds = np.power(ratio, separability / 2), (cost[0] / cost[1]) ** 4
        return CellPrior(bins, evidence, nearest.astype(np.min_scalar_type(n_labels)), odds, weight)

    def _expand_cells(self, values: np.ndarray) -> np.ndarray:
        pixels = self.cells.expand_to_pixels(values)
        return self._lattice.sample(pixels.reshape(self._lattice.shape))
