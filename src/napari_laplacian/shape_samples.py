"""Simulated images of one object, with outlined examples for training a shape model."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import ndimage

from .core.array_types import BoolArray, Float32Array, FloatArray
from .core.geometry import Geometry
from .core.slices import Shape

type _ImageAndMask = tuple[FloatArray, BoolArray]


@dataclass(frozen=True)
class ShapeSample:
    """An image for `cl_shape`, and training examples of the same kind of object.

    Attributes
    ----------
    name : str
        The name of the image's layer.
    image : ndarray of float32
        A grayscale 2-D image or 3-D volume.
    truth : ndarray of bool, the shape of `image`
        The object's mask.
    geometry : Geometry
        The spacing, units and axis labels of `image`.
    training_image : ndarray of float32
        A mosaic of training examples.
    training_masks : ndarray of uint8, the shape of `training_image`
        The examples' objects, with ids from 1.
    """

    name: str
    image: Float32Array
    truth: BoolArray
    geometry: Geometry
    training_image: Float32Array
    training_masks: NDArray[np.uint8]

    @property
    def training_geometry(self) -> Geometry:
        """The geometry that places `training_image` centered above `image`."""
        *_, height, width = self.training_image.shape
        corner = np.array([-1.05 * height, (self.image.shape[-1] - width) / 2])
        corner *= self.geometry.scale[-2:]
        return replace(self.geometry, translate=(*self.geometry.translate[:-2], *corner.tolist()))


def corrupted_ellipse() -> ShapeSample:
    """Simulate an ellipse under stripes and noise.

    Returns
    -------
    ShapeSample
        A 2-D image with four training examples.

    References
    ----------
    .. [1] D. Tolliver, G. L. Miller and R. T. Collins, "Corrected Laplacians: Closer Cuts and
       Segmentation with Shape Priors", 2005, Figure 2.

    Examples
    --------
    >>> corrupted_ellipse().image.shape
    (80, 128)
    """

    def simulate_image(rng: Generator) -> _ImageAndMask:
        y, x = _make_posed_coordinates((80, 128), (1, 1), rng)
        truth = (y / rng.uniform(15, 18)) ** 2 + (x / rng.uniform(26, 30)) ** 2 < 1
        stripes = 0.4 * np.sin(0.9 * x + 0.6 * y)
        return truth + stripes + rng.normal(0, 0.6, truth.shape), truth

    return _build_sample("corrupted ellipse", simulate_image, (2, 2), Geometry.from_components(2))


def bean_2d() -> ShapeSample:
    """Simulate a faint, bean-shaped organ that touches a brighter, round one.

    Returns
    -------
    ShapeSample
        An image with 1 mm pixels, and six training examples.

    Examples
    --------
    >>> bean_2d().image.shape
    (96, 96)
    """
    return _simulate_bean((96, 96), (1.0, 1.0), (2, 3))


def bean_3d() -> ShapeSample:
    """Simulate the organs of `bean_2d` in a volume with thick slices.

    Returns
    -------
    ShapeSample
        A volume with 2.5 × 1.6 × 1.6 mm voxels, and four training examples.

    Examples
    --------
    >>> bean_3d().image.shape
    (20, 56, 56)
    """
    return _simulate_bean((20, 56, 56), (2.5, 1.6, 1.6), (2, 2))


def _simulate_bean(shape: Shape, spacing: tuple[float, ...], mosaic_shape: Shape) -> ShapeSample:
    def simulate_image(rng: Generator) -> _ImageAndMask:
        *depth, y, x = _make_posed_coordinates(shape, spacing, rng)
        z = depth[0] if depth else 0
        bent_y = y - rng.uniform(0.012, 0.028) * x**2
        truth = (bent_y / rng.uniform(9, 12)) ** 2 + (x / 24) ** 2 + (z / 13) ** 2 < 1
        organ_x = rng.choice([-1, 1]) * rng.uniform(6, 14)
        organ = (y + 18) ** 2 + (x - organ_x) ** 2 + z**2 < 12**2
        tissue = ndimage.gaussian_filter(rng.normal(size=shape), np.divide(5, spacing))
        signal = np.where(truth, 0.6, 1.0 * organ) + 0.08 * tissue / tissue.std()
        return ndimage.gaussian_filter(signal, 0.6) + rng.normal(0, 0.12, shape), truth

    units, axis_labels = ["millimeter"] * len(shape), "zyx"[-len(shape) :]
    geometry = Geometry.from_components(
        len(shape), scale=spacing, units=units, axis_labels=axis_labels
    )
    return _build_sample("bean", simulate_image, mosaic_shape, geometry)


def _make_posed_coordinates(
    shape: Shape, spacing: tuple[float, ...], rng: Generator
) -> list[FloatArray]:
    """Make physical coordinates about a point near the center, slightly rotated and scaled."""
    axes = zip(np.indices(shape), shape, spacing, strict=True)
    *depth, y, x = ((index - size * rng.uniform(0.44, 0.56)) * step for index, size, step in axes)
    rotated = (y + 1j * x) * np.exp(1j * rng.uniform(-0.35, 0.35)) * rng.uniform(0.93, 1.07)
    return [*depth, rotated.real, rotated.imag]


def _build_sample(
    name: str, simulate: Callable[[Generator], _ImageAndMask], mosaic: Shape, geometry: Geometry
) -> ShapeSample:
    """Simulate a `mosaic` (rows, columns) of training examples, and then the test image."""
    rng = np.random.default_rng(0)
    tiles = [[simulate(rng) for _ in range(mosaic[1])] for _ in range(mosaic[0])]
    images, masks = (np.block([[tile[i] for tile in row] for row in tiles]) for i in (0, 1))
    image, truth = simulate(rng)
    labels = ndimage.label(masks)[0].astype(np.uint8)
    return ShapeSample(name, image.astype("f4"), truth, geometry, images.astype("f4"), labels)
