"""Temporary directories named by host and process id, so that stale ones can be removed."""

import os
import platform
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil  # type: ignore[import-untyped]


@contextmanager
def create_temporary_directory(parent: Path, kind: str) -> Iterator[Path]:
    """Yield a new directory in `parent`, and delete it on exit.

    This avoids tempfile: on Windows, files moved out of its directories keep owner-only access.
    """
    directory = parent / (reclaim_directory_prefix(parent, kind) + secrets.token_hex(4))
    directory.mkdir()
    try:
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def reclaim_directory_prefix(parent: Path, kind: str) -> str:
    """Remove stale directories of this `kind` from `parent`, and return a prefix for a new one.

    A directory is stale if its process has exited. Directories of other hosts are kept, because
    their process ids cannot be checked.
    """
    host_prefix = f"{kind}-{zlib.crc32(platform.node().encode()):08x}-"
    for directory in parent.glob(f"{host_prefix}*"):
        process_id = directory.name.removeprefix(host_prefix).split("-")[0]
        if process_id.isdecimal() and not psutil.pid_exists(int(process_id)):
            shutil.rmtree(directory, ignore_errors=True)
    return f"{host_prefix}{os.getpid()}-"
