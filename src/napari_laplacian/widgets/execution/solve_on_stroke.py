"""Live mode: request a solve after each stroke, undo or change of a setting."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox
from napari.layers import Image, Labels
from psygnal import Signal
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication, QLineEdit

from ...core.label_arrays import is_sparse
from ...jobs.session import InteractiveSession
from ...jobs.sources import Raster, compute_checksum
from ..controls.job_form import JobForm
from ..layers.conversion import get_layer_raster

# Undo and redo emit only `set_data`, as do many operations that change nothing.
_EDIT_EVENTS = {"paint", "data", "set_data", "features", "current_properties"}
_EDIT_EVENTS |= {"scale", "translate", "rotate", "shear", "affine", "units"}
_HIDDEN_LAYER_POLL_MS = 200


class LiveSolveTrigger:
    """Emit `solve_requested` when the form's job differs from the job that was last solved."""

    solve_requested = Signal()

    def __init__(self, form: JobForm, session: InteractiveSession) -> None:
        self._viewer, self._form, self._session = form.viewer, form, session
        self.checkbox = CheckBox(
            text="Live",
            tooltip="Update the result after each stroke, point, undo or change of a setting. "
            "In a volume, the displayed slice is updated first.",
        )
        self._solved_fingerprint: Any = None
        self._view_state = self._get_view_state()
        # A layer may emit `paint` before its array changes, so compare on the next loop iteration.
        self.check_timer = QTimer(self.checkbox.native)
        self.check_timer.setSingleShot(True)
        self.check_timer.timeout.connect(self.solve_if_outdated)
        self._hidden_layer_timer = QTimer(self.checkbox.native)
        self._hidden_layer_timer.timeout.connect(self._check_hidden_layer)
        self._was_layer_hidden = False
        self.checkbox.changed.connect(self._on_toggled)
        self._viewer.layers.events.connect(self._on_layer_event)
        self._viewer.dims.events.connect(self._record_view_state, position="last")
        form.widget.changed.connect(self._on_setting_changed)
        for line_edit in form.widget.native.findChildren(QLineEdit):
            line_edit.editingFinished.connect(self._schedule_check)

    @property
    def is_enabled(self) -> bool:
        return bool(self.checkbox.value)

    def solve_if_outdated(self) -> None:
        solved = self._solved_fingerprint
        if self.is_enabled and (solved is None or solved != self._compute_fingerprint()):
            self.solve_requested.emit()

    def mark_up_to_date(self) -> None:
        """Record the current layers and settings as those of the result."""
        self._solved_fingerprint = self._compute_fingerprint() if self.is_enabled else None
        self.check_timer.stop()

    def disconnect_events(self) -> None:
        self.checkbox.value = False
        self._viewer.layers.events.disconnect(self._on_layer_event)
        self._viewer.dims.events.disconnect(self._record_view_state)

    def _on_toggled(self) -> None:
        self._solved_fingerprint = None
        self._session.clear_frame_cache()
        self._schedule_check()
        if self.is_enabled:
            self._hidden_layer_timer.start(_HIDDEN_LAYER_POLL_MS)
        else:
            self._hidden_layer_timer.stop()

    def _check_hidden_layer(self) -> None:
        """Poll the active layer while it is hidden, since an undo then emits no event at all."""
        layer = self._viewer.layers.selection.active
        is_hidden = isinstance(layer, Labels) and not layer.visible and layer in self._form.layers
        if is_hidden or self._was_layer_hidden:
            self.solve_if_outdated()
        self._was_layer_hidden = is_hidden

    def _on_setting_changed(self) -> None:
        # Typed text takes effect on `editingFinished`.
        if not isinstance(QApplication.focusWidget(), QLineEdit):
            self._schedule_check()

    def _on_layer_event(self, event: Any) -> None:
        if not self.is_enabled or event.type not in _EDIT_EVENTS:
            return
        layer = event.sources[0]
        if event.type in ("paint", "data") and isinstance(layer, Image | Labels):
            if layer not in self._form.layers:
                return
            # The fingerprint does not detect in-place edits of images or of arrays on disk.
            self._solved_fingerprint = None
            self._session.release_raster(get_layer_raster(layer))
        # Moving the view also emits `set_data`.
        if event.type != "set_data" or self._view_state == self._get_view_state():
            self._schedule_check()

    def _get_view_state(self) -> tuple[Any, ...]:
        dims = self._viewer.dims
        return dims.point, dims.order, dims.ndisplay

    def _record_view_state(self) -> None:
        self._view_state = self._get_view_state()

    def _schedule_check(self) -> None:
        if self.is_enabled:
            self.check_timer.start(0)

    def _compute_fingerprint(self) -> Any:
        try:
            job = self._form.read_job()
        except (ValueError, TypeError) as error:
            return str(error)
        arrays = (source.data for source in job.inputs.values() if isinstance(source, Raster))
        in_memory = (array for array in arrays if isinstance(array, np.ndarray) or is_sparse(array))
        return _make_comparable(job), list(map(compute_checksum, in_memory))


def _make_comparable(value: Any) -> Any:
    """Convert a job to nested values that support `==`, without reading any raster's pixels."""
    if isinstance(value, Raster):
        return id(value.data), value.geometry
    if isinstance(value, np.ndarray):
        return repr(value.tolist())
    if isinstance(value, Mapping):
        return {key: _make_comparable(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [_make_comparable(item) for item in value]
    if is_dataclass(value):
        return [_make_comparable(getattr(value, field.name)) for field in fields(value)]
    return value
