"""Seeds as a list of pixels, which is small for any volume and survives downsampling."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..core.slices import Window, get_slice_bounds, get_slices_shape
from .level import PyramidLevel


@dataclass(frozen=True)
class SeedPoints:
    """Seeds as a list of pixels, for an image whose seed array would be too large.

    Parameters
    ----------
    coordinates : array_like of shape (n, ndim)
        The pixel index of each seed. Fractional coordinates are rounded.
    ids : array_like of int, shape (n,)
        The label of each seed. Seeds with the id 0 are ignored.

    Examples
    --------
    >>> from napari_laplacian import dirichlet
    >>> dirichlet([0, 0, 0, 0, 9, 9], SeedPoints([[0], [5]], [3, 7])).labels.tolist()
    [3, 3, 3, 3, 7, 7]
    """

    coordinates: np.ndarray
    ids: np.ndarray

    @classmethod
    def from_parts(cls, parts: Iterable[Self], ndim: int) -> Self:
        """Join `parts`, which may be empty, with their ids in the smallest dtype."""
        parts = [cls(np.empty((0, ndim), np.intp), np.empty(0, np.uint8)), *parts]
        ids = np.concatenate([part.ids for part in parts])
        ids = ids.astype(np.min_scalar_type(ids.max(initial=0)))
        return cls(np.concatenate([part.coordinates for part in parts]), ids)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: np.ndarray | slice) -> Self:
        return type(self)(self.coordinates[index], self.ids[index])

    def project_to_level(self, level: PyramidLevel, source: PyramidLevel) -> Self:
        """Map the seeds from `source` to `level`, sorted. The rarer label wins a shared pixel."""
        indices = level.locate_indices(source, self.coordinates.T)
        _, inverse, counts = np.unique(self.ids, return_inverse=True, return_counts=True)
        order = np.argsort(counts[inverse], kind="stable")
        _, first = np.unique(np.ravel_multi_index(indices, level.shape)[order], return_index=True)
        return type(self)(np.transpose(indices), self.ids)[order[first]]

    def crop_to_window(self, window: Window) -> Self:
        """Select the seeds in `window`, relative to it. They must be sorted along axis 0."""
        start, stop = get_slice_bounds(window)
        rows = self[slice(*np.searchsorted(self.coordinates[:, 0], [start[0], stop[0]]))]
        inside = rows[((rows.coordinates >= start) & (rows.coordinates < stop)).all(axis=1)]
        return type(self)(inside.coordinates - start, inside.ids)

    def rasterize_window(self, window: Window) -> np.ndarray:
        seeds = self.crop_to_window(window)
        image = np.zeros(get_slices_shape(window), self.ids.dtype)
        image[*seeds.coordinates.T] = seeds.ids
        return image
