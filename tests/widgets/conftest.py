import threading
import warnings

import numpy as np
import pytest
from napari.components import ViewerModel
from napari.utils._proxies import PublicOnlyProxy

from napari_laplacian.jobs.dirichlet import SEEDS
from napari_laplacian.jobs.frames.frame import Frame
from napari_laplacian.widgets.docks.dirichlet import DirichletWidget
from napari_laplacian.widgets.execution import warm_up
from napari_laplacian.widgets.execution.worker import active_workers

TIMEOUT_MS = 280_000


class WidgetHarness:
    """A viewer with one dock widget, and helpers that act as its user."""

    # The edge is far from the midpoint of the seeds, so distance alone gives other labels.
    expected_labels = np.tile(np.uint8([1] * 4 + [2] * 12), (12, 1))
    seeds = expected_labels * np.isin(np.arange(16), [0, 15])

    def __init__(self, qtbot, widget_class):
        self.qtbot, self.viewer = qtbot, ViewerModel()
        self._open_widgets = []
        self.widget = self.add_widget(widget_class)

    def add_widget(self, widget_class):
        """Create a dock widget, and keep it alive until teardown, as napari's window would.

        qtbot holds only weak references. The garbage collector would delete an unreferenced
        widget at any allocation, even in the middle of a pending draw of its plot.
        """
        self._open_widgets.append(widget := widget_class(self.viewer_proxy))
        self.qtbot.addWidget(widget.native, before_close_func=lambda _: self._open_widgets)
        return widget

    @property
    def viewer_proxy(self):
        return PublicOnlyProxy(self.viewer)

    @property
    def seeds_box(self):
        return self.widget.form.inputs[SEEDS].box

    @property
    def status(self):
        return self.widget.runner.status_label.value

    def add_example_layers(self, **geometry):
        image = self.viewer.add_image(self.expected_labels * 100, name="cells", **geometry)
        return image, self.viewer.add_labels(self.seeds.copy(), name="seeds", **geometry)

    def wait_until_idle(self):
        """Wait until every worker, canceled or not, has finished and its result is shown."""

        def is_idle():
            solver = getattr(self.widget, "solver", None)
            return not (active_workers or (solver and solver.live.check_timer.isActive()))

        self.qtbot.waitUntil(is_idle, timeout=TIMEOUT_MS)

    def close_dock(self, dock):
        self.viewer.window.remove_dock_widget(dock)
        self._open_widgets = [other for other in self._open_widgets if other is not self.widget]
        self.widget = None

    def run_and_wait(self):
        self.widget.runner.run_button.native.click()
        self.wait_until_idle()


@pytest.fixture(autouse=True)
def wait_for_workers(qtbot):
    """Keep workers from outliving a test: superqt's warning hook is reinstalled only when idle."""
    yield
    qtbot.waitUntil(lambda: not active_workers, timeout=TIMEOUT_MS)


@pytest.fixture(autouse=True)
def disable_warm_up(monkeypatch):
    monkeypatch.setattr(warm_up, "TaskWorker", lambda *_, **__: None)


@pytest.fixture(autouse=True)
def forbid_private_napari_api():
    warnings.filterwarnings("error", "Private attribute")


@pytest.fixture
def harness(qtbot):
    return WidgetHarness(qtbot, DirichletWidget)


@pytest.fixture
def create_harness(qtbot):
    return lambda widget_class: WidgetHarness(qtbot, widget_class)


@pytest.fixture
def set_pre_solve_hook(monkeypatch):
    """A function that installs a hook, which the worker calls just before each solve."""

    def install_hook(hook):
        make_keywords = Frame.make_keywords

        def call_hook_first(*arguments):
            hook()
            return make_keywords(*arguments)

        monkeypatch.setattr(Frame, "make_keywords", call_hook_first)

    return install_hook


@pytest.fixture
def solver_release_event(set_pre_solve_hook):
    """An event that blocks each solve until it is set."""
    event = threading.Event()
    set_pre_solve_hook(event.wait)
    yield event
    event.set()
