"""Display a job's outputs, updating the previous layers unless that would discard user edits."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer

from ...jobs.frames.frame import OutputKind
from ...jobs.frames.nodes import NODES
from ...jobs.job import Job
from ...jobs.measurements import make_layer_features
from ...jobs.output import JobOutput
from ...jobs.sources import PointSet, Raster, compute_checksum
from .active_tool import is_drawable, preserve_active_tool
from .conversion import get_layer_raster, make_layer_data, make_layer_keywords, set_layer_geometry
from .point_clusters import show_clusters
from .roles import ROLE_KEY, STALE_KEY, LayerRole, is_stale, mark_stale

_GROUP_KEY = "laplacian_group"  # the `ResultLayers` that updates the layer
_OUTPUT_NAME_KEY = "laplacian_output_name"
_FINGERPRINT_KEY = "laplacian_fingerprint"  # the layer's name and checksum when it was written


@dataclass(frozen=True)
class ResultLayers:
    """The group of layers that are computed from `image` and `inputs`.

    `prefix` is part of the layer names. Only layers with the same `group_id` are updated.
    """

    viewer: ViewerModel
    image: Image
    inputs: Sequence[Layer]
    prefix: str
    group_id: tuple[str, ...]

    def show_outputs(self, outputs: Mapping[str, JobOutput]) -> list[str]:
        """Update or add a layer for each output, and return status messages.

        A previous result that was edited, renamed or selected as an input is never overwritten.
        """
        messages: list[str] = []
        with preserve_active_tool(self.viewer):
            for name, output in reversed(list(outputs.items())):  # the first output goes on top
                messages += self._show_output(name, output)
        return messages

    def mark_others_stale(self, names: Collection[str]) -> None:
        """Hide the group's outputs other than `names`, which would be mistaken for new ones."""
        for layer in filter(self.contains_layer, self.viewer.layers):
            if layer.metadata[_OUTPUT_NAME_KEY] not in names and layer not in self.inputs:
                mark_stale(layer)

    def contains_layer(self, layer: Layer) -> bool:
        return bool(layer.metadata.get(_GROUP_KEY) == self.group_id)

    def find_layer(self, name: str) -> Layer | None:
        """Return the layer of an output. Duplicates have the same metadata, but lie above it."""
        layers = filter(self.contains_layer, self.viewer.layers)
        return next((layer for layer in layers if layer.metadata[_OUTPUT_NAME_KEY] == name), None)

    def _show_output(self, name: str, output: JobOutput) -> list[str]:
        messages = []
        layer: Any = self.find_layer(name)
        is_aligned = layer is not None and _has_same_grid(layer, output.raster)
        if is_aligned and isinstance(layer.data, np.ndarray) and not is_stale(layer):
            output = output.composite_over(layer.data)
        is_disposable = layer is not None and self._is_disposable(layer)
        if is_disposable and _can_update(layer, output):
            _update_layer(layer, output)
        else:
            if is_disposable and is_aligned and not output.solved_window:
                self.viewer.layers.remove(layer)  # a layer's `multiscale` is fixed at construction
            elif layer is not None:
                messages.append(f"“{layer.name}” was kept, and the result is in a new layer.")
                layer.metadata[_GROUP_KEY] = None
                layer.visible = layer.visible and layer in self.inputs
            layer = self._add_layer(name, output)
        layer.metadata[_FINGERPRINT_KEY] = layer.name, output.checksum
        _attach_recipe_and_sizes(layer, output)
        nodes = output.job and output.job.inputs.get(NODES.name)
        if isinstance(nodes, PointSet) and isinstance(layer, Labels):
            show_clusters(self.viewer, nodes, layer)
        return messages

    def _is_disposable(self, layer: Layer) -> bool:
        """Return whether the layer is not an input, and is unchanged since it was written."""
        # Undo and writes to `layer.data` emit no edit event, so the contents are compared.
        fingerprint = layer.name, compute_checksum(get_layer_raster(layer).data)
        return layer not in self.inputs and layer.metadata[_FINGERPRINT_KEY] == fingerprint

    def _add_layer(self, name: str, output: JobOutput) -> Layer:
        """Insert a new layer below the drawable inputs, and below any labels that it would hide."""
        keywords = make_layer_keywords(output.raster, self.image)
        keywords["name"] = " ".join(filter(None, [self.image.name, self.prefix, name]))
        keywords["metadata"] |= {_GROUP_KEY: self.group_id, _OUTPUT_NAME_KEY: name}
        layer = _create_layer(output, self.image, keywords)
        layer.metadata[ROLE_KEY] = LayerRole.RESULT
        layers, is_opaque = self.viewer.layers, output.kind != OutputKind.LABELS
        above_image = range(layers.index(self.image) + 1, len(layers))
        drawable = (index for index in above_image if is_drawable(layers[index]))
        covered = (index for index in drawable if is_opaque or layers[index] in self.inputs)
        layers.insert(next(covered, len(layers)), layer)
        return layer


