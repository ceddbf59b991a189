"""The base class of every dock widget: it tracks the layer list until the dock is closed."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from magicgui.widgets import Container, Widget
from napari.components import ViewerModel
from napari.layers import Layer

from ..controls.layout import SettingsScrollArea
from ..execution.background_saver import BackgroundSaver
from ..execution.task_runner import TaskRunner

_closing_docks: dict[int, DockWidget] = {}


class DockWidget(Container[Widget]):
    """A dock with a task runner and a file saver.

    A subclass calls `set_contents` once, and adds to `cleanups` what must run when it is closed.
    """

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__(labels=False)
        self.viewer, self.runner = viewer, TaskRunner()
        self.saver, self.cleanups = BackgroundSaver(self.runner), ExitStack()

    def set_contents(self, settings: Container[Widget], footer: Sequence[Widget]) -> None:
        """Show `settings` in a scroll area above `footer`, and start tracking the layer list."""
        # The progress bars follow the footer, so that no button moves when they appear.
        self.extend(
            [*footer, self.saver.widget, self.runner.progress_bar, self.runner.status_label]
        )
        self._settings = settings
        self.native.layout().insertWidget(0, SettingsScrollArea(settings.native))
        events = self.viewer.layers.events
        events.inserted.connect(self._on_inserted_event)
        events.removing.connect(self._on_removing_event)
        for event in (events.removed, events.renamed, events.reordered):
            event.connect(self.refresh_layer_choices)
        self.native_parent_changed.connect(self._on_parent_changed)
        for layer in self.viewer.layers:
            self.on_layer_inserted(layer)

    def on_layer_inserted(self, layer: Layer) -> None:
        """Preselect a new layer wherever it fits."""

    def on_layer_removing(self, layer: Layer) -> None:
        """Release a layer that is about to be removed."""

    def refresh_layer_choices(self) -> None:
        self._settings.reset_choices()

    def reset_choices(self, *_: Any) -> None:
        """Do nothing: napari calls this on each layer event, even after the dock is closed."""

    def on_closed(self) -> None:
        """Disconnect from the viewer. napari creates a new widget when the dock is reopened."""
        self.runner.stop_task("")
        self.saver.on_dock_closed()
        self.cleanups.close()
        for event in self.viewer.layers.events.emitters.values():
            event.disconnect(self)

    def _on_inserted_event(self, event: Any) -> None:
        self.refresh_layer_choices()
        self.on_layer_inserted(event.value)

    def _on_removing_event(self, event: Any) -> None:
        self.on_layer_removing(self.viewer.layers[event.index])

    def _on_parent_changed(self) -> None:
        # Closing a dock sends no close event: it only unparents the widget.
        if self.native.parent() is None and id(self) not in _closing_docks:
            self.on_closed()
            # Otherwise the garbage collector would delete the Qt widgets, perhaps in a worker.
            _closing_docks[key := id(self)] = self
            self.native.destroyed.connect(lambda: _closing_docks.pop(key))
            self.native.deleteLater()
