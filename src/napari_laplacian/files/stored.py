"""Types that all file formats share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..core.geometry import Geometry

if TYPE_CHECKING:
    from nibabel.nifti1 import Nifti1Header


class UnsupportedFileError(ValueError):
    """A file that may be valid but cannot be opened. The message includes the remedy."""


@dataclass(frozen=True)
class Stored:
    """The contents of an image or label file, independent of its format.

    Parameters
    ----------
    data : ndarray, dask array or zarr array, shape ([channels,] ...[, colors])
        The pixels, in the viewer's axis order.
    geometry : Geometry
        The world coordinates of `data`, excluding any channel axis and color axis.
    is_labels : bool
        Whether the values are label ids.
    rgb : bool
        Whether the last axis is color.
    channels : tuple of str
        The channel names. If there are any, the first axis is the channel axis.
    nifti : nibabel.Nifti1Header, optional
        The header of the scan that `data` is aligned with, including the scan's true affine.
    coarser : sequence of arrays
        The remaining levels of a pyramid, from fine to coarse.
    factors : sequence of sequence of int, shape (len(coarser), ndim)
        The downsampling factors of each coarser level. By default they are derived from the shapes.

    Examples
    --------
    >>> import numpy as np
    >>> Stored(np.zeros((4, 6)), Geometry.from_components(2, scale=(2, 0.5))).geometry.spacing
    (2.0, 0.5)
    """

    data: Any
    geometry: Geometry
    is_labels: bool = False
    rgb: bool = False
    channels: tuple[str, ...] = ()
    nifti: Nifti1Header | None = None
    coarser: Sequence[Any] = ()
    factors: Sequence[Sequence[int]] = ()


def make_channel_names(names: Sequence[str | None], count: int) -> tuple[str, ...]:
    """Return `count` channel names, numbering the channels that `names` omits."""
    names_by_index = dict(enumerate(names))
    return tuple(names_by_index.get(index) or f"channel {index + 1}" for index in range(count))
