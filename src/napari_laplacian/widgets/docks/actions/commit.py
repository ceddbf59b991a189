"""The Commit button, which accumulates the objects of successive results in one Labels layer."""

from collections.abc import Callable

import numpy as np
from napari.layers import Labels

from ....jobs.label_merging import LabelAdditions, compute_label_additions
from ...controls.layer_selector import LayerComboBox
from ...execution.solve_controller import SolveController
from ...layers.active_tool import preserve_active_tool
from ...layers.conversion import get_layer_raster, make_layer_keywords
from ...layers.label_edits import write_label_ids
from ...layers.roles import is_result, mark_stale

_IMAGE_ID_KEY = "laplacian_collects"  # in layer metadata: the image whose objects the layer holds


class CommitAction:
    """After each commit, `on_committed` takes the next unused label and returns status messages."""

    def __init__(self, solver: SolveController, on_committed: Callable[[int], list[str]]) -> None:
        self._solver, self._on_committed = solver, on_committed
        self._viewer, self._image_box = solver.form.viewer, solver.form.image.box
        self.button = solver.create_result_button(
            "Commit to",
            "Add the result's objects to a Labels layer, and start on the next object. "
            "Existing objects are unchanged. Undo on that layer reverts the commit.",
            self._start_commit,
        )
        tooltip = "The Labels layer in which Commit collects the objects."
        self.target = LayerComboBox(
            self._viewer, (Labels,), none_text="(a new layer)", tooltip=tooltip
        )
        self._image_box.changed.connect(self._select_target_for_image)
        self._select_target_for_image()

    def _select_target_for_image(self) -> None:
        """Select the image's own target layer, which persists when the dock is closed."""
        image_id, layers = str(self._image_box.value), reversed(self._viewer.layers)
        targets = (layer for layer in layers if layer.metadata.get(_IMAGE_ID_KEY) == image_id)
        self.target.select_layer(next((item for item in targets if isinstance(item, Labels)), None))

    def _start_commit(self) -> None:
        result, target = self._solver.get_final_labels(), self.target.layer
        if not isinstance(result.data, np.ndarray):
            raise ValueError(
                "The hierarchical route's labels are too large to commit. Press Save labels, or "
                "work on a box."
            )
        objects, image = get_layer_raster(result), self._image_box.layer
        if target is None:
            keywords = make_layer_keywords(objects, image) | {"name": f"{image.name} objects"}
            target = Labels(np.zeros(objects.shape, np.uint16), **keywords)
            with preserve_active_tool(self._viewer):
                self._viewer.layers.insert(self._viewer.layers.index(result), target)
            self.target.select_layer(target)
        elif is_result(target) or target in self._solver.form.input_layers:
            raise ValueError(f"“{target.name}” is a result or an input. Commit to another layer.")
        elif target.multiscale:
            raise ValueError(f"“{target.name}” is multiscale. Commit to another layer.")
        target.metadata[_IMAGE_ID_KEY] = str(image.unique_id)
        existing_objects = get_layer_raster(target)
        self._solver.runner.start_task(
            lambda _: compute_label_additions(objects, existing_objects),
            lambda additions: self._write_additions(additions, result, target),
            input_layers=[result, target],
        )

    def _write_additions(self, added: LabelAdditions, result: Labels, target: Labels) -> list[str]:
        is_empty = np.asarray(target.data)[*added.pixels] == 0  # the user may have painted since
        if not is_empty.any():
            raise ValueError(f"The result has nothing that “{target.name}” lacks.")
        selection = slice(None) if is_empty.all() else is_empty  # a slice avoids a copy
        count = added.object_count
        messages = [f"Added {count} object{'s' * (count > 1)} to “{target.name}”."]
        messages += write_label_ids(target, added.pixels[:, selection], added.ids[selection])
        if added.occupied_pixel_count:
            messages.append(f"{added.occupied_pixel_count:,} pixels stay with earlier objects.")
        mark_stale(result)
        return [*messages, *self._on_committed(int(added.ids.max()) + 1)]