def _create_layer(output: JobOutput, image: Image, keywords: dict[str, Any]) -> Layer:
    raster = output.raster
    if output.kind == OutputKind.LABELS:
        layer = Labels(make_layer_data(raster), opacity=0.45, **keywords)
        layer.editable = isinstance(layer.data, np.ndarray)
        return layer
    if output.kind == OutputKind.IMAGE:
        style = {"colormap": image.colormap.model_dump(), "contrast_limits": image.contrast_limits}
        return Image(raster.data, rgb=raster.rgb, **style, **keywords)
    if output.kind == OutputKind.FRACTION:
        keywords = keywords | {"contrast_limits": (0, 1), "opacity": 0.4}
    return Image(make_layer_data(raster), rgb=False, colormap="viridis", **keywords)


def _can_update(layer: Layer, output: JobOutput) -> bool:
    """Return whether `output` can be assigned to `layer`, and is not of another image region."""
    current, raster = get_layer_raster(layer), output.raster
    if current.data.shape != raster.data.shape or bool(current.coarser) != bool(raster.coarser):
        return False
    may_be_partial = output.solved_window or not isinstance(raster.data, np.ndarray)
    return not may_be_partial or _has_same_grid(layer, raster)


def _has_same_grid(layer: Layer, raster: Raster) -> bool:
    """Return whether `layer` and `raster` have the same shape and world transform."""
    current = get_layer_raster(layer)
    return current.data.shape == raster.data.shape and np.allclose(
        current.geometry.get_data_to_world(raster.geometry.units), raster.geometry.data_to_world
    )


def _update_layer(layer: Any, output: JobOutput) -> None:
    layer.data = make_layer_data(output.raster)
    set_layer_geometry(layer, output.raster.geometry)
    if not layer.visible:  # the setter slices the data again
        layer.visible = True
    if output.kind == OutputKind.LABELS:
        # Assigning `data` keeps the undo history, which would write old strokes into the new
        # result. Clearing `editable` is the public way to reset the history.
        layer.editable = False
        layer.editable = isinstance(layer.data, np.ndarray)
    elif output.kind == OutputKind.FIELD:
        layer.reset_contrast_limits_range()
        layer.reset_contrast_limits("data")


def _attach_recipe_and_sizes(layer: Any, output: JobOutput) -> None:
    layer.metadata[STALE_KEY] = False
    if output.job is None:  # the previous recipe does not reproduce a preview
        layer.metadata.pop("recipe", None)
    else:
        layer.metadata["recipe"] = Recipe(output.job)
    if output.size_table is not None:
        layer.features = make_layer_features(output.size_table)
    elif output.is_hierarchical and isinstance(layer, Labels):
        layer.features = {}


@dataclass(frozen=True)
class Recipe:
    """The job that produced a result, as found in ``layer.metadata["recipe"]``.

    Attributes
    ----------
    job : Job
        Pass it to `run` to repeat the result, or to `save_recipe` to write it to disk.
    """

    job: Job

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # duplicating a layer deep-copies its metadata, which would copy the image
