"""The arguments and the outputs of a method for one frame."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any, TypedDict

import numpy as np

from ...api.dirichlet import InteractiveSegmenter
from ...core.array_types import BoolArray, Float64Array
from ...core.parameters import get_parameters
from ...core.progress import Progress
from ...methods.partitioning.result import CutResult
from ...methods.random_walker.uncertainty import UncertainLocation
from ..axes import FrameIndex
from .inputs import MASK


class OutputKind(StrEnum):
    """The meaning of an output's values, which determines how it is displayed and saved."""

    LABELS = auto()
    """Integer region ids."""
    FRACTION = auto()
    """Values from 0 to 1, such as probabilities."""
    FIELD = auto()
    """Scalar values of any range."""
    IMAGE = auto()
    """A modified copy of the input image, with the same channels."""


type FrameOutputs = dict[str, tuple[OutputKind, np.ndarray | CutResult]]
"""One frame's outputs by name, the primary one first. A `CutResult` represents its labels."""


class EmptyInputError(ValueError):
    """A required input is empty in one frame. The job skips the frame and solves the others."""


class FrameCache(TypedDict, total=False):
    """State that a method stores for the interactive session, valid while the pixels are equal."""

    segmenter: tuple[InteractiveSegmenter, dict[str, Any], BoolArray | None]
    """The segmenter, with the graph settings and the mask that it was built with."""
    uncertainty: UncertainLocation


type FrameCaches = Mapping[FrameIndex, FrameCache]


@dataclass(frozen=True)
class Frame:
    """One image or volume, possibly lazy, with any channels on its last axis.

    `inputs` are arrays on the frame's pixels, by input name. `unit` is the unit of `spacing`.
    `node_points` are the unrounded pixel coordinates of the Nodes input, if it is a point set.
    `rgb_inputs` names the inputs with a trailing color axis. `iteration_callback` is that of
    the `Method`.
    """

    image: Any
    spacing: tuple[float, ...]
    rgb: bool
    inputs: Mapping[str, np.ndarray]
    settings: Mapping[str, Any]
    progress: Progress
    unit: str
    node_points: Float64Array | None = None
    rgb_inputs: frozenset[str] = frozenset()
    cache: FrameCache = field(default_factory=FrameCache)
    iteration_callback: Callable[..., None] | None = None

    @property
    def has_channels(self) -> bool:
        return np.ndim(self.image) > len(self.spacing)

    @property
    def mask(self) -> BoolArray | None:
        return self.inputs.get(MASK.name)

    def apply_mask(self, values: np.ndarray) -> BoolArray:
        """Return a boolean array that is True where `values` are nonzero inside the mask."""
        return np.asarray(values != 0 if self.mask is None else (values != 0) & self.mask)

    def require_nonempty_mask(self) -> None:
        if self.mask is not None and not self.mask.any():
            raise EmptyInputError("The mask is empty on the image. Paint it, or choose none.")

    def select_settings(self, function: Callable[..., Any]) -> dict[str, Any]:
        """Return the settings that `function` declares."""
        parameters = get_parameters(function)
        return {name: value for name, value in self.settings.items() if name in parameters}

    def make_keywords(self, function: Callable[..., Any]) -> dict[str, Any]:
        """Return the keyword arguments for calling a public function on this frame's image."""
        return {
            "spacing": self.spacing,
            "channel_axis": -1 if self.has_channels else None,
            "rgb": self.rgb,
            "mask": self.mask,
            "progress": self.progress,
            **self.select_settings(function),
        }
