"""`retina` and `contour_density`: space-variant graphs from a model, a density or its contours."""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike
from skimage.measure import points_in_poly

from ..core import memory_costs
from ..core.array_types import Float64Array, FloatArray
from ..core.parameters import Setting, validate_settings
from ..graphs import retina as sampling
from ..graphs.retina import Retina, RetinaModel
from ..memory import DEFAULT_MEMORY_LIMIT, MemoryLimit, check_memory_limit
from .interpolate import draw_samples, interpolate
from .validation import validate_finite_array, validate_numbers

CellCount = Annotated[int, Setting("Cells", "The number of cells.", minimum=3, maximum=1_000_000)]
RetinaModelSetting = Annotated[
    RetinaModel,
    Setting(
        "Retina",
        "Where the cells are small: at one point, at two, along the horizon (visual streak) or "
        "in a broad patch (area centralis). A density layer overrides this.",
    ),
]
FoveaSize = Annotated[
    float,
    Setting(
        "Fovea size",
        "The radius at which cells are twice as wide, as a fraction of the field's width.",
        minimum=0.001,
        maximum=1,
    ),
]
CONTOUR_DENSITY_RATIO = 4.0  # between nested contours, by default
LLOYD_SAMPLES_PER_NODE = 12


@validate_settings
def retina(
    shape: Sequence[int],
    n_nodes: CellCount = 6400,
    kind: RetinaModelSetting = "log(z + a)",
    *,
    fovea: FoveaSize = 0.03,
    density: ArrayLike | None = None,
    memory_limit: MemoryLimit = DEFAULT_MEMORY_LIMIT,
) -> Retina:
    """Build a graph that samples an image finely at a fixation point and coarsely far from it.

    Parameters
    ----------
    shape : (2,) sequence of int
        The rows and columns of the field of view.
    n_nodes : int, optional
        The exact number of nodes, at most half the number of pixels.
    kind : {"log(z + a)", "fovea", "two foveae", "visual streak", "area centralis"}, optional
        The model of the node density [1]_.
    fovea : float, optional
        The a of log(z + a), or the scale of another model, as a fraction of the longer side.
    density : array_like, optional
        An image of `shape` to which the node density is proportional. It overrides `kind`, and the
        fixation point is then at its maximum.
    memory_limit : int, float or str, optional
        See `image_graph`.

    Returns
    -------
    Retina
        A `Graph` of `shape`, with the methods ``look(image, fixation)``,
        ``draw(values, shape, fixation)`` and ``cells(shape, fixation)``.

    Raises
    ------
    ValueError, TypeError
        If an argument is invalid, or if there are too few pixels for `n_nodes`.
    TooLarge
        If the call needs more than `memory_limit`.

    References
    ----------
    .. [1] L. Grady, "Space-Variant Computer Vision: A Graph Theoretic Approach", slides, Boston
           University.

    Examples
    --------
    >>> retina((64, 64), 100).look(np.full((64, 64), 7)).tolist() == [7] * 100
    True
    """
    shape = _validate_shape(shape)
    n_pixels = math.prod(shape)
    pixel_bytes = memory_costs.RETINA_BYTES_PER_PIXEL * n_pixels
    check_memory_limit(pixel_bytes + memory_costs.RETINA_BYTES_PER_NODE * n_nodes, memory_limit)
    if 2 * n_nodes > n_pixels:
        raise ValueError(f"n_nodes must be at most half of the {n_pixels:,} pixels, not {n_nodes}.")
    center, scale = np.array(shape) // 2, fovea * max(shape)
    if density is None and kind == "log(z + a)":
        return Retina(sampling.sample_log_polar_nodes(shape, n_nodes, max(scale, 1)), shape, center)
    field = sampling.compute_model_density(kind, shape, scale) if density is None else density
    field = validate_finite_array("density", field, shape)
    nodes, samples = (
        np.argwhere(draw_samples(shape, min(count / n_pixels, 1), field))
        for count in (n_nodes, LLOYD_SAMPLES_PER_NODE * n_nodes)
    )
    if len(nodes) < n_nodes:
        raise ValueError(f"density is above 0 on only {len(nodes):,} pixels. Lower n_nodes.")
    if density is not None:  # fixate the middle of the density's plateau
        plateau = np.argwhere(field >= 0.99 * field.max())
        center = plateau[np.linalg.norm(plateau - plateau.mean(axis=0), axis=1).argmin()]
    return Retina(sampling.apply_lloyd_relaxation(nodes, samples, shape), shape, center)


