import errno
import itertools
import os
import shutil
import threading
import time

import numpy as np
import pytest
import zarr
from distributed import Client, LocalCluster, WorkerPlugin
from large_volume import compute_min_dice

import napari_laplacian as nl
from napari_laplacian.core.progress import ignore_progress
from napari_laplacian.multiscale import bricks, level_labels
from napari_laplacian.multiscale.scheduling import map_tasks


def test_new_stroke_solves_only_changed_bricks(phantom, reference_labels):
    volume = phantom.make_volume()
    first, repeated = phantom.run_dirichlet(volume), phantom.run_dirichlet(volume)
    assert (repeated.volume.n_solved, repeated.volume.n_reused) == (0, first.volume.n_solved)

    seeds = phantom.seeds.copy()
    seeds[10:14, 18, 18] = 1
    updated, fresh = phantom.run_dirichlet(volume, seeds), phantom.run_dirichlet(seeds=seeds)
    assert 0 < updated.volume.n_solved < fresh.volume.n_solved
    assert not np.array_equal(fresh.labels.compute(), reference_labels)
    assert compute_min_dice(updated.labels, np.asarray(fresh.labels)) > 0.999
    assert np.array_equal(first.labels.compute(), reference_labels)


def test_changed_image_reuses_no_bricks(phantom_2d, tmp_path):
    assert phantom_2d.run_dirichlet(phantom_2d.make_volume(folder=tmp_path)).volume.n_solved
    image = np.roll(phantom_2d.image, 1, axis=0)
    actual = phantom_2d.run_dirichlet(nl.Volume(image, folder=tmp_path))
    assert actual.volume.n_reused == 0
    assert np.array_equal(
        actual.labels.compute(), phantom_2d.run_dirichlet(nl.Volume(image)).labels.compute()
    )


@pytest.mark.parametrize(
    "error",
    [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")],
    ids=["interrupt", "disk_full"],
)
def test_interrupted_write_resumes(
    phantom, reference_result, reference_labels, tmp_path, monkeypatch, error
):
    save_estimate, call_counter = bricks.save_estimate, itertools.count()

    def save_or_fail(path, *arrays):
        if next(call_counter) == 80:
            path.write_bytes(b"half")
            raise error
        save_estimate(path, *arrays)

    with monkeypatch.context() as patch:
        patch.setattr(bricks, "save_estimate", save_or_fail)
        with pytest.raises(type(error), match="disk is full.* stored in" if error.args else None):
            phantom.run_dirichlet(phantom.make_volume(folder=tmp_path))
    resumed = phantom.run_dirichlet(phantom.make_volume(folder=tmp_path))
    assert 0 < resumed.volume.n_solved < reference_result.volume.n_solved
    assert np.array_equal(resumed.labels.compute(), reference_labels)


def test_cluster_survives_worker_exit(phantom, reference_labels, tmp_path):
    class KillWorkerOnce(WorkerPlugin):
        """Exit in the middle of a task, after the first brick is stored."""

        def transition(self, key, start, finish, **_):
            if finish == "executing" and any(tmp_path.glob("work/bricks/*/[0-9]*")):
                try:
                    (tmp_path / "exited").touch(exist_ok=False)
                except FileExistsError:
                    return
                os._exit(1)

    image = zarr.create_array(tmp_path / "image.zarr", data=phantom.image, chunks=(32, 32, 32))
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        client.register_plugin(KillWorkerOnce())
        actual = np.asarray(
            phantom.run_dirichlet(nl.Volume(image, folder=tmp_path / "work")).labels
        )
    assert (tmp_path / "exited").exists()
    assert np.array_equal(actual, reference_labels)


def test_relabeled_seed_propagates_to_other_brick():
    image, seeds = np.zeros((2, 1024, 700), np.uint8)
    image[452:518, 20:26] = 100  # the bar extends just past the first block
    seeds[452:, 40::64], seeds[452:, [8, 36]] = np.arange(10, 21), 1
    seeds[100, [600, 650]] = 2, 3  # keeps ids 2 and 3 among the seeds in both runs
    volume = nl.Volume(image)
    for label in (2, 3):
        seeds[457, 22] = label
        actual = nl.dirichlet(volume, seeds, memory_limit="270MB").labels[:530, :40].compute()
        assert np.array_equal(actual == label, image[:530, :40] > 0)


def test_deleted_directory_raises(phantom_2d, tmp_path):
    volume = phantom_2d.make_volume(folder=tmp_path / "work")
    result = phantom_2d.run_dirichlet(volume)
    shutil.rmtree(tmp_path / "work")
    level_labels.load_estimate.cache_clear()
    for action in (result.labels.compute, lambda: phantom_2d.run_dirichlet(volume)):
        with pytest.raises(FileNotFoundError, match="new Volume"):
            action()


def test_canceled_downsampling_removes_partial_level(phantom, tmp_path):
    def cancel_downsampling(stage, fraction):
        if stage == "Downsampling" and fraction > 0.1:
            raise KeyboardInterrupt

    volume = phantom.make_volume(folder=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        phantom.run_dirichlet(volume, progress=cancel_downsampling)
    assert not list(tmp_path.glob("*/*"))


def test_map_tasks_waits_for_running_tasks_after_failure():
    barrier, finished = threading.Barrier(2, timeout=30), []

    def run_task(should_fail):
        barrier.wait()
        if should_fail:
            raise ZeroDivisionError
        time.sleep(0.1)
        finished.append(should_fail)

    with pytest.raises(ZeroDivisionError):
        list(map_tasks(run_task, [True, False], 2, "", ignore_progress))
    assert finished == [False]
