import os
import subprocess
import sys
import threading
import time
import warnings
import weakref

import numpy as np

from napari_laplacian.widgets.execution.warm_up import preload_modules, start_warm_up
from napari_laplacian.widgets.execution.worker import TaskWorker, active_workers, post_preview


def wait_until_finished(qtbot):
    qtbot.waitUntil(lambda: not active_workers, timeout=60_000)


def test_callbacks_run_on_main_thread(qtbot):
    calls, preview_received = [], threading.Event()

    def send_preview(progress):
        post_preview("coarse")
        assert preview_received.wait(60)
        return "final"

    def on_updated(worker):
        calls.append((worker.previews.pop(), threading.current_thread()))
        preview_received.set()

    def on_finished(worker):
        calls.append((worker.future.result(), threading.current_thread()))

    TaskWorker(send_preview, on_finished, on_updated)
    wait_until_finished(qtbot)
    assert calls == [("coarse", threading.main_thread()), ("final", threading.main_thread())]


def test_concurrent_workers_record_only_their_own_user_warnings(qtbot):
    barrier = threading.Barrier(3, timeout=60)

    def start_worker(message):
        def emit_warnings(progress):
            barrier.wait()
            warnings.warn(message, stacklevel=1)
            warnings.warn("for developers", DeprecationWarning, stacklevel=1)

        return TaskWorker(emit_warnings)

    showwarning = warnings.showwarning
    workers = [start_worker(message) for message in "abc"]
    wait_until_finished(qtbot)
    assert [worker.warnings for worker in workers] == [["a"], ["b"], ["c"]]
    assert warnings.showwarning is showwarning


def test_canceled_worker_releases_its_arrays(qtbot):
    references = []

    def solve_forever(progress):
        levels = np.zeros(10)
        references.append(weakref.ref(levels))
        while True:
            progress("Solving", 0)

    worker = TaskWorker(solve_forever)
    worker.quit()
    wait_until_finished(qtbot)
    assert worker.future.exception() is not None
    assert references[0]() is None


def test_warm_up_pauses_while_a_task_runs(qtbot, monkeypatch):
    monkeypatch.setattr("napari_laplacian.widgets.execution.warm_up.TaskWorker", TaskWorker)
    steps, (started, resumed, solved) = [], (threading.Event() for _ in range(3))

    def warm_up(progress):
        started.set()
        resumed.wait()
        progress("Next kernel", 0.5)
        steps.append("warmed up")

    start_warm_up(warm_up)
    started.wait()
    TaskWorker(lambda _: (solved.wait(), steps.append("solved")))
    resumed.set()
    time.sleep(0.2)  # long enough for a warm-up that does not pause to finish
    solved.set()
    wait_until_finished(qtbot)
    assert steps == ["solved", "warmed up"]


def test_running_worker_is_canceled_at_interpreter_exit():
    script = """
from qtpy.QtCore import QCoreApplication
from napari_laplacian.widgets.execution.worker import TaskWorker

def solve_forever(progress):
    while True:
        progress("Solving", 0)

app = QCoreApplication([])
TaskWorker(solve_forever)
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_process_survives_solving_while_napari_recolors_labels():
    script = """
from concurrent.futures import wait
import numpy as np
from napari.layers import Labels
from napari_laplacian.jobs.dirichlet import SEGMENT
from napari_laplacian.jobs.methods.interpolation import SMOOTH
from napari_laplacian.widgets.execution.worker import TaskWorker

layer = Labels(np.arange(256 * 256, dtype=np.int32).reshape(256, 256))
for worker in [TaskWorker(SEGMENT.warm_up_kernels), TaskWorker(SMOOTH.warm_up_kernels)]:
    while wait([worker.future], 0.01).not_done:
        layer.refresh()
    worker.future.result()
"""
    environment = os.environ | {"NUMBA_THREADING_LAYER": "workqueue"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def test_preload_modules_imports_in_background(qtbot, monkeypatch, tmp_path):
    monkeypatch.setattr("napari_laplacian.widgets.execution.warm_up.TaskWorker", TaskWorker)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "preloaded.py").write_text("import threading\nTHREAD = threading.get_ident()")
    preload_modules("preloaded")
    qtbot.waitUntil(lambda: hasattr(sys.modules.get("preloaded"), "THREAD"))
    assert threading.get_ident() != sys.modules.pop("preloaded").THREAD
