"""An image that need not fit in memory."""

import itertools
import os
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..core.array_types import check_real_dtype
from ..core.geometry import Geometry
from ..core.parameters import validate_settings
from ..core.progress import Progress, ignore_progress, scale_progress
from ..core.slices import Shape
from ..files import read_image
from ..memory import DEFAULT_MEMORY_LIMIT, MemoryLimit
from ..multiscale.driver import MultiscaleDriver
from ..multiscale.label_volume import LabelVolume, SpatialMetadata
from ..multiscale.level import PyramidLevel
from ..multiscale.memory_budget import MemoryBudget
from ..multiscale.pyramid import ImagePyramid
from ..multiscale.scratch_directory import ScratchDirectory
from . import graph_options, validation


class Volume:
    """An image for the hierarchical route: solved on a coarse level, then refined in bricks.

    `dirichlet`, `ncut`, `isoperimetric`, `corrected_ncut` and `cl_shape` accept it in place of an
    image. It caches their work, so that after a new stroke only the affected bricks are solved
    again. If the image's pixels change, create a new `Volume`.

    Parameters
    ----------
    image : array_like or list of array_like
        A dask, zarr or NumPy array, or the levels of a pyramid, finest first.
    spacing, channel_axis, rgb, mask : optional
        See `image_graph`. The mask may be a lazy array too.
    folder : str or path-like, optional
        The directory for solved bricks, from which an interrupted run resumes. Every worker of a
        cluster must have access to it. The default is a temporary directory.

    Attributes
    ----------
    shape : tuple of int
        The spatial shape of the finest level.

    Raises
    ------
    ValueError, TypeError
        If an argument is invalid.

    References
    ----------
    .. [1] Drees et al., "Hierarchical Random Walker Segmentation for Large
           Volumetric Biomedical Images", 2022. :doi:`10.1109/TIP.2022.3185551`

    Examples
    --------
    >>> from napari_laplacian import dirichlet
    >>> image = np.arange(4000) > 1234
    >>> seeds = np.zeros(4000, int)
    >>> seeds[[0, -1]] = 1, 2
    >>> int((dirichlet(Volume(image), seeds).labels == 1).sum())
    1235
    """

    def __init__(
        self,
        image: Any,
        *,
        spacing: ArrayLike | None = None,
        channel_axis: int | None = None,
        rgb: bool | None = None,
        mask: Any = None,
        folder: str | os.PathLike[str] | None = None,
    ) -> None:
        arrays = image if validation.is_pyramid(image) else [image]
        finest, *coarser = (validate_lazy_array("image", array) for array in arrays)
        _check_pyramid([finest, *coarser])
        mask = None if mask is None else validate_lazy_array("mask", mask)
        ndim = validation.infer_spatial_ndim(mask, spacing)
        layout = validation.infer_layout(finest.shape, channel_axis, rgb, ndim)
        self.shape, axis = layout.shape, layout.channel_axis
        mask = None if mask is None else validate_lazy_array("mask", mask, self.shape)
        if np.ma.is_masked(arrays[0]):
            hidden = np.ma.getmaskarray(arrays[0]).any(axis=() if axis is None else axis)
            mask = ~hidden if mask is None else ~hidden & (np.asarray(mask) != 0)
        steps = validation.validate_spacing(spacing, len(self.shape))

        directory = None if folder is None else Path(folder)
        if directory and directory.is_file():
            raise ValueError(f"folder must be a directory, but {directory} is a file.")
        if directory:
            directory.mkdir(parents=True, exist_ok=True)
        factors, scratch = (1,) * len(steps), ScratchDirectory(directory)
        level = PyramidLevel(finest, factors, steps, axis, layout.is_rgb, scratch, mask)
        self._pyramid = ImagePyramid(level, coarser, directory)
        self._metadata = SpatialMetadata(Geometry.from_components(len(steps), scale=steps))
        is_rgb_inferred = layout.is_rgb and channel_axis is None and rgb is None and ndim is None
        self._grayscale_source = (image, directory) if is_rgb_inferred else None

    @classmethod
    def open(
        cls,
        path: str | os.PathLike[str],
        *,
        spacing: ArrayLike | None = None,
        mask: Any = None,
        folder: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Open an image file. Labels are saved with the file's geometry.

        Parameters
        ----------
        path : str or path-like
            An OME-Zarr, whose pyramid is used, or any other supported file with one time frame.
            A compressed TIFF or NIfTI file is read into memory.
        spacing : float or (ndim,) array_like, optional
            Replaces the file's pixel size.
        mask, folder : optional
            See `Volume`.

        Returns
        -------
        Volume

        Raises
        ------
        ValueError
            If the file is damaged, or is a time series.
        """
        stored = read_image(Path(path))
        geometry = stored.geometry
        if geometry.ndim > 3 or {"t", "time"} & set(map(str.lower, geometry.axis_labels)):
            raise ValueError(
                f"{Path(path).name} has several frames. Create a Volume from each frame's array, "
                "or use the command line."
            )
        if spacing is not None:
            geometry = geometry.with_spacing(validation.validate_spacing(spacing, geometry.ndim))
        volume = cls(
            [stored.data, *stored.coarser] if stored.coarser else stored.data,
            spacing=geometry.spacing,
            channel_axis=0 if stored.channels else None,
            rgb=stored.rgb,
            mask=mask,
            folder=folder,
        )
        volume._metadata = SpatialMetadata(geometry, stored.nifti)
        return volume

    def __repr__(self) -> str:
        return f"<Volume of shape {self.shape}>"

    @property
    def finest(self) -> PyramidLevel:
        return self._pyramid.finest

    def reduced(
        self,
        max_pixels: float,
        memory_limit: MemoryLimit = DEFAULT_MEMORY_LIMIT,
        progress: Progress | None = None,
    ) -> PyramidLevel:
        """Return the finest pyramid level within a size limit, and compute it if necessary.

        Parameters
        ----------
        max_pixels : float
            The largest number of pixels that the level may have.
        memory_limit, progress : optional
            See `image_graph`.

        Returns
        -------
        PyramidLevel
            It has a `shape`, downsampling `factors`, and `array()`, which reads its pixels.

        Examples
        --------
        >>> level = Volume(np.zeros((40, 60))).reduced(1000)
        >>> level.shape, level.factors
        ((20, 30), (2, 2))
        """
        budget = MemoryBudget.from_limit(memory_limit, self.finest)
        return self._pyramid.build_levels(max_pixels, budget, progress or ignore_progress)[-1]

    @validate_settings
    def refine(
        self,
        labels: ArrayLike,
        level: PyramidLevel,
        *,
        weights: graph_options.WeightsSetting = graph_options.DEFAULT_WEIGHTS,
        beta: graph_options.Beta = graph_options.DEFAULT_BETA,
        memory_limit: MemoryLimit = DEFAULT_MEMORY_LIMIT,
        callback: Callable[[LabelVolume], Any] | None = None,
        progress: Progress | None = None,
    ) -> LabelVolume:
        """Upsample labels from a coarse level, and move their boundaries onto the image's edges.

        Parameters
        ----------
        labels : array_like of int
            Labels of shape `level.shape`. 0 is an ordinary label.
        level : PyramidLevel
            A level that `reduced` returned.
        weights, beta, memory_limit, progress : optional
            See `image_graph`.
        callback : callable, optional
            Called with the `LabelVolume` so far after each level but the finest.

        Returns
        -------
        LabelVolume
            The labels at full resolution.

        Raises
        ------
        ValueError
            If `level` matches no level of this volume, or `labels` does not have its shape.
        """
        labels = validation.validate_label_ids("labels", labels, level.shape)
        return self.create_driver(locals(), (0, 1), callback).refine_labels(labels, level)

    def create_driver(
        self,
        arguments: Mapping[str, Any],
        progress_range: tuple[float, float],
        callback: Callable[[LabelVolume], Any] | None = None,
    ) -> MultiscaleDriver:
        """Create the driver for a call's `weights`, `beta`, `memory_limit` and `progress`."""
        budget = MemoryBudget.from_limit(arguments["memory_limit"], self.finest)
        report = scale_progress(arguments["progress"], *progress_range)
        settings = arguments["weights"], float(arguments["beta"])
        return MultiscaleDriver(self._pyramid, self._metadata, budget, *settings, callback, report)

    def match_ndim(self, ndim: int | None) -> Volume:
        """Return this volume, as 3-D grayscale if `ndim` refutes the guess that it is RGB."""
        return (self._grayscale or self) if ndim == len(self.shape) + 1 == 3 else self

    @cached_property
    def _grayscale(self) -> Volume | None:
        source = self._grayscale_source
        return source and Volume(source[0], rgb=False, folder=source[1])


def validate_lazy_array(name: str, array: Any, shape: Shape | None = None) -> Any:
    """Check an array without reading it. Anything but a lazy array is converted to NumPy."""
    if isinstance(array, str | os.PathLike) or hasattr(array, "arrays"):
        raise TypeError(f"{name} must be an array. Open a file or a zarr group with Volume.open.")
    array = array if validation.is_lazy(array) else np.asarray(array)
    if np.isnan(array.shape).any():
        raise ValueError(f"{name} has the unknown shape {array.shape}. Call compute_chunk_sizes().")
    check_real_dtype(name, array.dtype)
    validation.check_shape(name, array, shape or array.shape)
    return array


def _check_pyramid(levels: list[Any]) -> None:
    for fine, coarse in itertools.pairwise(level.shape for level in levels):
        if len(coarse) != len(fine) or coarse == fine or np.greater(coarse, fine).any():
            raise ValueError(f"image's levels must decrease in size, but {coarse} follows {fine}.")
