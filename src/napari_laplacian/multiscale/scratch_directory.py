"""The temporary directory for a volume's intermediate data."""

import os
import shutil
import weakref
from contextlib import AbstractContextManager
from pathlib import Path
from tempfile import gettempdir, mkdtemp

from ..core.atomic_write import translate_disk_full_error
from ..core.temporary_directories import reclaim_directory_prefix


class ScratchDirectory:
    """A temporary directory that exists as long as any object in this process refers to it."""

    def __init__(self, parent: Path | None) -> None:
        parent = parent or Path(gettempdir())
        prefix = reclaim_directory_prefix(parent, "laplacian")
        self.path = Path(mkdtemp(prefix=prefix, dir=parent)).absolute()
        weakref.finalize(self, _remove_directory, self.path, os.getpid())

    def report_disk_full(self) -> AbstractContextManager[None]:
        """Name the directory in any disk-full error that is raised in this context."""
        return translate_disk_full_error(f"The solved bricks are stored in {self.path.parent}.")


def check_exists(path: Path) -> None:
    """Raise `FileNotFoundError` if a volume's intermediate data has been deleted."""
    if not path.exists():
        raise FileNotFoundError(
            f"{path}, which holds a Volume's intermediate data, is missing. If it was deleted, "
            "solve again on a new Volume. On a cluster, pass a folder that every worker can access."
        )


def _remove_directory(path: Path, owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # a forked process inherits the finalizer
        shutil.rmtree(path, ignore_errors=True)
