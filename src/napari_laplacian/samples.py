"""Sample images with seeds: label 1 is the background, and 2, 3, … are objects."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import skimage
from numpy.typing import NDArray
from scipy import ndimage

from .core.array_types import Float64Array
from .core.geometry import Geometry

# Center (y, x) and semi-axes in µm, rotation in degrees, and brightness. The first two pairs touch.
_NUCLEI = (
    ((17, 16), (5.2, 7.0), 25, 1.0),
    ((27.3, 22.3), (5.4, 6.4), -15, 0.7),
    ((47, 42), (5.0, 7.2), 70, 0.85),
    ((49, 53.2), (5.6, 6.0), 10, 0.6),
    ((13, 44), (5.6, 7.6), -30, 0.75),
    ((31, 49), (4.6, 6.4), 15, 1.1),
    ((49, 16), (6.0, 8.0), 40, 0.9),
)
_FIELD_OF_VIEW = 64.0  # µm
_BACKGROUND_STROKES = (
    ((4, 5), (3, 28), (20, 33), (36, 35), (40, 29), (60, 31)),
    ((34, 4), (36, 12), (38, 24)),
    ((5, 59), (22, 60), (22, 42)),
    ((40, 49), (38, 60)),
    ((60, 40), (60, 58)),
)
_COIN_COLUMNS_BY_ROW = {
    52: (45, 100, 155, 215, 276, 335),
    123: (45, 103, 154, 206, 271, 337),
    195: (44, 102, 154, 212, 274, 347),
    264: (46, 114, 173, 244, 301, 358),
}


@dataclass(frozen=True)
class Sample:
    """An image with seeds for `dirichlet`.

    Attributes
    ----------
    name : str
        The name of the image's layer.
    image : ndarray
        A grayscale 2-D image or 3-D volume.
    seeds : ndarray of uint8, the shape of `image`
        0 where unlabeled, 1 on the background, and 2, 3, … on the objects.
    geometry : Geometry
        The spacing, units and axis labels.
    truth : ndarray of uint8, the shape of `image`, or None
        The ground truth with the ids of `seeds`, if the image is simulated.
    """

    name: str
    image: np.ndarray
    seeds: NDArray[np.uint8]
    geometry: Geometry
    truth: NDArray[np.uint8] | None = None


def nuclei_2d() -> Sample:
    """Simulate a fluorescence image of seven nuclei, some of which touch.

    Returns
    -------
    Sample
        A uint16 image with 0.16 µm pixels, and its ground truth.

    Examples
    --------
    >>> nuclei_2d().image.shape
    (400, 400)
    """
    return _simulate_nuclei(shape=(400, 400), spacing=(0.16, 0.16))


def nuclei_3d() -> Sample:
    """Simulate a confocal stack of the nuclei of `nuclei_2d`.

    Returns
    -------
    Sample
        A uint16 volume with 1 × 0.4 × 0.4 µm voxels, and its ground truth.

    Examples
    --------
    >>> nuclei_3d().image.shape
    (21, 160, 160)
    """
    return _simulate_nuclei(shape=(21, 160, 160), spacing=(1.0, 0.4, 0.4))


def coins() -> Sample:
    """Load scikit-image's unevenly lit photograph of 24 coins from Pompeii.

    The photograph is from the Brooklyn Museum, with no known copyright restrictions.

    Returns
    -------
    Sample
        A uint8 image with a seed on each coin, and no ground truth.

    Examples
    --------
    >>> int(coins().seeds.max())
    25
    """
    image = skimage.data.coins()
    seeds = np.zeros(image.shape, np.uint8)
    for row, end in ((8, 364), (88, 364), (158, 305), (227, 364), (297, 364)):
        _paint_stroke(seeds, [(row, 20), (row, end)], label=1, radius=2)
    centers = [(row, column) for row, columns in _COIN_COLUMNS_BY_ROW.items() for column in columns]
    for label, (row, column) in enumerate(centers, start=2):
        _paint_stroke(seeds, [(row - 7, column - 7), (row + 7, column + 7)], label, radius=3)
    return Sample("coins", image, seeds, Geometry.from_components(2))


def _simulate_nuclei(shape: tuple[int, ...], spacing: tuple[float, ...]) -> Sample:
    rng, ndim = np.random.default_rng(0), len(shape)

    def make_texture(sigma: float) -> Float64Array:
        noise = ndimage.gaussian_filter(rng.normal(size=shape), np.divide(sigma, spacing))
        return np.asarray(noise / noise.std())

    def paint_in_micrometers(canvas: NDArray[np.uint8], points: Any, label: int) -> None:
        scale = shape[-1] / _FIELD_OF_VIEW
        _paint_stroke(canvas, np.rint(np.multiply(points, scale)).astype(int), label, 0.5 * scale)

    *depth, y, x = np.indices(shape, float, sparse=True)
    y, x = y * spacing[-2], x * spacing[-1]
    z = (depth[0] - shape[0] // 2) * spacing[0] if depth else 0.0
    seeds = np.zeros(shape, np.uint8)
    middle_slice = seeds[shape[0] // 2] if depth else seeds
    radii = []
    for label, (center, (minor, major), angle, _) in enumerate(_NUCLEI, start=2):
        sin, cos = np.sin(np.radians(angle)), np.cos(np.radians(angle))
        u = (y - center[0]) * sin + (x - center[1]) * cos
        v = (y - center[0]) * cos - (x - center[1]) * sin
        radii.append(np.sqrt((u / major) ** 2 + (v / minor) ** 2 + (z / minor) ** 2))
        offset = 0.55 * major * np.array([sin, cos])
        paint_in_micrometers(middle_slice, [center - offset, center + offset], label)
    for canvas in (seeds[1], middle_slice, seeds[-2]) if depth else (middle_slice,):
        for points in _BACKGROUND_STROKES:
            paint_in_micrometers(canvas, points, 1)

    is_inside = np.min(radii, axis=0) + 0.035 * make_texture(2.5) < 1
    truth = np.where(is_inside, np.argmin(radii, axis=0) + 2, 1).astype(np.uint8)
    brightness = np.array([0, 0, *(nucleus[-1] for nucleus in _NUCLEI)])[truth]
    chromatin = np.exp(0.11 * make_texture(0.3) + 0.07 * make_texture(1.0))
    nucleoli = 1 - 0.35 * np.clip(2 * (make_texture(0.9) - 1.5), 0, 1)
    dye = brightness * chromatin * nucleoli
    haze = 0.2 * ndimage.gaussian_filter(dye, np.divide(4, spacing))
    image = rng.poisson(150 * (ndimage.gaussian_filter(dye, 0.8) + haze) + 12).astype(np.uint16)
    units, axis_labels = ["micrometer"] * ndim, "zyx"[-ndim:]
    geometry = Geometry.from_components(ndim, scale=spacing, units=units, axis_labels=axis_labels)
    return Sample("nuclei", image, seeds, geometry, truth)


def _paint_stroke(canvas: NDArray[np.uint8], points: Any, label: int, radius: float) -> None:
    """Paint a polyline through the (row, column) `points` with a round brush."""
    path = np.zeros(canvas.shape, bool)
    for start, stop in pairwise(points):
        path[skimage.draw.line(*start, *stop)] = True
    canvas[ndimage.distance_transform_edt(~path) <= radius] = label
