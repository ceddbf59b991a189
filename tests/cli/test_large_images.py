import errno
import itertools
import re
from pathlib import Path

import numpy as np
import pytest
import tifffile
from distributed import LocalCluster
from large_volume import BALL, IMAGE, LOW_MEMORY_LIMIT, SEEDS, compute_dice
from typer.testing import CliRunner

from napari_laplacian.cli import app
from napari_laplacian.core.geometry import Geometry
from napari_laplacian.files import Stored, memory_mapping, read_image, write_image
from napari_laplacian.multiscale import refinement

LABELS_PATH = Path("out/a-labels.ome.zarr")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_image("a.ome.zarr", Stored(IMAGE, Geometry.from_components(3)))
    tifffile.imwrite("seeds.tif", SEEDS)


def invoke_cli(*arguments):
    return CliRunner().invoke(app, list(arguments), catch_exceptions=False).output


def run_dirichlet(*extra_options, image="a.ome.zarr", directory="out", limit=LOW_MEMORY_LIMIT):
    options = ["--seeds", "seeds.tif", "--background", "1", "--memory-limit", limit]
    return invoke_cli("dirichlet", image, *options, "-o", directory, *extra_options)


def list_names(directory="out"):
    return sorted(path.name for path in Path(directory).iterdir())


def test_large_tiff_writes_ome_zarr_and_records_route(monkeypatch):
    monkeypatch.setattr(memory_mapping, "MAX_EAGER_BYTES", 0)
    tifffile.imwrite("a.tif", IMAGE)
    assert "hierarchical route" in run_dirichlet("--confidence", image="a.tif")
    assert list_names() == [
        "a-confidence.ome.zarr",
        "a-labels.csv",
        LABELS_PATH.name,
        "a.recipe.toml",
    ]
    assert compute_dice(read_image(LABELS_PATH).data, BALL) > 0.99
    assert 'route = "hierarchical"' in Path("out/a.recipe.toml").read_text()
    assert "1 skipped" in run_dirichlet("--confidence", image="a.tif")
    assert "1 skipped" in invoke_cli("run", "out/a.recipe.toml", "a.tif", "-o", "out")
    assert "another recipe" in invoke_cli(
        "run", "out/a.recipe.toml", "a.tif", "-o", "out", "--route", "exact"
    )


def test_route_option_overrides_selection():
    assert "hierarchical route" in run_dirichlet("--route", "hierarchical", limit="1GB")
    assert "from exact to automatic" in run_dirichlet("--route", "exact", directory="other")
    assert "hierarchical" not in run_dirichlet(directory="other", limit="1GB")
    assert not Path("other/a.unfinished").exists()


@pytest.mark.parametrize(
    "error",
    [KeyboardInterrupt, OSError(errno.ENOSPC, "No space left")],
    ids=["interrupt", "disk_full"],
)
def test_interrupted_run_writes_no_result_and_resumes(monkeypatch, error):
    run_dirichlet(directory="whole")
    solve_brick, calls = refinement.solve_brick, itertools.count()

    def fail_after_first_brick(*arguments):
        if next(calls):
            raise error
        return solve_brick(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(refinement, "solve_brick", fail_after_first_brick)
        assert ("disk is full" in run_dirichlet()) == isinstance(error, OSError)
    assert list_names() == ["a.unfinished"]
    assert re.search(r"\d+ reused", run_dirichlet())
    assert list_names() == list_names("whole")
    np.testing.assert_array_equal(
        read_image(LABELS_PATH).data, read_image("whole" / Path(LABELS_PATH.name)).data
    )


def test_scheduler_option_gives_same_labels():
    options = ["--intensity", "1", "255"]  # which the workers must apply as they read
    run_dirichlet(*options, "--route", "hierarchical", directory="here")
    cluster_options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(n_workers=1, threads_per_worker=1, **cluster_options) as cluster:
        output = run_dirichlet(
            *options, "--route", "hierarchical", "--scheduler", cluster.scheduler_address
        )
        assert "1 done" in output
        assert cluster.scheduler.n_tasks > 0
    np.testing.assert_array_equal(
        read_image(LABELS_PATH).data, read_image("here" / Path(LABELS_PATH.name)).data
    )
