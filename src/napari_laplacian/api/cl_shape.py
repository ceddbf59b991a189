"""`cl_shape`: segmentation with a shape prior."""

import warnings
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike

from ..core import memory_costs
from ..core.parameters import AdvancedSetting, Setting, validate_settings
from ..core.progress import Progress, scale_progress
from ..memory import DEFAULT_MEMORY_LIMIT, MemoryLimit, check_memory_limit
from ..methods.cl_shape.narrow_band import NarrowBand, crop_guide
from ..methods.cl_shape.segmentation import CLShapeResult, Projection, run_cl_shape
from ..shapes.fitting.hints import BoxHint, Hint, PointHint
from ..shapes.model import ShapeModel
from ..shapes.spatial_array import SpatialArray
from .graph_options import DEFAULT_BETA, DEFAULT_WEIGHTS, Beta, WeightsSetting
from .hierarchical_route import cut_volume
from .image_graph import GraphPlan
from .route_selection import prepare_route
from .validation import read_pixels, validate_finite_array, validate_numbers
from .volume import Volume

PriorStrength = Annotated[
    float,
    Setting(
        "Prior strength",
        "Higher values keep the outline closer to the shape, lower values let the image move it.",
        minimum=0.01,
        maximum=100,
    ),
]
ProjectionSetting = Annotated[
    Projection,
    AdvancedSetting(
        "Threshold by",
        "Threshold the corrected Fiedler vector to best match the shape, or cluster its values.",
    ),
]


@validate_settings
def cl_shape(
    image: ArrayLike | Volume,
    model: ShapeModel | ArrayLike,
    *,
    hint: ArrayLike | None = None,
    prior_strength: PriorStrength = 1.0,
    projection: ProjectionSetting = "cluster",
    spacing: ArrayLike | None = None,
    channel_axis: int | None = None,
    rgb: bool | None = None,
    mask: ArrayLike | None = None,
    weights: WeightsSetting = DEFAULT_WEIGHTS,
    beta: Beta = DEFAULT_BETA,
    memory_limit: MemoryLimit = DEFAULT_MEMORY_LIMIT,
    callback: Callable[[CLShapeResult], Any] | None = None,
    progress: Progress | None = None,
) -> CLShapeResult:
    """Segment one object of a known shape, by a normalized cut of a corrected Laplacian.

    The model is fitted across the whole image. Around the best fit, the method then seeks a bounded
    diagonal u that aligns the Fiedler vector of 𝓛 + diag(u) with the weighted fits, while the fits
    follow that vector's burn map (Algorithm 1 of [1]_).

    Parameters
    ----------
    image : array_like or Volume
        An image with 2 or 3 spatial axes. The model is fitted to the mean of its channels.
    model : ShapeModel or array_like
        A shape model, or a rough mask or probability map of the image's spatial shape.
    hint : (ndim,) or (2, ndim) array_like, optional
        A point inside the object, or two opposite corners of a box around it, in pixel
        coordinates. It applies only to a `ShapeModel`.
    prior_strength : float, optional
        A factor on the bound on u, from 0.01 to 100.
    projection : {"cluster", "shape"}, optional
        How the vector becomes a mask. "cluster" is the paper's C_Z, the discretization of [2]_.
        "shape" is its C_S, the threshold that correlates best with the fits.
    spacing : float or (ndim,) array_like, optional
        The pixel size along each axis, in the unit that the model was trained in.
    channel_axis, rgb, mask, weights, beta : optional
        The options of the graph. See `image_graph`. A model that was trained with images uses its
        learned weights instead of `weights`.
    callback : callable, optional
        Called with the intermediate `CLShapeResult` after each iteration.
    memory_limit, progress : optional
        See `image_graph`.

    Returns
    -------
    CLShapeResult
        `labels` (1 on the object), `support` and `is_supported`, `shape`, `guide`, `fiedler`,
        `plain_fiedler`, `correction`, `burn_map` and `cut_value`.

    Raises
    ------
    ValueError, TypeError
        If an argument is invalid, or if the model's dimension or scale does not match the image.
    TooLarge
        If an in-memory image, or the cut around the fitted shape, needs more than `memory_limit`.
        A `Volume` is solved within the limit.
    ConvergenceError
        If a solve does not reach its tolerance.

    Warns
    -----
    UserWarning
        If the image does not support the result.

    References
    ----------
    .. [1] D. Tolliver, G. L. Miller and R. T. Collins, "Corrected Laplacians: Closer Cuts and
           Segmentation with Shape Priors", Carnegie Mellon University, 2005.
    .. [2] S. X. Yu and J. Shi, "Multiclass spectral clustering", ICCV 2003, pp. 313-319.
           :DOI:`10.1109/ICCV.2003.1238361`

    Examples
    --------
    >>> y, x = np.ogrid[:48, :48]
    >>> disk = (y - 30) ** 2 + (x - 20) ** 2 < 100
    >>> bool((cl_shape(disk, ShapeModel.ellipse()).labels == disk).all())
    True
    """
    arguments = locals()
    if not isinstance(model, ShapeModel) and np.ndim(model) == 0:
        raise TypeError("model must be a ShapeModel or an array. Read a file with ShapeModel.load.")
    ndim = model.ndim if isinstance(model, ShapeModel) else np.ndim(model)
    plan = prepare_route(estimate_peak_bytes, arguments, ndim)
    _check_axes(plan.shape, ndim)
    if isinstance(plan, Volume):
        return cut_volume(plan, cl_shape, estimate_peak_bytes, arguments)

    pixels = read_pixels(np.asanyarray(plan.image), plan.layout, spacing, mask)
    intensity = pixels.channels.mean(axis=0, dtype=float)
    if pixels.mask is not None:
        intensity[~pixels.mask] = np.nan
    gray = SpatialArray(intensity, np.array(pixels.spacing))

    if isinstance(model, ShapeModel):
        _check_scale(model, gray)
        location = None if hint is None else _validate_hint(hint, gray)
        fits = model.fit_to_image(gray, location, scale_progress(progress, 0, 0.5))
        guide = fits.blend_interiors(fits.crop_image())
    elif hint is None:
        fits, guide = None, crop_guide(_validate_guide(model, gray))
    else:
        raise ValueError("hint applies to a ShapeModel, not to a mask, which locates the object.")
    cut_bytes = guide.values.size * memory_costs.SHAPE_CUT_BYTES_PER_PIXEL
    remedy = "Or pass Volume(image) or, in a dock, job or command, set the route to hierarchical."
    check_memory_limit(cut_bytes, memory_limit, remedy)
    interior = None if fits is None else fits.predict_interior()
    band = NarrowBand(guide, pixels, interior, weights, beta)
    progress = scale_progress(progress, 0.5, 1)
    result = run_cl_shape(band, fits, prior_strength, projection, callback, progress)
    if not result.is_supported:
        warnings.warn(
            f"The image shows little sign of this shape (support {result.support:.2f}). Check that "
            "the object is in the image and that the spacing is correct, or give a hint.",
            stacklevel=3,
        )
    return result


