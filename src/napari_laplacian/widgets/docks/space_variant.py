"""The Space-variant view dock: an image resampled on a retina or on superpixels."""

from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels, Points, Shapes, Vectors

from ...api.region_graph import region_graph
from ...api.retina import sample_contours
from ...jobs.job import Job
from ...jobs.methods.space_variant import DENSITY, FIXATION, RETINA, SUPERPIXELS
from ...jobs.sources import PointSet, Source
from ..controls.job_form import JobForm
from ..controls.layer_selector import InputSelector
from ..controls.layout import create_row
from ..execution.solve_controller import Outputs
from ..layers.active_tool import activate_layer, preserve_active_tool
from ..layers.conversion import get_layer_geometry
from ..layers.results import ResultLayers
from ..layers.roles import find_overlay, replace_overlay
from .method_base import MethodWidget

_ELLIPSE_ANGLES = np.linspace(0, 2 * np.pi, 64, endpoint=False)[:, np.newaxis]


class _DensitySelector(InputSelector):
    """Read a Shapes layer as points along its contours, which a recipe can store."""

    @property
    def has_point_values(self) -> bool:
        return super().has_point_values or isinstance(self.box.layer, Shapes)

    def read_source(self) -> Source:
        if not isinstance(layer := self.box.layer, Shapes):
            return super().read_source()
        contours = [
            _sample_ellipse(vertices) if shape_type == "ellipse" else vertices
            for vertices, shape_type in zip(layer.data, layer.shape_type, strict=True)
        ]
        levels = None if self.column.value is None else layer.features[self.column.value]
        points, values = sample_contours(contours, levels)
        return PointSet(points, get_layer_geometry(layer), values)


def _sample_ellipse(corners: Any) -> Any:
    center, (first_axis, second_axis) = corners.mean(axis=0), (corners[[1, 3]] - corners[0]) / 2
    return center + np.cos(_ELLIPSE_ANGLES) * first_axis + np.sin(_ELLIPSE_ANGLES) * second_axis


def _compute_graph_data(cells: Labels) -> dict[str, Any]:
    """Return the data of the graph overlays: cell centers, and vectors between adjacent cells."""
    graph = region_graph(cells.data, neighbours="touching")
    centers, (_, tails, heads, _) = graph.coordinates, graph.edges
    vectors = np.stack([centers[tails], centers[heads] - centers[tails]], axis=1)
    return {"nodes": centers, "edges": vectors}


class SpaceVariantWidget(MethodWidget):
    def __init__(self, napari_viewer: ViewerModel) -> None:
        inputs = {
            DENSITY: _DensitySelector(napari_viewer, DENSITY, (Image, Shapes, Points, Labels)),
            FIXATION: InputSelector(napari_viewer, FIXATION, (Points,)),
        }
        super().__init__(JobForm(napari_viewer, [RETINA, SUPERPIXELS], inputs), "cell")
        self.fixation_button = self.runner.create_button(
            "Move fixation", "Drag the yellow point, and the view follows it.", self._edit_fixation
        )
        self.graph_button = self.solver.create_result_button(
            "Show nodes and edges", "Add the current graph as two layers.", self._show_graph
        )
        self.input_tools.append(create_row(self.fixation_button, self.graph_button))

    def request_solve(self) -> None:
        if self.solver.live.is_enabled and self.runner.is_busy:
            # Otherwise a drag would cancel every solve.
            self.runner.call_when_done(self.request_solve)
        else:
            super().request_solve()

    def describe_results(self, job: Job, outputs: Outputs) -> list[str]:
        return ["To segment these cells, choose their labels as Nodes in another widget."]

    def show_results(self, job: Job, layers: ResultLayers, outputs: Outputs) -> list[str]:
        previous_cells = layers.find_layer("labels")
        was_visible = previous_cells is not None and previous_cells.visible
        messages = super().show_results(job, layers, outputs)
        cells: Any = layers.find_layer("labels")
        cells.visible = was_visible  # thousands of colors would hide the resampled image
        key = str(cells.unique_id)
        overlays = {name: find_overlay(self.viewer, name, key) for name in ("nodes", "edges")}
        if any(overlays.values()):
            for name, data in _compute_graph_data(cells).items():
                if layer := overlays[name]:  # in place, because a new layer would end the drag
                    layer.data, layer.editable = data, False
        return messages

    def _edit_fixation(self) -> None:
        self.form.method_box.value, box = RETINA, self.form.inputs[FIXATION].box
        if box.layer is None:
            layer = self.form.image.add_points_layer(FIXATION.name)
            point = np.array(layer.world_to_data(self.viewer.dims.point))
            point[-2:] = np.array(self.form.image.read_image()[0].shape[-2:]) // 2
            layer.add(point)
            box.select_layer(layer)
        activate_layer(self.viewer, box.layer, "select")
        self.solver.live.checkbox.value = True

    def _show_graph(self) -> None:
        cells = self.solver.get_final_labels()
        if cells.ndim != len(cells.metadata["recipe"].job.layout.frame_axes):
            raise ValueError("Nodes and edges are shown for one image or volume, not for a stack.")
        data, width = _compute_graph_data(cells), max(cells.data.shape) / 1000
        geometry = get_layer_geometry(cells).to_layer_kwargs()
        edge_style = {"edge_width": width, "edge_color": "cyan", "vector_style": "line"}
        node_style = {"size": 3 * width, "face_color": "magenta", "border_color": "magenta"}
        edges = Vectors(data["edges"], name="edges", **edge_style, **geometry)
        nodes = Points(data["nodes"], name="nodes", **node_style, **geometry)
        with preserve_active_tool(self.viewer):
            for layer in (edges, nodes):
                replace_overlay(self.viewer, layer, str(cells.unique_id))
            if (fixation := self.form.inputs[FIXATION].box.layer) is not None:  # keep it on top
                layers = self.viewer.layers
                layers.move(layers.index(fixation), len(layers))
