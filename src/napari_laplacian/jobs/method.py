"""The declaration of a method, from which its widget, recipe and command are derived."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from ..core.array_types import LabelArray
from ..core.parameters import Parameter, get_parameters
from ..core.progress import Progress
from ..methods.random_walker.preview import PreviewSlice
from .frames.frame import Frame, FrameOutputs
from .frames.inputs import InputSpec

type FramePreview = tuple[PreviewSlice | None, LabelArray]
"""Approximate labels of one slice, or of the whole frame if the slice is None."""


@dataclass(frozen=True)
class Method:
    """A public function, with the inputs, settings and outputs that it has in a `Job`.

    Attributes
    ----------
    name : str
        The name that the widgets display.
    solve_frame : callable
        ``solve_frame(frame, **settings)`` returns the outputs of one `Frame`. Its keywords that
        are annotated with a `Setting` are settings of the method.
    api_function : callable
        The public function that `solve_frame` calls. Its settings are also the method's.
    inputs : tuple of InputSpec
        The inputs other than the image.
    warm_up_kernels : callable
        ``warm_up_kernels(progress)`` solves small problems, to compile the kernels in advance.
    compute_preview : callable, optional
        ``compute_preview(frame, displayed_slice)`` returns approximate labels for live mode.
    estimate_peak_bytes : callable, optional
        The memory estimate of `api_function`. A method that has one supports the hierarchical
        route.
    image_is_labels : bool
        Whether the job's image is a label array.
    iteration_callback : callable, optional
        Called by an iterative method in the worker thread after each iteration, with the result
        and the outputs so far. It does not affect the result, so comparisons ignore it.
    """

    name: str
    solve_frame: Callable[..., FrameOutputs]
    api_function: Callable[..., Any]
    inputs: tuple[InputSpec, ...]
    warm_up_kernels: Callable[[Progress], None]
    compute_preview: Callable[[Frame, PreviewSlice | None], FramePreview | None] | None = None
    estimate_peak_bytes: Callable[..., int] | None = None
    image_is_labels: bool = False
    iteration_callback: Callable[..., None] | None = field(default=None, compare=False)

    def __call__(self, frame: Frame) -> FrameOutputs:
        frame = replace(frame, iteration_callback=self.iteration_callback)
        return self.solve_frame(frame, **frame.select_settings(self.solve_frame))

    @property
    def parameters(self) -> dict[str, Parameter]:
        return get_parameters(self.solve_frame) | get_parameters(self.api_function)

    @property
    def has_hierarchical_route(self) -> bool:
        return self.estimate_peak_bytes is not None