def estimate_peak_bytes(plan: GraphPlan, *, worst_case: bool = False, **_: Any) -> int:
    """Estimate the memory of the fit or, with `worst_case`, that of a cut of the whole image.

    The size of the region that is cut is known only after the fit.
    """
    fit_bytes = memory_costs.SHAPE_FIT_BYTES_PER_PIXEL + 8 * plan.layout.n_channels
    cut_bytes = memory_costs.SHAPE_CUT_BYTES_PER_PIXEL if worst_case else 0
    return plan.layout.n_pixels * max(fit_bytes, cut_bytes)


def _check_axes(shape: tuple[int, ...], ndim: int) -> None:
    if len(shape) != ndim:
        raise ValueError(
            f"model is {ndim}-D, but image has the spatial shape {shape}. Pass an image with "
            f"{ndim} spatial axes, such as one slice, and pass channel_axis if it has channels."
        )
    if ndim < 2 or min(shape) < 3:
        raise ValueError(
            f"image must be 2-D or 3-D with at least 3 pixels along each axis, but has shape "
            f"{shape}. Drop any axis of length 1."
        )


def _check_scale(model: ShapeModel, image: SpatialArray) -> None:
    radius, extent = model.distribution.size, np.linalg.norm(image.shape * image.spacing)
    if not model.any_size and not image.spacing.min() <= radius <= extent:
        raise ValueError(
            f"model has objects of radius {radius:.3g}, but at this spacing a pixel is "
            f"{image.spacing.min():.3g} and the image {extent:.3g} across. Give the voxel size "
            "(spacing) as in training: on the same scale, and with a unit only if that had one."
        )


def _validate_hint(hint: ArrayLike, image: SpatialArray) -> Hint:
    """Convert `hint` from pixels to a point or a box in the unit of the spacing."""
    ndim, corners = len(image.shape), validate_numbers("hint", hint)
    if corners.shape not in ((ndim,), (2, ndim)) or not np.isfinite(corners).all():
        raise ValueError(f"hint must be a {ndim}-D point or two corners of a box, not {hint!r}.")
    corners = np.sort(np.atleast_2d(corners), axis=0)
    if (corners[-1] < -0.5).any() or (corners[0] + 0.5 > image.shape).any():
        raise ValueError(f"hint lies outside the image of shape {image.shape}. Give it in pixels.")
    if len(corners) == 2 and (corners[1] - corners[0] < 1).any():
        raise ValueError("hint is a box less than a pixel thick. Extend it around the object.")
    positions = corners.clip(0, np.subtract(image.shape, 1)) * image.spacing
    return PointHint(positions) if len(corners) == 1 else BoxHint(positions)


def _validate_guide(guide: ArrayLike, image: SpatialArray) -> SpatialArray:
    """Return a mask or probability map on the grid of `image`, scaled to a maximum of 1."""
    values = validate_finite_array("model", guide, image.shape).astype(float)
    if values.min() < 0 or values.min() >= values.max() / 2:
        raise ValueError(
            "model, as a mask or probability map, must be high on the object, near 0 around it "
            f"and not negative, but ranges from {values.min():g} to {values.max():g}."
        )
    return image.with_values(values / values.max())
