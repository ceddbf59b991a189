"""The job method that interpolates labels between labeled slices."""

from typing import Annotated

import numpy as np

from ...api.fill_slices import fill_slices
from ...core.parameters import AdvancedSetting
from ...core.progress import Progress
from ..frames.frame import EmptyInputError, Frame, FrameOutputs, OutputKind
from ..frames.inputs import MASK, InputSpec, read_raster_labels
from ..method import Method
from .diagnostics import ShowConfidence

SLICES = InputSpec(
    "slices",
    "Labelled slices",
    "Labels on a few slices, each of them complete: its unlabeled pixels are background.",
    read_raster_labels,
)

SliceAxis = Annotated[
    int | None,
    AdvancedSetting("Slice axis", "The spatial axis normal to the slices.", minimum=0, maximum=2),
]


def _fill_slices(
    frame: Frame, *, axis: SliceAxis = None, confidence: ShowConfidence = False
) -> FrameOutputs:
    labels = frame.inputs[SLICES.name]
    if labels.ndim < 3:
        raise ValueError(
            f"Filling between slices needs a volume, not {labels.ndim} spatial axes. Work on all "
            "slices, and check that the axis across them is set as Z."
        )
    if not labels.any():
        raise EmptyInputError("No slice is labeled. Paint the whole object on a few slices.")
    result = fill_slices(frame.image, labels, axis=axis, **frame.make_keywords(fill_slices))
    outputs: FrameOutputs = {"labels": (OutputKind.LABELS, result.labels)}
    if confidence:
        outputs["confidence"] = OutputKind.FRACTION, result.confidence
    return outputs


def _warm_up_kernels(progress: Progress) -> None:
    # The solver drops the interior of the labeled slices only if they are most pixels.
    for depth in [16, 3]:
        image = np.random.default_rng(0).random((depth, 64, 64))  # large enough for the multigrid
        labels = np.indices(image.shape)[-1] < 32
        fill_slices(image, labels, [0, depth - 1], rgb=False, progress=progress)


FILL_SLICES = Method(
    "Fill between slices", _fill_slices, fill_slices, (SLICES, MASK), _warm_up_kernels
)
