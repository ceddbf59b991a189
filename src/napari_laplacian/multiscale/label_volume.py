"""The results of the hierarchical route, as lazy arrays."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from ..core.geometry import Geometry
from ..core.lazy_arrays import LazyArray
from ..core.progress import Progress
from ..core.slices import Shape, Window
from ..files import write_labels
from ..methods.random_walker.segmentation import DirichletResult
from .level_labels import MAX_CONFIDENCE, LevelLabels


class SpatialMetadata(NamedTuple):
    """An image's position in the world, which its labels are saved with."""

    geometry: Geometry
    nifti_header: Any = None


@dataclass(frozen=True, eq=False, repr=False)
class LabelVolume:
    """The labels of a `Volume`, which are read from the solved blocks on demand.

    Attributes
    ----------
    ids : ndarray of int, shape (n_labels,)
        The label ids, ascending.
    factors : tuple of tuple of int
        For each level, its downsampling factor along each axis.
    n_solved, n_reused : int
        The number of bricks that were solved, and that were reused from an earlier run.
    """

    ids: np.ndarray
    factors: tuple[Shape, ...]
    n_solved: int
    n_reused: int
    _labels: LevelLabels
    _id_offset: int  # by which the stored labels exceed `ids`
    _metadata: SpatialMetadata

    def __repr__(self) -> str:
        return f"<LabelVolume of {len(self.ids)} labels, shape {self._labels.level.shape}>"

    @property
    def levels(self) -> list[Any]:
        """The labels as dask arrays, finest first. Coarser levels subsample the finest."""
        return [self._make_level(factors, is_confidence=False) for factors in self.factors]

    @property
    def confidence(self) -> list[Any]:
        """The highest probability minus the second highest, on the same levels."""
        return [self._make_level(factors, is_confidence=True) for factors in self.factors]

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        progress: Progress | None = None,
    ) -> None:
        """Write the labels atomically, with the geometry of their image.

        Parameters
        ----------
        path : str or path-like
            Its extension selects the format. Only OME-Zarr stores any size, and all levels.
        overwrite : bool, optional
            Whether to replace an existing file.
        progress : callable, optional
            See `image_graph`.

        Raises
        ------
        FileExistsError
            If `path` exists and `overwrite` is false.
        """
        finest, *coarser = self.levels
        options: Any = {"coarser": coarser, "factors": self.factors[1:], "progress": progress}
        write_labels(Path(path), finest, *self._metadata, overwrite=overwrite, **options)

    def _make_level(self, factors: Shape, is_confidence: bool) -> Any:
        axes = zip(self._labels.level.shape, factors, strict=True)
        shape = tuple(-(-length // factor) for length, factor in axes)
        dtype = np.dtype(np.float32) if is_confidence else self.ids.dtype
        read = partial(self._read_window, factors, is_confidence)
        return LazyArray(read, shape, dtype, True).to_dask(self._labels.budget.chunk_side)

    def _read_window(self, factors: Shape, is_confidence: bool, window: Window) -> np.ndarray:
        window = tuple(
            slice(span.start * factor, (span.stop - 1) * factor + 1, (span.step or 1) * factor)
            for span, factor in zip(window, factors, strict=True)
        )
        labels, confidence = self._labels.read_window(window)
        if is_confidence:
            values = confidence / np.float32(MAX_CONFIDENCE)
        else:
            values = np.asarray(labels.clip(self._id_offset) - self._id_offset, self.ids.dtype)
        mask = self._labels.level.read_mask(window)
        return values if mask is None else values * mask


@dataclass(frozen=True)
class LazyDirichletResult(DirichletResult):
    """A seeded segmentation whose arrays are dask arrays."""

    @classmethod
    def from_volume(cls, volume: LabelVolume) -> Self:
        labels, confidence, ids = volume.levels[0], volume.confidence[0], volume.ids

        def iter_probabilities(indices: range) -> Iterator[Any]:
            if len(ids) > 2:
                raise ValueError(
                    "The hierarchical route stores only labels and confidence, which determine the "
                    f"probabilities of two labels but not of {len(ids)}. Use confidence, or crop."
                )
            for label in ids[indices]:
                yield (labels == label) * confidence + (labels != 0) * (1 - confidence) / len(ids)

        return cls(labels, ids, confidence, iter_probabilities, volume=volume)

    @cached_property
    def probabilities(self) -> Any:
        return np.stack(list(self._iter_probabilities(range(len(self.label_ids)))))  # stays lazy
