"""Buttons and shortcuts that add a seeds layer and select the label to paint with."""

from typing import Any

import numpy as np
from magicgui.widgets import PushButton
from napari.layers import Labels, Layer, Points

from ....core.label_arrays import find_max_label
from ....jobs.dirichlet import SEEDS
from ...controls.image_selector import OBLIQUE_WARNING
from ...controls.layout import create_column, create_row
from ...execution.solve_controller import SolveController
from ...execution.task_runner import Action
from ...layers.active_tool import activate_layer

_BACKGROUND_LABEL_KEY = "background_label"  # in the metadata of a seeds layer


def get_background_label(layer: Layer) -> int:
    """Return the recorded background label, or 0: in other seeds, label 1 may be an object."""
    return int(layer.metadata.get(_BACKGROUND_LABEL_KEY, 0))


class SeedBrush:
    """Switch between background, object and next object.

    Shortcuts are bound to the seeds layer: R calls `solve`, and each key of `other_buttons`
    clicks its button.
    """

    def __init__(
        self, solver: SolveController, solve: Action, other_buttons: dict[str, PushButton]
    ) -> None:
        self._form, self._runner, self._live = solver.form, solver.runner, solver.live
        self._seeds = solver.form.inputs[SEEDS]
        self._background = solver.form.get_control("background")
        self._bound_layer: Layer | None = None
        self._object_label = 0
        create_button = self._runner.create_button
        tooltip = "Add a layer over the image, and activate the brush."
        self.new_button = create_button("New seeds layer", tooltip, self._add_layer)
        tooltip = "Mark what is not an object."
        self.background_button = create_button("Background (Q)", tooltip, self._select_background)
        tooltip = "Mark more of the current object."
        self.object_button = create_button("Object (W)", tooltip, self._select_object)
        tooltip = "Mark another object, with a new label."
        self.next_button = create_button("Next object (N)", tooltip, self._select_next_object)
        buttons = {"Q": self.background_button, "W": self.object_button, "N": self.next_button}
        clicks = {key: button.native.click for key, button in (buttons | other_buttons).items()}
        self._shortcuts = {"R": solve, **clicks}
        self.widget = create_column(self.new_button, create_row(*buttons.values()))
        self._seeds.box.changed.connect(self._on_layer_changed)
        self._background.changed.connect(self._record_background_label)
        self._on_layer_changed()

    def start_object(self, label: int) -> None:
        """Select `label` for a new object, or an unused label if the layer cannot store it."""
        fits = label <= np.iinfo(self._get_editable_layer().dtype).max
        is_usable = fits and label != self._background.value
        self._object_label = label if is_usable else self._find_unused_label()
        self._select_object()

    def unbind_shortcuts(self) -> None:
        if self._bound_layer is not None:
            for key in self._shortcuts:
                self._bound_layer.bind_key(key, None, overwrite=True)
        self._bound_layer = None

    def _on_layer_changed(self) -> None:
        self.unbind_shortcuts()
        self._bound_layer = layer = self._seeds.box.layer
        self._object_label = 0
        self._background.value = 0 if layer is None else get_background_label(layer)
        if layer is not None:
            for key, action in self._shortcuts.items():
                layer.bind_key(key, lambda _, action=action: action(), overwrite=True)

    def _record_background_label(self, label: int) -> None:
        if self._seeds.box.layer is not None:
            self._seeds.box.layer.metadata[_BACKGROUND_LABEL_KEY] = label

    def _add_layer(self) -> None:
        self._seeds.assign_layer(self._form.image.add_labels_layer("seeds"))
        self._background.value = 1
        self._select_object()
        if self._form.image.is_oblique():
            self._runner.set_status(OBLIQUE_WARNING, is_warning=True)

    def _select_background(self) -> None:
        label = self._background.value or self._find_unused_label()
        self._select_label(label, "the background")
        self._background.value = label

    def _select_object(self) -> None:
        non_objects = 0, self._background.value
        if self._object_label in non_objects:
            label = self._find_max_label()
            self._object_label = self._find_unused_label() if label in non_objects else label
        self._select_label(self._object_label, f"object {self._object_label}")

    def _select_next_object(self) -> None:
        label = self._find_unused_label()
        self._select_label(label, f"object {label}")
        self._object_label = label

    def _find_unused_label(self) -> int:
        return max(self._find_max_label(), int(self._background.value)) + 1

    def _find_max_label(self) -> int:
        layer = self._get_editable_layer()
        if isinstance(layer, Labels):
            return find_max_label(layer.data)
        labels = layer.features[self._seeds.column.value]
        if labels.dtype.kind not in "iuf":
            raise ValueError(f"The feature {labels.name!r} holds names. Choose a numeric column.")
        return int(np.max(np.asarray(labels), initial=0))

    def _get_editable_layer(self) -> Any:
        """Return the seeds layer. Points without a label column get one, with a label per point."""
        layer = self._seeds.box.layer
        if not isinstance(layer, Labels | Points):
            raise ValueError("Press New seeds layer, or choose a Labels or Points layer as Seeds.")
        if isinstance(layer, Labels) and layer.multiscale:
            raise ValueError("napari cannot paint on multiscale labels. Press New seeds layer.")
        if isinstance(layer, Points) and self._seeds.column.value is None:
            name = "label"
            while name in layer.features:
                name = f"seed {name}"
            layer.features = layer.features.assign(**{name: np.arange(1, len(layer.data) + 1)})
            self._seeds.column.value = name
        return layer

    def _select_label(self, label: int, description: str) -> None:
        layer, column = self._get_editable_layer(), self._seeds.column.value
        if isinstance(layer, Points):
            # `current_properties` would relabel the selected point, which is the last one added.
            layer.feature_defaults = layer.feature_defaults.assign(**{column: label})
        elif label > np.iinfo(layer.dtype).max:
            raise ValueError(
                f"“{layer.name}” cannot hold label {label}. Right-click it in the layer list, "
                "and convert its data type to uint16 or wider."
            )
        else:
            layer.selected_label = label
        activate_layer(self._form.viewer, layer)
        image = self._form.image.box.layer
        location = "" if image is None else f" on “{image.name}”"
        next_step = "" if self._live.is_enabled else " Then press Run (R), or tick Live."
        self._runner.set_status(f"Mark {description}{location}.{next_step}")
