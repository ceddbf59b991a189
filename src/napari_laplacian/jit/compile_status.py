"""Report when numba is compiling, which after an install takes longer than a solve."""

from numba.core import event

COMPILING_STAGE = "Compiling, first run only"


class _CompileCounter(event.Listener):
    """Count compilations. numba emits events only on a cache miss, and compiles serially."""

    depth = completed_count = 0

    def on_start(self, _: event.Event) -> None:
        self.depth += 1

    def on_end(self, _: event.Event) -> None:
        self.depth = max(self.depth - 1, 0)
        self.completed_count += 1


_counter = _CompileCounter()
event.register("numba:compile", _counter)  # type: ignore[no-untyped-call]


def get_displayed_stage(stage: str) -> str:
    """Return `stage`, or the compilation step while numba is compiling. Any thread may call it."""
    return f"{COMPILING_STAGE} (step {_counter.completed_count + 1})" if _counter.depth else stage
