"""The form that converts between controls and a `Job`, generated from method declarations."""

from collections.abc import Mapping, Sequence
from typing import Any

from magicgui.widgets import ComboBox, Widget
from napari.components import ViewerModel
from napari.layers import Image, Layer, Points

from ...jobs.frames.inputs import InputSpec
from ...jobs.frames.nodes import NODES
from ...jobs.job import Job
from ...jobs.method import Method
from ...jobs.sources import FileOrigin, PointSet, Source
from ..layers.annotation_layer import add_labels_layer
from ..layers.conversion import FILE_ORIGIN_KEY, make_layer_keywords
from ..layers.point_clusters import ensure_image_for_points
from ..layers.roles import LayerRole, get_role, is_result
from .layer_selector import InputSelector
from .layout import create_collapse_button, create_column
from .parameter_controls import create_control, read_control, write_control
from .region_selector import RegionSelector

_CHANNEL_NAME = "channel"


class JobForm:
    """Controls for the image, inputs and settings of `methods`, with advanced ones collapsed.

    Methods share a control wherever they declare the same input or parameter. `custom_inputs`
    and `custom_controls`, keyed by parameter name, replace the generated ones.
    """

    def __init__(
        self,
        viewer: ViewerModel,
        methods: Sequence[Method],
        custom_inputs: Mapping[InputSpec, InputSelector] = {},
        custom_controls: Mapping[str, Any] = {},
    ) -> None:
        self.viewer = viewer
        self.method_box = ComboBox(label="Task", choices=[(item.name, item) for item in methods])
        self.image = RegionSelector(viewer, self.method)
        specs = dict.fromkeys(spec for method in methods for spec in method.inputs)
        self.inputs = {
            spec: custom_inputs.get(spec) or InputSelector(viewer, spec)
            for spec in sorted(specs, key=lambda spec: not spec.required)
        }
        parameters = (parameter for method in methods for parameter in method.parameters.values())
        self._controls = {
            parameter: custom_controls.get(parameter.name) or create_control(parameter)
            for parameter in dict.fromkeys(parameters)
        }
        basic_rows = [self.method_box, *self.image.rows] if len(methods) > 1 else [*self.image.rows]
        advanced_rows: list[Widget] = list(self.image.advanced_rows)
        for selector in self.inputs.values():
            basic_rows += selector.box, selector.column
            selector.box.changed.connect(self._update_rows)
        for parameter, control in self._controls.items():
            (advanced_rows if parameter.setting.advanced else basic_rows).append(control)
        self.advanced = create_column(*advanced_rows, labels=True)
        tooltip = "Additional outputs, and settings that seldom change."
        self.collapse_button = create_collapse_button(self.advanced, tooltip)
        basic = create_column(*basic_rows, labels=True)
        self.widget = create_column(basic, self.collapse_button, self.advanced)
        self.method_box.changed.connect(self._update_rows)
        if NODES in self.inputs:
            self.inputs[NODES].box.changed.connect(self.select_image_for_points)
        self._update_rows()

    @property
    def method(self) -> Method:
        method: Method = self.method_box.value
        return method

    @property
    def input_layers(self) -> list[Layer]:
        """The selected layers other than the image and its channels."""
        boxes = [*(self.inputs[spec].box for spec in self.method.inputs), self.image.bounds.box]
        return [box.layer for box in boxes if box.layer is not None]

    @property
    def layers(self) -> list[Layer]:
        """Every layer that the job reads."""
        return [self.image.box.layer, *self.image.channels.layers, *self.input_layers]

    def get_control(self, name: str) -> Any:
        """Return the control for the parameter `name` of the selected method."""
        return self._controls[self.method.parameters[name]]

    def read_job(self) -> Job:
        """Return the job that the form describes. It refers to the layers' arrays, uncopied."""
        self.image.apply_voxel_size(self.input_layers)
        job_fields = self.image.read_job_fields()
        specs = (spec for spec in self.method.inputs if self.inputs[spec].box.layer is not None)
        sources = {spec.name: self.inputs[spec].read_source() for spec in specs}
        settings = {name: read_control(self.get_control(name)) for name in self.method.parameters}
        return Job(self.method, inputs=sources, settings=settings, **job_fields)

    def load_job(self, job: Job, image_layer: Image, *, apply_voxel_size: bool = False) -> None:
        """Set every control from `job`, and add a layer for each of its inputs."""
        self.method_box.value = job.method
        self.image.box.select_layer(image_layer)
        self.image.axes_edit.value = job.axes.letters
        for spec in job.method.inputs:
            self.inputs[spec].box.select_layer(None)
        if apply_voxel_size:
            geometry = job.axes.get_spatial_geometry(job.image.geometry)
            sizes = " x ".join(map(str, geometry.spacing))
            self.image.voxel_size.value = f"{sizes} {geometry.units[-1]}"
            self.image.apply_voxel_size([])
        for spec in job.method.inputs:
            if (source := job.inputs.get(spec.name)) is not None:
                self.inputs[spec].assign_layer(self._add_layer(source, spec.name, image_layer))
        for name, parameter in job.method.parameters.items():
            write_control(self.get_control(name), job.settings.get(name, parameter.default))
        channels = [self._add_layer(item, _CHANNEL_NAME, image_layer) for item in job.channels]
        self.image.load_job_fields(job, channels)

    def preselect_layer(self, layer: Layer) -> None:
        """Select a new layer as the image, or as the input that it was created for."""
        role = get_role(layer)
        is_in_use = layer.visible or role == LayerRole.SEEDS  # large seeds are hidden in 3-D
        for spec, selector in self.inputs.items():
            if spec.name == role and is_in_use and selector.box.layer is None:
                selector.box.select_layer(layer)
        if isinstance(layer, Image) and not is_result(layer):
            # An image of the same shape is more likely a mask or a channel than a new subject.
            image = self.image.box.layer
            if image is None or (not self.input_layers and image.data.shape != layer.data.shape):
                self.image.box.select_layer(layer)

    def select_image_for_points(self) -> None:
        """Ensure that an image is selected when the nodes are points, by adding a blank one."""
        nodes = self.inputs[NODES].box.layer if NODES in self.method.inputs else None
        if isinstance(nodes, Points) and len(nodes.data):
            box = self.image.box
            box.select_layer(ensure_image_for_points(self.viewer, nodes, box.layer))

    def find_channel_layer(self, origin: FileOrigin) -> Image | None:
        images = (layer for layer in self.viewer.layers if isinstance(layer, Image))
        return next((item for item in images if item.metadata.get(FILE_ORIGIN_KEY) == origin), None)

    def _add_layer(self, source: Source, name: str, image: Image) -> Layer:
        """Add a layer for `source`, unless it is a channel of a file that is already open."""
        if isinstance(source, PointSet):
            features = None if source.values is None else {"value": source.values}
            keywords = source.geometry.to_layer_kwargs() | {"name": name, "features": features}
            size = max(1, max(image.data.shape) // 40)
            return self.viewer.add_layer(Points(source.coordinates, size=size, **keywords))
        origin = source.origin
        if origin and origin.channel and (layer := self.find_channel_layer(origin)):
            return layer
        if name != _CHANNEL_NAME and source.data.dtype.kind in "biu":
            return add_labels_layer(self.viewer, source, name, image)
        keywords = make_layer_keywords(source, image) | {"name": name}
        return self.viewer.add_layer(Image(source.data, rgb=source.rgb, **keywords))

    def _update_rows(self) -> None:
        self.image.set_method(self.method, self.input_layers)
        for spec, selector in self.inputs.items():
            selector.box.visible = is_used = spec in self.method.inputs
            selector.column.visible = is_used and selector.has_point_values
        for parameter, control in self._controls.items():
            control.visible = parameter in self.method.parameters.values()
