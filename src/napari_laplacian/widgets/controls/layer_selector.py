"""Combo boxes that select a layer, and the feature column of a Points layer."""

from collections.abc import Callable, Sequence
from typing import Any

from magicgui.widgets import ComboBox
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer, Points
from qtpy.QtWidgets import QComboBox

from ...jobs.frames.inputs import InputSpec, guess_value_column
from ...jobs.sources import Source
from ..layers.conversion import get_layer_source
from ..layers.roles import ROLE_KEY, LayerRole

type Options = list[tuple[str, Any]]
"""The title and the value of each option."""


class OptionalComboBox(ComboBox):
    """Reset to None when the selected option disappears. magicgui would select a neighbor."""

    def __init__(
        self, get_options: Callable[[], Options], none_text: str = "(none)", **keywords: Any
    ) -> None:
        self._none_text, self._get_options = none_text, get_options
        self._options: Options = []
        super().__init__(**keywords)  # calls reset_choices
        # A long layer name must not widen the dock.
        policy = QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        self.native.setSizeAdjustPolicy(policy)
        self.native.setMinimumContentsLength(10)

    def reset_choices(self, *_: Any) -> None:
        if (options := [(self._none_text, None), *self._get_options()]) == self._options:
            return
        previous_value, self._options = self.value, options
        with self.changed.blocked():
            self.native.clear()  # magicgui would merge equal titles, and put new ones last
            for title, value in options:
                self.native.addItem(title, value)
            self.value = previous_value if previous_value in self.choices else None
        if self.value != previous_value:
            self.changed.emit(self.value)


class LayerComboBox(OptionalComboBox):
    """Select a layer of one of `layer_types`. Values are layer ids, so no layer is kept alive."""

    extra_options: Sequence[str] = ()
    """Options that precede the layers."""

    def __init__(
        self, viewer: ViewerModel, layer_types: tuple[type[Layer], ...], **keywords: Any
    ) -> None:
        self._viewer, self._layer_types = viewer, layer_types
        super().__init__(self._list_layers, **keywords)

    @property
    def layer(self) -> Any:
        return next((layer for layer in self._viewer.layers if layer.unique_id == self.value), None)

    def select_layer(self, layer: Layer | None) -> None:
        self.reset_choices()
        self.value = None if layer is None else layer.unique_id

    def _list_layers(self) -> Options:
        layers = (layer for layer in self._viewer.layers if isinstance(layer, self._layer_types))
        extra_options = zip(self.extra_options, self.extra_options, strict=True)
        return [*extra_options, *((layer.name, layer.unique_id) for layer in layers)]


class InputSelector:
    """Select the layer for one input of a method, and the column that holds its points' values."""

    def __init__(
        self, viewer: ViewerModel, spec: InputSpec, layer_types: tuple[type[Layer], ...] = ()
    ) -> None:
        self._spec = spec
        self.box = LayerComboBox(
            viewer,
            layer_types or ((Labels, Image, Points) if spec.points_reader else (Labels, Image)),
            none_text="(none)" if spec.required else "(none, optional)",
            label=spec.label,
            tooltip=spec.help,
        )
        self.column = OptionalComboBox(
            lambda: [(str(name), name) for name in self._list_columns()],
            label="Feature column",
            tooltip=spec.column_help,
        )
        self.box.changed.connect(self._on_layer_changed)

    @property
    def has_point_values(self) -> bool:
        return bool(self._spec.column_help) and isinstance(self.box.layer, Points)

    def read_source(self) -> Source:
        return get_layer_source(self.box.layer, self.column.value)

    def assign_layer(self, layer: Layer) -> None:
        """Select `layer`, and give it this input's role, if any, for a reopened dock to find."""
        if self._spec.name in LayerRole:
            layer.metadata[ROLE_KEY] = LayerRole(self._spec.name)
        self.box.select_layer(layer)

    def _list_columns(self) -> list[Any]:
        return list(self.box.layer.features) if self.has_point_values else []

    def _on_layer_changed(self) -> None:
        if self.has_point_values:
            self.box.layer.events.features.connect(self.column.reset_choices)
        self.column.reset_choices()
        self.column.value = guess_value_column(self._list_columns())
