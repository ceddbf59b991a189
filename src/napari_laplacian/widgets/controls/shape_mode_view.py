"""Plot a model's mean shape, with a slider for each of its first modes of variation."""

from typing import Any

import numpy as np
from magicgui.widgets import FloatSlider

from ...shapes.model import ShapeModel
from .layout import create_column

_MAX_MODES = 4
_MAX_SIGMA = 3.0
_HEIGHT_PIXELS = 170
_COLOR = "#3d9be9"  # legible on napari's dark and light themes


class ShapeModeView:
    """Hidden until `show_model` sets `model` and `axes`."""

    def __init__(self) -> None:
        tooltip = "Deform the shape along one mode of variation, in standard deviations."
        keywords: dict[str, Any] = {"min": -_MAX_SIGMA, "max": _MAX_SIGMA, "step": 0.1}
        self.sliders = [
            FloatSlider(label=f"Mode {index + 1}", value=0, tooltip=tooltip, **keywords)
            for index in range(_MAX_MODES)
        ]
        self.widget = create_column(*self.sliders, labels=True)
        self.widget.visible = False
        self.widget.changed.connect(self._draw_shape)
        self._canvas: Any = None

    def show_model(self, model: ShapeModel) -> None:
        with self.widget.changed.blocked():
            for index, slider in enumerate(self.sliders):
                slider.value, slider.visible = 0, index < model.n_modes
        if self._canvas is None:
            self._add_canvas()
        self._canvas.figure.clear()
        projection = "3d" if model.ndim == 3 else None
        self.axes = self._canvas.figure.add_axes((0, 0, 1, 1), projection=projection)
        self._canvas.setToolTip("The model's shape." + " Drag to rotate it." * (model.ndim == 3))
        self.model, self.widget.visible = model, True
        self._draw_shape()

    def _add_canvas(self) -> None:
        from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
        from matplotlib.figure import Figure

        self._canvas = FigureCanvasQTAgg(Figure(facecolor="none"))  # type: ignore[no-untyped-call]
        self._canvas.setStyleSheet("background: transparent")
        self._canvas.setFixedHeight(_HEIGHT_PIXELS)
        self.widget.native.layout().insertWidget(0, self._canvas)

    def _draw_shape(self) -> None:
        axes, model, mean = self.axes, self.model, self.model.outline()
        shape = model.outline([slider.value for slider in self.sliders[: model.n_modes]])
        limit = 1.35 * np.abs(mean.vertices).max()
        axes.clear()
        if model.ndim == 2:
            for polygon in mean.polygons():
                axes.fill(*polygon.T[::-1], fill=False, edgecolor="gray", linestyle=":")
            for polygon in shape.polygons():
                axes.fill(*polygon.T[::-1], facecolor=(_COLOR, 0.3), edgecolor=_COLOR)
            axes.set_aspect("equal")
        else:
            axes.plot_trisurf(
                *shape.vertices.T[::-1], triangles=shape.faces, color=_COLOR, antialiased=False
            )
            axes.set(zlim=(-limit, limit), facecolor="none")
            axes.set_box_aspect((1, 1, 1), zoom=1.7)
        axes.set(xlim=(-limit, limit), ylim=(limit, -limit))  # rows run down, as in the viewer
        axes.set_axis_off()
        self._canvas.draw_idle()
