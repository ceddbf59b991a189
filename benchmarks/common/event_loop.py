"""Timing of Qt's event loop."""

import time

import numpy as np
from qtpy.QtCore import QEventLoop, QTimer

POLL_INTERVAL_MS = 5


def time_until_idle(is_busy, action=lambda: None):
    """Call `action`, and run the event loop until `is_busy()` is false.

    Return the elapsed seconds and the longest pause of the event loop.
    """
    loop, timer, tick_times = QEventLoop(), QTimer(), [time.perf_counter()]

    def record_tick():
        tick_times.append(time.perf_counter())
        if not is_busy():
            loop.quit()

    action()
    timer.timeout.connect(record_tick)
    timer.start(POLL_INTERVAL_MS)
    loop.exec()
    timer.stop()
    return tick_times[-1] - tick_times[0], float(np.diff(tick_times).max())
