"""The sliders and the cost plot that adjust a computed cut."""

from collections.abc import Callable
from typing import Any

import numpy as np
from magicgui.widgets import Slider
from napari.components import ViewerModel
from napari.utils.theme import get_theme
from psygnal import Signal

from ...core.array_types import FloatArray
from ...jobs.cut_selection import CutSelection, sample_cost_curve
from ...methods.partitioning.result import CutResult
from .layout import create_column

_PLOT_HEIGHT_PIXELS = 110


class CostPlot:
    """Plot cut cost against threshold, and pass clicks and mouse moves to `on_mouse_event`."""

    def __init__(self, on_mouse_event: Callable[[Any], None]) -> None:
        from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
        from matplotlib.figure import Figure
        from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

        figure = Figure()
        figure.subplots_adjust(0.17, 0.27, 0.96, 0.95)  # a layout engine doubles a redraw's time
        self.canvas: Any = FigureCanvasQTAgg(figure)  # type: ignore[no-untyped-call]
        self.canvas.setFixedHeight(_PLOT_HEIGHT_PIXELS)
        self.canvas.setToolTip("Local minima are good cuts. Click or drag to cut there.")
        self.axes = axes = figure.add_subplot(yscale="log")
        axes.set_xlabel("threshold", fontsize=8, labelpad=1)
        axes.set_ylabel("cut cost", fontsize=8, labelpad=1)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.xaxis.set_major_formatter("{x:.3g}")
        axes.yaxis.set_major_locator(LogLocator(numticks=4))
        axes.yaxis.set_major_formatter("{x:g}")  # typeset powers would be slow to draw
        axes.yaxis.set_minor_locator(NullLocator())
        axes.tick_params(labelsize=7, length=2, pad=1)
        axes.spines[["top", "right"]].set_visible(False)
        (self.curve,) = axes.plot([], [], linewidth=1, drawstyle="steps-post")
        (self.marker,) = axes.plot([], [], "o", markersize=6, clip_on=False)
        for event in ("button_press_event", "motion_notify_event"):
            self.canvas.mpl_connect(event, on_mouse_event)

    def set_curve(self, thresholds: FloatArray, costs: FloatArray) -> None:
        # A cut between connected components costs 0, which a log scale cannot show.
        min_cost = min(costs[costs > 0], default=1.0) / 10
        self.curve.set_data(thresholds, costs.clip(min_cost))
        self.marker.set_data([], [])
        self.axes.relim()
        self.axes.autoscale_view()
        self.canvas.draw_idle()

    def set_marker(self, index: int) -> None:
        self.marker.set_data(np.asarray(self.curve.get_data())[:, index : index + 1])
        self.canvas.draw_idle()

    def apply_theme(self, name: str) -> None:
        theme = get_theme(name)
        background, text = theme.background.as_hex(), theme.text.as_hex()
        self.canvas.figure.set_facecolor(background)
        self.axes.set_facecolor(background)
        self.axes.tick_params(colors=text)
        self.axes.spines[:].set_color(theme.secondary.as_hex())
        for artist in (self.axes.xaxis.label, self.axes.yaxis.label, self.curve):
            artist.set_color(text)
        self.marker.set_color(theme.warning.as_hex())
        self.canvas.draw_idle()


class CutSliders:
    """Show one cut at a time, and emit each selection that the user makes."""

    selection_changed = Signal(CutSelection)

    def __init__(self, viewer: ViewerModel) -> None:
        self._viewer = viewer
        tooltip = "Change the number of regions without a new solve."
        self.count = Slider(label="Count", min=1, max=2, tooltip=tooltip)
        tooltip = "Move the first cut, which divides the image in two."
        self.threshold = Slider(label="Threshold", readout=False, tooltip=tooltip)
        self.plot: CostPlot | None = None
        self._thresholds: FloatArray = np.zeros(0)
        self._min_cost_index = 0
        self.widget = create_column(self.count, self.threshold, labels=True)
        self.widget.visible = False
        self.count.changed.connect(self._on_count_changed)
        self.threshold.changed.connect(self._on_threshold_changed)

    def show_cut(self, cut: CutResult, selection: CutSelection) -> None:
        if self.plot is None:
            self.plot = CostPlot(self._on_mouse_event)
            self.widget.native.layout().addWidget(self.plot.canvas)
        self.apply_theme()
        self._thresholds, costs = sample_cost_curve(cut)
        self.plot.set_curve(self._thresholds, costs)
        with self.count.changed.blocked(), self.threshold.changed.blocked():
            self.count.max, self.threshold.max = cut.max_segments, max(len(costs) - 1, 0)
            self.count.value = selection.count
        self._min_cost_index = index = int(costs.argmin()) if len(costs) else 0
        if selection.threshold is not None:
            index = self._find_threshold_index(selection.threshold)
        self._show_threshold(index)
        self.widget.visible = self.widget.enabled = True

    def apply_theme(self) -> None:
        if self.plot is not None:
            self.plot.apply_theme(self._viewer.theme)

    def _find_threshold_index(self, threshold: float) -> int:
        """Return the index of the largest sampled threshold up to `threshold`, or 0."""
        return max(int(np.searchsorted(self._thresholds, threshold, side="right")) - 1, 0)

    def _show_threshold(self, index: int) -> None:
        assert self.plot is not None
        self.plot.set_marker(index)
        with self.threshold.changed.blocked():
            self.threshold.value = index

    def _on_count_changed(self, count: int) -> None:
        self._show_threshold(self._min_cost_index)
        self.selection_changed.emit(CutSelection(count))

    def _on_threshold_changed(self, index: int) -> None:
        self._show_threshold(index)
        with self.count.changed.blocked():
            self.count.value = 2
        self.selection_changed.emit(CutSelection(2, float(self._thresholds[index])))

    def _on_mouse_event(self, event: Any) -> None:
        if event.button is not None and event.xdata is not None and len(self._thresholds):
            self._on_threshold_changed(self._find_threshold_index(event.xdata))
