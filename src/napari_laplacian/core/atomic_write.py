"""Atomic writes: the target is replaced completely or not at all, and only on request."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

from .temporary_directories import create_temporary_directory


class DiskFullError(OSError):
    """ENOSPC, with a message that states what happened to the output."""


@contextmanager
def write_atomically(
    path: Path, overwrite: bool, staging_directory: Path | None = None
) -> Iterator[Path]:
    """Yield a staging path for a file or directory, and move it to `path` on a clean exit.

    Sidecar files written next to the staging path are moved too, before it. `staging_directory`
    defaults to the parent of `path`, and must be on the same file system.
    """
    _check_overwrite(path, overwrite)
    if not path.parent.is_dir():
        raise FileNotFoundError(
            f"The directory {path.parent} does not exist. Create it, or choose another."
        )
    parent = staging_directory or path.parent
    with (
        translate_disk_full_error(f"{path.name} was not saved, and nothing was replaced."),
        create_temporary_directory(parent, ".saving") as directory,
    ):
        yield directory / path.name
        staged_paths = sorted(directory.iterdir(), key=lambda staged: staged.name == path.name)
        for staged in staged_paths:
            _check_overwrite(path.with_name(staged.name), overwrite)
            if staged.is_file():
                with staged.open("rb+") as file:
                    os.fsync(file.fileno())
        for staged in staged_paths:
            try:
                _replace_path(path.with_name(staged.name), staged, parent)
            except PermissionError as error:
                raise PermissionError(
                    f"{staged.name} cannot be replaced. Close it in other programs, and try again."
                ) from error


def _replace_path(target: Path, staged: Path, backup_parent: Path) -> None:
    if not (staged.is_dir() and target.is_dir()):
        staged.replace(target)
        return
    # No OS renames onto a non-empty directory. If the process is killed here, the backup remains.
    backup = Path(mkdtemp(dir=backup_parent, prefix=".replaced-"))
    target.rename(backup / target.name)
    try:
        staged.replace(target)
    except BaseException:
        (backup / target.name).rename(target)
        backup.rmdir()
        raise
    shutil.rmtree(backup)


@contextmanager
def translate_disk_full_error(consequence: str) -> Iterator[None]:
    """Re-raise ENOSPC as a `DiskFullError` whose message includes `consequence`."""
    try:
        yield
    except DiskFullError:
        raise
    except OSError as error:
        causes = (error, error.__context__)  # cleanup after ENOSPC may raise another error
        if not any(getattr(cause, "errno", None) == errno.ENOSPC for cause in causes):
            raise
        raise DiskFullError(
            f"The disk is full. {consequence} Free some space, and try again."
        ) from error


def _check_overwrite(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists. Choose another name, or enable overwrite.")
