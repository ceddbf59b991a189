"""The public shape model: training, saving, loading and fitting."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from skimage import measure

from ..core.array_types import BoolArray, FloatArray
from ..core.progress import Progress, scale_progress
from ..core.slices import find_bounding_box
from .appearance.appearance_model import AppearanceModel
from .appearance.profile_features import ProfileFeatures
from .appearance_training import TrainingExample, train_appearance
from .fitting.fitter import ShapeFits, ShapeFitter
from .fitting.hints import BoxHint, Hint
from .landmarks import find_landmarks
from .mesh import Outline, extract_outline
from .point_distribution import PointDistributionModel
from .serialization import read_model, write_model
from .spatial_array import SpatialArray, normalize_intensity
from .validation import validate_images, validate_masks, validate_spacings

SEARCH_SAMPLES = {2: 256, 3: 64}
TRAINING_MARGIN = {2: 12.0, 3: 3.0}  # the image around an example that is trained on, in radii
MIN_RADIUS = 4  # in pixels, for a model of any size
SIZE_RATIO = 1.7  # between consecutive sizes that such a model tries


@dataclass(frozen=True, repr=False, eq=False)
class ShapeModel:
    """A distribution of 2-D or 3-D shapes in physical units, and their appearance in images.

    Create one with `train`, `ellipse`, `ellipsoid` or `load`, and pass it to `cl_shape`.

    References
    ----------
    .. [1] T. F. Cootes, C. J. Taylor, D. H. Cooper and J. Graham, "Active shape models: their
       training and application", Computer Vision and Image Understanding 61(1), 38-59, 1995.
       :doi:`10.1006/cviu.1995.1004`

    Examples
    --------
    >>> ShapeModel.ellipse(5)
    ShapeModel(2-D, radius 5, 2 modes, no appearance)
    """

    distribution: PointDistributionModel
    appearance: AppearanceModel | None = None
    any_size: bool = False

    @classmethod
    def train(
        cls,
        masks: Sequence[ArrayLike] | np.ndarray,
        images: Sequence[ArrayLike] | np.ndarray | None = None,
        spacing: ArrayLike | None = None,
        *,
        progress: Progress | None = None,
    ) -> Self:
        """Train a shape, and with `images` its appearance, from one or more examples.

        Parameters
        ----------
        masks : sequence of array_like
            All 2-D or all 3-D, of any shapes. Each is nonzero on one object.
        images : sequence of array_like, optional
            The image of each mask, of the same shape. Channels on an extra last axis are averaged.
        spacing : array_like of shape (), (ndim,) or (len(masks), ndim), optional
            The pixel size along each axis, for all examples or for each. The default is 1.
        progress : callable, optional
            Called with the stage and the completed fraction. Raising from it cancels.

        Returns
        -------
        ShapeModel

        Raises
        ------
        ValueError
            If a mask does not hold exactly one id and some background, an image is constant, or
            the counts or shapes of `masks`, `images` and `spacing` disagree.
        TypeError
            If a mask or an image does not hold real numbers.

        Examples
        --------
        >>> y, x = np.ogrid[-15:16, -15:16]
        >>> ShapeModel.train([y**2 + 2 * x**2 < 100, y**2 + 3 * x**2 < 100]).n_modes
        1
        """
        objects = validate_masks(masks)
        spacings = validate_spacings(spacing, len(objects), objects[0].ndim)
        grays = None if images is None else validate_images(images, objects)
        outlines = list(map(_extract_object_outline, objects, spacings, strict=True))
        shapes, faces = find_landmarks(outlines, scale_progress(progress, 0, 0.25))
        pixel_size = float(np.median(spacings.min(axis=1)))
        pdm = PointDistributionModel.from_landmarks(shapes, faces, pixel_size)
        if grays is None:
            return cls(pdm)
        examples = []
        for mask, gray, mask_spacing, shape in zip(objects, grays, spacings, shapes, strict=True):
            image = SpatialArray(gray, mask_spacing)
            slices = image.find_slices(shape, TRAINING_MARGIN[pdm.ndim] * pdm.size)
            features = ProfileFeatures(_normalize_image(image.crop_to_slices(slices)), pdm)
            examples.append(TrainingExample(features, mask[slices], shape))
        return cls(pdm, train_appearance(examples, scale_progress(progress, 0.25, 1)))

    @classmethod
    def ellipse(cls, radius: float | None = None) -> Self:
        """Create a model of bright or dark ellipses, which needs no training.

        Parameters
        ----------
        radius : float, optional
            The approximate radius in physical units. By default all sizes are searched.

        Returns
        -------
        ShapeModel

        Raises
        ------
        ValueError
            If `radius` is not positive and finite.

        Examples
        --------
        >>> ShapeModel.ellipse()
        ShapeModel(2-D, any size, 2 modes, no appearance)
        """
        return cls._create_ellipsoid(2, radius)

    @classmethod
    def ellipsoid(cls, radius: float | None = None) -> Self:
        """Create a model of bright or dark ellipsoids, which needs no training.

        Parameters
        ----------
        radius : float, optional
            The approximate radius in physical units. By default all sizes are searched.

        Returns
        -------
        ShapeModel

        Raises
        ------
        ValueError
            If `radius` is not positive and finite.

        Examples
        --------
        >>> ShapeModel.ellipsoid(8)
        ShapeModel(3-D, radius 8, 5 modes, no appearance)
        """
        return cls._create_ellipsoid(3, radius)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a model that `save` wrote. Loading executes no code from the file.

        Parameters
        ----------
        path : str or path-like
            The model file.

        Returns
        -------
        ShapeModel

        Raises
        ------
        ValueError
            If the file is damaged, is not a shape model, or has another format version.
        OSError
            If the file cannot be opened.
        """
        return cls(*read_model(Path(path)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model atomically as an .npz archive, replacing any existing file.

        Parameters
        ----------
        path : str or path-like
            The exact path; no suffix is appended.

        Raises
        ------
        OSError
            If the file cannot be written. An existing file is then unchanged.

        Examples
        --------
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     ShapeModel.ellipse(5).save(f"{directory}/ellipse.npz")
        ...     ShapeModel.load(f"{directory}/ellipse.npz")
        ShapeModel(2-D, radius 5, 2 modes, no appearance)
        """
        write_model(Path(path), self.distribution, self.appearance, self.any_size)

    @property
    def ndim(self) -> int:
        """The number of spatial dimensions, 2 or 3."""
        return self.distribution.ndim

    @property
    def n_modes(self) -> int:
        """The number of modes of variation. They are in order of decreasing variance."""
        return len(self.distribution.modes)

    def outline(self, modes: ArrayLike = ()) -> Outline:
        """Compute the mean shape, displaced along its first modes.

        Parameters
        ----------
        modes : array_like of float, shape (k,), optional
            The coefficients of the first k ≤ `n_modes` modes, in standard deviations.

        Returns
        -------
        Outline
            A mesh of the typical size, in physical units, centered on the origin.

        Raises
        ------
        ValueError
            If `modes` is not a list of at most `n_modes` finite numbers.

        Examples
        --------
        >>> np.ptp(ShapeModel.ellipse(5).outline().vertices, axis=0).round().tolist()
        [10.0, 10.0]
        """
        pdm, weights = self.distribution, np.asarray(modes, float)
        if weights.ndim != 1 or len(weights) > self.n_modes or not np.isfinite(weights).all():
            raise ValueError(f"modes must be at most {self.n_modes} finite numbers, not {modes!r}.")
        shape = pdm.mean + np.tensordot(weights, pdm.modes[: len(weights)], 1)
        return Outline(pdm.size * shape, pdm.faces)

    def fit_to_image(
        self, image: SpatialArray, hint: Hint | None = None, progress: Progress | None = None
    ) -> ShapeFits:
        """Find the shapes that best explain a grayscale `image`: the first stage of `cl_shape`."""
        fitters = list(self._iter_fitters(image, hint))
        n_samples = SEARCH_SAMPLES[self.ndim] // (4 if self.any_size else 1)  # the sizes overlap
        n = len(fitters)
        callbacks = (scale_progress(progress, i / n, (i + 1) / n) for i in range(n))
        results = (f.fit_shapes(n_samples, c) for f, c in zip(fitters, callbacks, strict=True))
        return max(results, key=lambda fits: float(fits.scores[0]))

    def __repr__(self) -> str:
        size = "any size" if self.any_size else f"radius {self.distribution.size:.3g}"
        appearance = "no appearance" if self.appearance is None else "learned appearance"
        return f"ShapeModel({self.ndim}-D, {size}, {self.n_modes} modes, {appearance})"

    @classmethod
    def _create_ellipsoid(cls, ndim: int, radius: float | None) -> Self:
        if radius is not None and not 0 < radius < np.inf:
            raise ValueError(f"radius must be positive, or None for any size, not {radius!r}.")
        return cls(PointDistributionModel.from_sphere(ndim, radius or 1.0), any_size=radius is None)

    def _iter_fitters(self, image: SpatialArray, hint: Hint | None) -> Iterator[ShapeFitter]:
        """Yield a fitter for each size and each contrast polarity that the model allows."""
        pdms = [self.distribution]
        if self.appearance is None:
            sizes = _choose_sizes(image, hint) if self.any_size else [self.distribution.size]
            pdms = [self.distribution.with_size(size, image.pixel_size) for size in sizes]
        region = _normalize_image(image) if hint is None else image
        for pdm in pdms:
            if hint is not None:
                region = _normalize_image(image.crop_to_points(hint.points, pdm.search_radius))
            appearance = self.appearance or AppearanceModel.for_bright_object(pdm)
            yield ShapeFitter(ProfileFeatures(region, pdm), appearance, hint)
            if self.appearance is None:
                inverted = region.with_values(-region.values)
                yield ShapeFitter(ProfileFeatures(inverted, pdm), appearance, hint)


def _choose_sizes(image: SpatialArray, hint: Hint | None) -> list[float]:
    """Choose the radii that a model of any size tries."""
    smallest = MIN_RADIUS * image.pixel_size
    if isinstance(hint, BoxHint):
        half_side = float(np.median(np.ptp(hint.points, axis=0))) / 2
        return [max(fraction * half_side, smallest / 2) for fraction in (0.9, 0.6)]
    largest = max(np.median(image.shape * image.spacing) / 3, smallest)
    count = 1 + round(np.log(largest / smallest) / np.log(SIZE_RATIO))
    return [float(size) for size in np.geomspace(largest, smallest, count)]


def _normalize_image(image: SpatialArray) -> SpatialArray:
    return image.with_values(normalize_intensity(image.values))


def _extract_object_outline(mask: BoolArray, spacing: FloatArray) -> Outline:
    """Outline `mask` without the components and holes under a tenth of its largest component."""
    cropped = SpatialArray(mask, spacing).crop_to_slices(find_bounding_box(mask))
    components = measure.label(cropped.values)
    sizes = np.bincount(components.ravel())[1:]
    is_large = np.r_[False, sizes >= sizes.max() / 10][components]
    holes = measure.label(ndimage.binary_fill_holes(is_large) & ~is_large)
    is_small_hole = np.r_[False, np.bincount(holes.ravel())[1:] < sizes.max() / 10][holes]
    vertices, faces = extract_outline(is_large | is_small_hole, spacing)
    return Outline(vertices + cropped.origin, faces)
