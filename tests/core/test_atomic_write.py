import subprocess
import sys
from pathlib import Path

import pytest

from napari_laplacian.core.atomic_write import write_atomically
from napari_laplacian.multiscale.scratch_directory import ScratchDirectory

BLOCKED_WRITER_SCRIPT = f"""
import sys
from pathlib import Path
from {write_atomically.__module__} import write_atomically
from {ScratchDirectory.__module__} import ScratchDirectory
scratch = ScratchDirectory(Path.cwd())
with write_atomically(Path("a.txt"), overwrite=True) as staged:
    staged.write_text("partial")
    print(flush=True)
    sys.stdin.read()
"""


def write_and_list_names(directory):
    ScratchDirectory(directory)
    with write_atomically(directory / "b.txt", overwrite=True) as staged:
        staged.write_text("complete")
    return {path.name for path in directory.iterdir()}


def test_temporary_directories_are_removed_only_after_their_process_exits(tmp_path):
    (tmp_path / "laplacian-notes").mkdir()
    command = [sys.executable, "-c", BLOCKED_WRITER_SCRIPT]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as writer:
        writer.stdout.readline()
        assert len(write_and_list_names(tmp_path)) == 4
        writer.kill()
    assert write_and_list_names(tmp_path) == {"b.txt", "laplacian-notes"}


def test_forked_process_keeps_scratch_directory_of_parent(tmp_path, monkeypatch):
    scratch = ScratchDirectory(tmp_path)
    directory = scratch.path
    monkeypatch.setattr("os.getpid", lambda: 0)
    del scratch
    assert directory.is_dir()


def test_write_atomically_restores_directory_if_rename_fails(tmp_path, monkeypatch):
    def raise_permission_error(*_):
        raise PermissionError

    (tmp_path / "a.zarr" / "old").mkdir(parents=True)
    monkeypatch.setattr(Path, "replace", raise_permission_error)
    with (
        pytest.raises(PermissionError),
        write_atomically(tmp_path / "a.zarr", overwrite=True) as staged,
    ):
        staged.mkdir()
    assert [path.name for path in tmp_path.rglob("*")] == ["a.zarr", "old"]
