"""The callback through which long calls report their progress and are canceled."""

from collections.abc import Callable

type Progress = Callable[[str, float], None]
"""Called with a stage name and the completed fraction. An exception from it cancels the call."""


def ignore_progress(stage: str, fraction: float) -> None:
    """Discard a progress report."""


def scale_progress(progress: Progress | None, start: float, stop: float) -> Progress:
    """Return a callback that maps a step's fractions onto `start` to `stop` of `progress`."""
    report = progress or ignore_progress
    return lambda stage, fraction: report(stage, start + fraction * (stop - start))
