"""Containers that arrange controls: rows, columns, a collapsible section and a scroll area."""

from magicgui.widgets import Container, PushButton, Widget
from qtpy.QtCore import QEvent, QObject, QSize, Qt
from qtpy.QtGui import QWheelEvent
from qtpy.QtWidgets import QAbstractSpinBox, QComboBox, QLabel, QScrollArea, QSizePolicy, QWidget

_SCROLL_BAR_PIXELS = 16


def create_row(*widgets: Widget, label: str = "") -> Container[Widget]:
    container = Container(widgets=widgets, layout="horizontal", labels=False, label=label)
    container.margins = (0, 0, 0, 0)
    return container


def create_column(*widgets: Widget, labels: bool = False) -> Container[Widget]:
    container = Container[Widget](labels=labels)
    container.extend(widgets)  # aligns the labels, which the constructor does not
    if labels:  # magicgui measures them in a smaller font than napari's
        for label in container.native.findChildren(QLabel):
            label.setMinimumWidth(round(1.2 * label.minimumWidth()))
    container.margins = (0, 0, 0, 0)
    return container


def create_collapse_button(settings: Widget, tooltip: str) -> PushButton:
    """Create a button that shows and hides `settings`, which start hidden."""
    button = PushButton(tooltip=tooltip)
    button.native.setCheckable(True)

    def update_visibility() -> None:
        settings.visible = is_expanded = button.native.isChecked()
        button.text = "Fewer settings" if is_expanded else "More settings"

    button.changed.connect(update_visibility)
    update_visibility()
    return button


class SettingsScrollArea(QScrollArea):
    """A scroll area as tall as its contents, unless the screen is too small."""

    def __init__(self, contents: QWidget) -> None:
        super().__init__()
        self._contents = contents
        self.setWidget(contents)
        self.setWidgetResizable(True)
        self.setFrameShape(QScrollArea.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        for box in [*contents.findChildren(QComboBox), *contents.findChildren(QAbstractSpinBox)]:
            box.installEventFilter(self)

    def sizeHint(self) -> QSize:
        return self._contents.sizeHint() + 2 * QSize(self.frameWidth(), self.frameWidth())

    def minimumSizeHint(self) -> QSize:
        width = self._contents.minimumSizeHint().width() + _SCROLL_BAR_PIXELS
        return QSize(width, super().minimumSizeHint().height())

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if isinstance(event, QWheelEvent) and isinstance(watched, QComboBox | QAbstractSpinBox):
            self.wheelEvent(event)  # scrolling past a box must not change its value
            return True
        if event is not None and event.type() == QEvent.Type.LayoutRequest:
            self.updateGeometry()
        return super().eventFilter(watched, event)
