"""The registry of trained and opened shape models, and the combo box that selects one."""

import inspect
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from napari.components import ViewerModel
from psygnal import Signal

from .layer_selector import OptionalComboBox


class ModelRegistry:
    """Map the name that a job uses for each model to its display title, newest last."""

    added = Signal(str, object)
    """Carries the model's name, and its previous name or None."""

    def __init__(self) -> None:
        self.titles: dict[str | None, str] = {}

    def add_model(self, name: str, title: str = "", previous_name: str | None = None) -> None:
        for replaced_name in (name, previous_name):
            self.titles.pop(replaced_name, None)
        self.titles[name] = title or Path(name).name
        self.added.emit(name, previous_name)


_registries: WeakKeyDictionary[ViewerModel, ModelRegistry] = WeakKeyDictionary()


def get_model_registry(viewer: ViewerModel) -> ModelRegistry:
    # Each dock receives its own proxy of the viewer, which is freed when the dock closes.
    return _registries.setdefault(inspect.unwrap(viewer), ModelRegistry())


class ModelComboBox(OptionalComboBox):
    """Select a model by name. Each new model becomes selected, and any path is a valid value."""

    def __init__(self, viewer: ViewerModel, **keywords: Any) -> None:
        self.registry = registry = get_model_registry(viewer)
        super().__init__(self._list_models, none_text="Ellipse or ellipsoid", **keywords)
        self.value = next(reversed(registry.titles), None)
        registry.added.connect(self.on_added)

    @property
    def value(self) -> Any:
        return super().value

    @value.setter
    def value(self, name: Any) -> None:
        if name is not None and name not in self.choices:
            self.registry.add_model(name)
        self.native.setCurrentIndex(self.choices.index(name))

    def on_added(self, name: str, previous_name: str | None) -> None:
        should_select = previous_name in (None, self.value)
        self.reset_choices()
        if should_select:
            self.value = name

    def _list_models(self) -> list[tuple[str, Any]]:
        titles = list(self.registry.titles.values())
        return [
            (title if titles.count(title) == 1 else f"{title}: {name}", name)
            for name, title in self.registry.titles.items()
        ]
