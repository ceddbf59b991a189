"""Settings that add a diagnostic output, and are shared by several methods."""

from dataclasses import replace
from typing import Annotated

from ...api.image_graph import image_graph
from ...core.parameters import AdvancedSetting
from ...core.progress import scale_progress
from ..frames.frame import Frame, FrameOutputs, OutputKind

ShowConfidence = Annotated[
    bool, AdvancedSetting("Show confidence", "Add a layer that is dark where confidence is low.")
]
ShowEdgeWeights = Annotated[
    bool, AdvancedSetting("Show edge weights", "Add a layer with the graph's edge weights.")
]
ShowCorrection = Annotated[
    bool, AdvancedSetting("Show correction", "Add the correction of the Laplacian's diagonal.")
]


def add_edge_weights(outputs: FrameOutputs, frame: Frame) -> FrameOutputs:
    """Return `outputs` with the edge map of the frame's graph, if the job requests it."""
    if not frame.settings.get("edge_weights"):
        return outputs
    frame = replace(frame, progress=scale_progress(frame.progress, 1, 1))
    graph = image_graph(frame.image, **frame.make_keywords(image_graph))
    return outputs | {"edge weights": (OutputKind.FIELD, graph.edge_map())}
