"""The pixels in and near a guide, as the graph whose Laplacian CL-Shape corrects."""

import itertools
from dataclasses import replace

import numpy as np

from ...core.array_types import BoolArray, FloatArray
from ...core.slices import find_bounding_box, get_slice_bounds
from ...graphs.distance_transform import compute_signed_distance
from ...graphs.lattice import Lattice
from ...graphs.pixels import Pixels
from ...graphs.weights.affinities import WeightKind
from ...graphs.weights.edge_weights import build_lattice
from ...shapes.spatial_array import SpatialArray, normalize_intensity
from ...solver.operators.edge_list import EdgeList, contract_graph
from ...solver.operators.laplacian import Laplacian
from ..filters import sum_squared_differences
from ..partitioning.domain import make_degrees_positive

MARGIN = 2.0  # around the guide, in units of its thickness
MIN_MARGIN = 5  # in pixels
AFFINITY_FLOOR = 0.003  # or every enclosed noise blob has an eigenvalue as low as the object's
IMAGE_BETA_SCALE = 0.3  # or all the steps across a blurred edge reach the floor
INTERIOR_BETA_SCALE = 10.0
BOUND_SCALE = 0.6
HUB_WEIGHT = 0.02  # relative to the correction's bound
EXTERIOR_MASS = 1e5  # relative to the band's
CHANCE_CONTRAST = 0.1  # the explained variance at which a cut's support is 1/2


def crop_guide(guide: SpatialArray) -> SpatialArray:
    """Crop `guide` to its object and the band's margin."""
    slices = find_bounding_box(guide.values > 0.5)
    corners = (get_slice_bounds(slices) - [[0], [1]]) * guide.spacing
    return guide.crop_to_points(corners, _compute_margin(guide.crop_to_slices(slices)))


class NarrowBand:
    """A `graph` on the pixels in and near the cropped `guide`.

    Its edges are weighted by the steps in the probability `interior`, or else in `image`.
    """

    def __init__(
        self,
        guide: SpatialArray,
        image: Pixels,
        interior: SpatialArray | None,
        weights: WeightKind,
        beta: float,
    ) -> None:
        mask = np.ones(guide.shape, bool) if image.mask is None else image.mask[guide.image_slices]
        inside = mask & (guide.values > guide.values.max() / 2)
        band = mask & (compute_signed_distance(inside, guide.spacing) < _compute_margin(guide))
        if not inside.any() or np.array_equal(inside, band):
            raise ValueError(
                "The shape covers none or all of the unmasked pixels around it. Check spacing and "
                "mask, or pass a hint at the object."
            )
        pixels = replace(image, channels=image.channels[:, *guide.image_slices], mask=band)
        uniform = build_lattice(pixels, "step", 0.0)
        if interior is None:
            edge_weights = build_lattice(pixels, weights, beta * IMAGE_BETA_SCALE).weights
        else:
            steps = np.abs([np.diff(interior.values, axis=i, append=0) for i in range(band.ndim)])
            edge_weights = uniform.weights * np.exp(-beta * INTERIOR_BETA_SCALE * steps, dtype="f4")
        edge_weights = np.maximum(edge_weights, AFFINITY_FLOOR * uniform.weights)
        self.graph = Lattice(edge_weights, uniform.features, uniform.spacing, band)
        self.edges, self.degree = self.graph.edges, make_degrees_positive(self.graph.degree)
        self.guide, self._image_shape = guide, image.shape
        self._channels = [self.graph.sample(normalize_intensity(c)) for c in pixels.channels]
        # The effect of this correction decays over a few guide thicknesses in a flat image.
        thickness = _compute_thickness(guide) / guide.spacing
        self.correction_bound = float(BOUND_SCALE / (2 * thickness**2).sum())

    def build_augmented_graph(self) -> tuple[Laplacian, FloatArray]:
        """Build the Laplacian and the masses of the graph with two auxiliary nodes.

        A light hub weakly joins the guide's pixels, or the lowest eigenvector would localize in one
        part of an elongated or disconnected object. A heavy node represents everything outside the
        band, so that the result is independent of the image's size.
        """
        n, tail, head, weight = self.edges
        guide = self.graph.sample(self.guide.values)
        spokes = np.flatnonzero(guide > guide.max() / 2).astype(np.int32)
        hub_weights = (HUB_WEIGHT * self.correction_bound * self.degree[spokes]).astype(np.float32)
        hub = np.full_like(spokes, n)
        edges = EdgeList(n + 2, np.r_[tail, spokes], np.r_[head, hub], np.r_[weight, hub_weights])
        edges = contract_graph(edges, np.arange(n + 2, dtype=np.int32), n + 2)  # sorts the edges
        mass = np.r_[self.degree, hub_weights.sum(), EXTERIOR_MASS * self.degree.sum()]
        return Laplacian.from_edges(edges), mass

    def compute_support(self, inside: BoolArray) -> float:
        """Score from 0 to 1 the variance of a channel that a cut explains, as a step or a ridge."""
        is_boundary = sum_squared_differences(self.edges, inside.astype(float)) > 0
        explained = 0.0
        for indicator, channel in itertools.product((inside, is_boundary), self._channels):
            if indicator.any() and not indicator.all() and np.ptp(channel) > 0:
                explained = max(explained, np.corrcoef(indicator, channel)[0, 1] ** 2)
        return float(explained / (explained + CHANCE_CONTRAST))

    def render_image(self, values: np.ndarray, dtype: type = np.float32) -> np.ndarray:
        """Render the nodes' `values` on the full image, with 0 outside the band."""
        image: np.ndarray = np.zeros(self._image_shape, dtype)
        image[self.guide.image_slices] = self.graph.render(values)
        return image


def _compute_thickness(guide: SpatialArray) -> float:
    """Compute volume / surface: half the width of a sheet, or half the radius of a disk."""
    inside = np.pad(guide.values > guide.values.max() / 2, 1)
    areas = (np.diff(inside, axis=axis).sum() / step for axis, step in enumerate(guide.spacing))
    return float(inside.sum() / sum(areas))


def _compute_margin(guide: SpatialArray) -> float:
    return max(MARGIN * _compute_thickness(guide), MIN_MARGIN * guide.pixel_size)