def contour_density(
    shape: Sequence[int], contours: Sequence[ArrayLike], levels: ArrayLike | None = None
) -> FloatArray:
    """Compute a density image for `retina` from its iso-density contours.

    The logarithm of the density is interpolated harmonically between the contours and the image's
    border, where the density is a quarter of the lowest level.

    Parameters
    ----------
    shape : (2,) sequence of int
        The rows and columns of the image.
    contours : sequence of (n_vertices, 2) array_like
        Closed outlines, in pixel coordinates.
    levels : (n_contours,) array_like, optional
        The density on each contour. By default it is four times that on the enclosing contour.

    Returns
    -------
    ndarray of float
        The density, of `shape`.

    Raises
    ------
    ValueError
        If no contour lies on the image, or if a level is not positive.

    Examples
    --------
    >>> density = contour_density((9, 9), [[(3, 3), (3, 5), (5, 5), (5, 3)]])
    >>> density[4, [0, 4]].round(2).tolist()
    [0.25, 1.0]
    """
    shape = _validate_shape(shape)
    points, values = sample_contours(contours, levels)
    pixels = np.rint(points).astype(np.intp)
    is_inside = ((pixels >= 0) & (pixels < shape)).all(axis=1)
    known_density = np.full(shape, np.nan)
    known_density[*pixels[is_inside].T] = values[is_inside]
    return interpolate_density(known_density)


def sample_contours(
    contours: Sequence[ArrayLike], levels: ArrayLike | None, step: float = 0.7
) -> tuple[Float64Array, Float64Array]:
    """Return points at most `step` apart along the closed contours, and the level of each point."""
    outlines = [validate_numbers("contours", contour).astype(float) for contour in contours]
    if not outlines or not all(
        outline.shape[1:] == (2,) and len(outline) and np.isfinite(outline).all()
        for outline in outlines
    ):
        raise ValueError("contours must be one or more 2-D outlines. Draw one around the center.")
    if levels is None:
        depths = [
            sum(points_in_poly(inner, outer).all() for outer in outlines if outer is not inner)
            for inner in outlines
        ]
        levels = CONTOUR_DENSITY_RATIO ** np.array(depths)
    if np.shape(levels) != (len(outlines),):
        raise ValueError(f"levels must hold a density for each of the {len(outlines)} contours.")
    samples = []
    for outline in outlines:
        closed = np.vstack([outline, outline[:1]])
        arc_lengths = np.append(0, np.linalg.norm(np.diff(closed, axis=0), axis=1).cumsum())
        positions = np.arange(0, arc_lengths[-1] + step, step)
        samples.append(np.transpose([np.interp(positions, arc_lengths, axis) for axis in closed.T]))
    values = validate_numbers("levels", levels).astype(float)
    return np.concatenate(samples), np.repeat(values, [len(points) for points in samples])


def interpolate_density(density: FloatArray) -> FloatArray:
    """Fill in the NaN pixels of a density image, as `contour_density` describes."""
    known = ~np.isnan(density)
    if not known.any() or not (np.isfinite(density[known]) & (density[known] > 0)).all():
        raise ValueError("contours must lie on the image, each with a density above 0.")
    log_density = np.log(np.where(known, density, density[known].min() / CONTOUR_DENSITY_RATIO))
    known[[0, -1]] = known[:, [0, -1]] = True
    return np.exp(interpolate(np.zeros(density.shape), log_density, known, beta=0))


def _validate_shape(shape: Sequence[int]) -> tuple[int, ...]:
    if len(shape) != 2 or not all(isinstance(n, int | np.integer) and n > 1 for n in shape):
        raise ValueError(f"shape must be the rows and columns of a 2-D image, not {shape}.")
    return tuple(map(int, shape))
