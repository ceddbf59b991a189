"""One output of a job."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..core.slices import Window, get_slices_shape
from ..methods.partitioning.result import CutResult
from .axes import FrameIndex
from .frames.frame import OutputKind
from .job import Job
from .measurements import SizeTable, measure_label_sizes
from .sources import Raster, compute_checksum


@dataclass(frozen=True)
class JobOutput:
    """One array that `run` returns, aligned with the job's image.

    Attributes
    ----------
    kind : OutputKind
        The meaning of the values.
    raster : Raster
        The array and its geometry. On the hierarchical route, labels are a pyramid of dask arrays.
    cuts : dict of {tuple of int: CutResult}
        For the labels of an unseeded cut, the cut of each frame, as far as the memory limit allows.
    job : Job or None
        The job that reproduces this output, and is saved as its recipe. None for a preview.
    solved_window : tuple of slice or None
        The part of ``raster.data`` that was solved, or None if it covers the whole image.
    route_summary : str
        On the hierarchical route, the numbers of solved and reused blocks.
    """

    kind: OutputKind
    raster: Raster
    cuts: dict[FrameIndex, CutResult] = field(default_factory=dict)
    job: Job | None = None
    solved_window: Window | None = None
    route_summary: str = ""

    @classmethod
    def from_array(
        cls, job: Job, kind: OutputKind, result: np.ndarray, window: Window | None = None
    ) -> Self:
        """Wrap an array on ``job.layout.result_window``. `window` is its part that was solved."""
        raster, window = job.layout.make_raster(result), window or job.layout.window_in_result
        if get_slices_shape(window) == job.layout.grid.shape:
            return cls(kind, raster, job=job)
        if raster.geometry.ndim > len(window):
            window = job.layout.insert_channel_slice(window)
        return cls(kind, raster, job=job, solved_window=window)

    @property
    def is_hierarchical(self) -> bool:
        return self.job is not None and self.job.route == "hierarchical"

    @cached_property
    def size_table(self) -> SizeTable | None:
        """The sizes of in-memory labels. Slow for a volume, so the worker thread reads it first."""
        if self.job and self.kind == OutputKind.LABELS and isinstance(self.raster.data, np.ndarray):
            return measure_label_sizes(self.raster, self.job.axes)
        return None

    @cached_property
    def checksum(self) -> int:
        return compute_checksum(self.raster.data)

    def composite_over(self, previous: np.ndarray) -> Self:
        """Return a copy that has the values of `previous` outside `solved_window`."""
        if self.solved_window is None:
            return self
        data = previous.astype(np.result_type(previous, self.raster.data))
        data[self.solved_window] = self.raster.data[self.solved_window]
        return replace(self, raster=replace(self.raster, data=data))
