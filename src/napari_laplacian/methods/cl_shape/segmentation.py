"""The CL-Shape iteration: Algorithm 1 of Tolliver, Miller and Collins (2005)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ...core.array_types import BoolArray, Float32Array, FloatArray
from ...core.progress import Progress
from ...shapes.fitting.fitter import ShapeFits
from ...shapes.mesh import Outline
from ..base_result import BaseResult
from ..filters import sum_squared_differences
from ..partitioning.discretization import discretize_eigenvectors
from ..partitioning.sweep_cut import compute_cut_value
from ..spectrum import compute_eigenpairs
from .alignment import FiedlerAligner
from .narrow_band import NarrowBand

Projection = Literal["shape", "cluster"]

MAX_ITERATIONS = 5
MAX_CHANGE = 0.01
"""The iteration stops when at most this fraction of the object's pixels changes."""
MIN_SUPPORT = 0.5


@dataclass(frozen=True, eq=False, repr=False)
class CLShapeResult(BaseResult):
    """The state after an iteration of CL-Shape.

    Its images have the input's spatial shape, and are 0 outside a band around the object.

    Attributes
    ----------
    iteration : int
        The number of iterations so far.
    misalignment : float
        1 − (yᵀs)², for the corrected Fiedler vector y and the guiding vector s.
    shape : Outline or None
        The model's best fit, in pixel coordinates; None if the guide was a mask.
    support : float
        How well the image supports the result, from 0 to 1.
    """

    iteration: int
    misalignment: float
    shape: Outline | None
    support: float
    _band: NarrowBand
    _nodes: dict[str, np.ndarray]
    """The result's arrays by attribute name, with one value per node of `_band`."""

    def __repr__(self) -> str:
        n_pixels = self._nodes["labels"].sum()
        return f"<CLShapeResult of {n_pixels} pixels, support {self.support:.2f}>"

    @property
    def labels(self) -> NDArray[np.uint8]:
        """1 on the object, and 0 elsewhere."""
        if self.volume is not None:
            lazy_labels: NDArray[np.uint8] = self.volume.levels[0]
            return lazy_labels
        return self._band.render_image(self._nodes["labels"], np.uint8)

    @property
    def is_supported(self) -> bool:
        """False if the outline comes from the shape prior, with too little image evidence."""
        return self.support >= MIN_SUPPORT

    @property
    def fiedler(self) -> Float32Array:
        """The corrected Laplacian's Fiedler vector, which is high on the object."""
        return self._band.render_image(self._nodes["fiedler"])

    @property
    def plain_fiedler(self) -> Float32Array:
        """The band's Fiedler vector without the correction."""
        return self._band.render_image(self._nodes["plain_fiedler"])

    @property
    def correction(self) -> Float32Array:
        """The values added to the normalized Laplacian's diagonal."""
        return self._band.render_image(self._nodes["correction"])

    @property
    def burn_map(self) -> Float32Array:
        """The sum of the squared differences of `fiedler` between each pixel and its neighbors."""
        burn = sum_squared_differences(self._band.edges, self._nodes["fiedler"])
        return self._band.render_image(burn)

    @property
    def guide(self) -> Float32Array:
        """The weighted mean of the fits' interiors, from 0 to 1."""
        return self._band.render_image(self._nodes["guide"])

    @property
    def cut_value(self) -> float:
        """The normalized cut of `labels` on the band's graph."""
        sides = self._nodes["labels"].astype(np.intp)
        return compute_cut_value(self._band.edges, sides, self._band.degree)


def run_cl_shape(
    band: NarrowBand,
    fits: ShapeFits | None,
    prior_strength: float,
    projection: Projection,
    callback: Callable[[CLShapeResult], Any] | None,
    progress: Progress,
) -> CLShapeResult:
    """Alternate fitting and correction until the cut converges. With no `fits`, only correct."""
    aligner = FiedlerAligner(*band.build_augmented_graph(), prior_strength * band.correction_bound)
    plain = fiedler = compute_eigenpairs(band.edges, band.degree, 1)[1][:, 0]
    guide, shape, pair = band.graph.sample(band.guide.values), None, None
    was_inside = np.zeros(len(guide), bool)
    for iteration in range(1, MAX_ITERATIONS + 1):
        if fits is not None:
            fits, guide = _refit_shapes(band, fits, guide, fiedler)
            shape = Outline(fits.vertices[0] / band.guide.spacing, fits.faces)
        target = np.r_[guide, guide.max(), 0]  # with values for the hub and the exterior node
        if pair is None:
            pair = aligner.initialize_correction(target)
        else:
            pair = aligner.improve_correction(pair, target)
        fiedler = pair.vector[: len(guide)]
        is_inside = project_fiedler_vector(fiedler, band.degree, guide, projection)
        nodes = {"labels": is_inside, "plain_fiedler": plain, "fiedler": fiedler, "guide": guide}
        nodes["correction"] = pair.correction[: len(guide)]
        misalignment = aligner.compute_misalignment(pair, target)
        support = band.compute_support(is_inside) if fits is None else fits.support
        result = CLShapeResult(iteration, misalignment, shape, support, band, nodes)
        if callback is not None:
            callback(result)
        progress("Correcting the Laplacian", iteration / MAX_ITERATIONS)
        if iteration > 1 and (was_inside ^ is_inside).sum() <= MAX_CHANGE * was_inside.sum():
            break
        was_inside = is_inside
    progress("Correcting the Laplacian", 1.0)
    return result


def project_fiedler_vector(
    vector: FloatArray, mass: FloatArray, guide: FloatArray, projection: Projection
) -> BoolArray:
    """Select the object's nodes from a Fiedler vector of either sign.

    "cluster" is the paper's C_Z, Yu and Shi's discretization. "shape" is its C_S, the threshold
    whose indicator correlates best with `guide`.
    """
    centered_guide = guide - guide.mean(dtype=float)
    if projection == "cluster":
        centered = vector - np.average(vector, weights=mass)
        side = discretize_eigenvectors(centered[:, None] / np.sqrt(centered**2 @ mass), mass) == 1
    else:
        order, counts = np.argsort(vector), np.arange(1.0, len(vector))
        correlation = np.cumsum(centered_guide[order])[:-1] / np.sqrt(counts * counts[::-1])
        side = vector > vector[order[np.abs(correlation).argmax()]]
    return np.asarray(side if centered_guide[side].sum() >= 0 else ~side)


def _refit_shapes(
    band: NarrowBand, fits: ShapeFits, guide: FloatArray, fiedler: FloatArray
) -> tuple[ShapeFits, FloatArray]:
    """Refine `fits` with the burn map of `fiedler`. Return the new fits and their guide."""
    burn = sum_squared_differences(band.edges, fiedler)
    burn /= burn + 4 * burn.mean() + 1e-300  # saturates, so that no peak outweighs a boundary
    new_fits = fits.refine_with_burn_map(band.guide.with_values(band.graph.render(burn)))
    new_guide = band.graph.sample(new_fits.blend_interiors(band.guide).values)
    # Without image evidence, the fits can drift out of the band.
    return (new_fits, new_guide) if np.ptp(new_guide) > 0 else (fits, guide)
