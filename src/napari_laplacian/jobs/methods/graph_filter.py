"""The job method that filters an image along the edges of a graph."""

import numpy as np

from ...api.graph_filter import graph_filter
from ...core.progress import Progress
from ..frames.frame import Frame, FrameOutputs, OutputKind
from ..frames.inputs import MASK
from ..frames.nodes import NODES, prepare_image_or_graph
from ..method import Method


def _filter_image(frame: Frame) -> FrameOutputs:
    image_or_graph, keywords = prepare_image_or_graph(frame, graph_filter)
    image = np.asarray(frame.image)
    result = graph_filter(image_or_graph, image, **keywords)
    kind = frame.settings.get("kind", "low-pass")
    if kind in ("edges", "high-pass"):
        if frame.has_channels and not frame.rgb:
            channels = enumerate(np.moveaxis(result, -1, 0), start=1)
            return {f"{kind} {number}": (OutputKind.FIELD, array) for number, array in channels}
        return {kind: (OutputKind.FIELD, result.mean(axis=-1) if frame.has_channels else result)}
    if frame.mask is not None and NODES.name not in frame.inputs:
        result[~frame.mask] = image[~frame.mask]
    if frame.rgb and image.dtype.kind in "iu":  # napari infers an RGB image's range from its dtype
        result = result.round().clip(0, np.iinfo(image.dtype).max).astype(image.dtype)
    return {kind: (OutputKind.IMAGE, result)}


def _warm_up_kernels(progress: Progress) -> None:
    graph_filter(np.eye(8), progress=progress)


GRAPH_FILTER = Method("Graph filter", _filter_image, graph_filter, (NODES, MASK), _warm_up_kernels)
