"""Recipe format 1 is a stored format: every fixture in tests/data must keep its meaning."""

import shutil
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from napari_laplacian.core.geometry import Geometry
from napari_laplacian.jobs.axes import Axes
from napari_laplacian.jobs.cut_selection import CutSelection
from napari_laplacian.jobs.recipes.batch import Batch
from napari_laplacian.jobs.recipes.document import RecipeDocument, read_document
from napari_laplacian.jobs.recipes.replay import build_job_from_recipe
from napari_laplacian.jobs.recipes.saving import save_recipe
from napari_laplacian.jobs.regions import Plane, Region
from napari_laplacian.jobs.sources import Raster

FIXTURE_DIRECTORY = Path(__file__).parents[2] / "data" / "format-1"
IMAGE = Raster(np.arange(120, dtype=np.uint8).reshape(2, 3, 4, 5), Geometry.from_components(4))


def load_toml(path):
    return tomllib.loads(path.read_text(encoding="utf-8"))


def load_job(name):
    return build_job_from_recipe(read_document(FIXTURE_DIRECTORY / name), IMAGE, Axes("TZYX"))


def test_build_job_from_recipe_restores_every_option():
    job = load_job("all-options.toml")
    assert job.choices == {(0,): CutSelection(3), (1,): CutSelection(2, 0.25)}
    assert job.region == Region((1,), Plane(0, 2), ((0, 3), (1, 4), (0, 5)))
    assert (job.intensity, job.route, job.settings["stop"]) == ((1, 200), "exact", None)
    np.testing.assert_array_equal(job.channels[0].data, np.ones(IMAGE.shape, "f4"), strict=True)

    job = load_job("carry.toml")
    assert (job.carry, job.region) == (True, Region(margin=0.5))
    assert job.inputs["seeds"].values.tolist() == ["1", "cell"]


@pytest.mark.parametrize("name", ["all-options.toml", "carry.toml"])
def test_save_recipe_writes_keys_of_fixture(tmp_path, name):
    save_recipe(load_job(name), tmp_path / name)
    actual, expected = load_toml(tmp_path / name), load_toml(FIXTURE_DIRECTORY / name)
    assert actual.pop("settings").items() >= expected.pop("settings").items()
    assert actual == expected


def test_save_recipe_accepts_numpy_scalars(tmp_path):
    job = load_job("all-options.toml")
    changes = {"region": Region(tuple(np.array([1]))), "settings": {"beta": np.float32(2)}}
    save_recipe(replace(job, carry=np.False_, **changes), tmp_path / "a.toml")
    document = read_document(tmp_path / "a.toml")
    assert (document.region.frame, document.settings["beta"]) == ((1,), 2)


@pytest.mark.parametrize("method", load_toml(FIXTURE_DIRECTORY / "method-keys.toml"))
def test_recipe_document_accepts_every_input_and_setting(method):
    keys = load_toml(FIXTURE_DIRECTORY / "method-keys.toml")[method]
    inputs = {name: {"file": "a.tif"} for name in keys["inputs"]}
    RecipeDocument.from_table(keys | {"format": 1, "method": method, "inputs": inputs})


def test_batch_skips_image_with_stored_record(tmp_path):
    directory = shutil.copytree(FIXTURE_DIRECTORY / "batch", tmp_path / "batch")
    batch = Batch(read_document(directory / "a.recipe.toml"), [*directory.glob("*.tif")], directory)
    assert [batch.process(image).state for image in batch.images] == ["skipped"]
