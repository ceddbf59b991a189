import csv
import importlib
import pkgutil
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import tifffile
from PIL import Image
from typer.testing import CliRunner

from napari_laplacian import jobs
from napari_laplacian.cli import app
from napari_laplacian.core.geometry import Geometry
from napari_laplacian.files import read_image, write_labels
from napari_laplacian.jobs.method import Method
from napari_laplacian.jobs.registry import METHODS, load_method

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "data" / "format-1"
RECIPE = """\
format = 1
method = "dirichlet"
[inputs.seeds]
pattern = "{name}-seeds.tif"
[settings]
beta = 1
background = 1
"""


def make_expected_labels(edge):
    return np.where(np.arange(16) < edge, 1, 2).astype(np.uint8) * np.ones((12, 1), np.uint8)


def write_image_and_seeds(name, edge=4):
    tifffile.imwrite(f"{name}.tif", make_expected_labels(edge) * 100)
    tifffile.imwrite(
        f"{name}-seeds.tif", make_expected_labels(edge) * np.isin(np.arange(16), [0, 15])
    )


def invoke_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def run_recipe(*options, directory="out"):
    return invoke_cli("run", "r.toml", *sorted(Path().glob("*.tif")), "-o", directory, *options)


def assert_object_starts_at(path, edge):
    np.testing.assert_array_equal(read_image(path).data, 2 * (make_expected_labels(edge) == 2))


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("r.toml").write_text(RECIPE)
    write_image_and_seeds("a")


def test_run_pairs_seeds_by_pattern_and_continues_after_failures():
    unusual_name = "=b [red] {name} (1)"
    write_image_and_seeds(unusual_name, 11)
    write_image_and_seeds("broken")
    Path("broken.tif").write_bytes(b"II*")
    shutil.copy("a.tif", "[bold]alone.tif")
    result = run_recipe()
    assert result.exit_code == 1
    assert "2 done, 0 skipped, 2 failed, 3 excluded" in result.output
    for text in [f"done: {unusual_name}.tif", "broken.tif cannot be read", "[bold]alone-seeds.tif"]:
        assert text in result.output
    assert_object_starts_at("out/a-labels.tif", 4)
    assert_object_starts_at(f"out/{unusual_name}-labels.tif", 11)
    with Path(f"out/{unusual_name}-labels.csv").open(encoding="utf-8-sig") as file:
        assert list(csv.reader(file))[1:] == [[f"'{unusual_name}.tif", "2", "60", "60"]]


def test_rerun_skips_finished_images_and_keeps_corrections():
    run_recipe(directory=".")
    write_labels(
        "a-labels.tif",
        2 * (make_expected_labels(7) == 2),
        Geometry.from_components(2),
        overwrite=True,
    )
    write_image_and_seeds("b")
    assert "1 done, 1 skipped, 0 failed" in run_recipe("--overwrite", directory=".").output
    Path("a-labels.csv").unlink()
    assert "1 done, 1 skipped, 0 failed" in run_recipe(directory=".").output
    assert Path("a-labels.csv").exists()
    assert_object_starts_at("a-labels.tif", 7)


@pytest.mark.parametrize("changed", ["recipe", "image", "seeds"])
def test_rerun_requires_overwrite_after_change(changed):
    run_recipe()
    if changed == "recipe":
        Path("r.toml").write_text(RECIPE.replace("background = 1", "background = 0"))
    elif changed == "image":
        tifffile.imwrite("a.tif", make_expected_labels(11) * 100)
    else:
        tifffile.imwrite("a-seeds.tif", tifffile.imread("a-seeds.tif")[:, ::-1])
    result = run_recipe()
    assert (result.exit_code, "--overwrite" in result.output) == (1, True)
    assert_object_starts_at("out/a-labels.tif", 4)

    assert "1 done" in run_recipe("--overwrite").output
    expected = {
        "recipe": make_expected_labels(4),
        "image": 2 * make_expected_labels(11) - 2,
        "seeds": 4 - 2 * make_expected_labels(4),
    }
    np.testing.assert_array_equal(read_image("out/a-labels.tif").data, expected[changed])


def test_run_keeps_unrelated_files_and_never_overwrites_inputs():
    Path("out").mkdir()
    Path("out/a-labels.csv").write_text("mine")
    assert "a-labels.csv exists" in run_recipe().output
    assert [path.read_text() for path in Path("out").iterdir()] == ["mine"]

    Path("a-seeds.tif").rename("a-labels.tif")
    result = invoke_cli(
        "dirichlet", "a.tif", "--seeds", "{name}-labels.tif", "-o", ".", "--overwrite"
    )
    assert "is an input" in result.output


def test_run_uses_subdirectories_for_equal_names():
    for directory, edge in [("p1", 4), ("p2", 11)]:
        Path(directory).mkdir()
        write_image_and_seeds(f"{directory}/t1", edge)
    invoke_cli("run", "r.toml", "p1/t1.tif", "p2/t1.tif", "-o", "out")
    assert_object_starts_at("out/p1/t1-labels.tif", 4)
    assert_object_starts_at("out/p2/t1-labels.tif", 11)


def test_method_command_writes_record_that_repeats_it():
    options = ["--seeds", "a-seeds.tif", "--background", 1, "--voxel-size", "2x0.5um"]
    invoke_cli("dirichlet", "a.tif", *options, "--confidence", "--format", "ome.zarr", "-o", "one")
    invoke_cli("run", "one/a.recipe.toml", "a.tif", "-o", "two")
    for path in ["one/a-labels.ome.zarr", "two/a-labels.tif"]:
        assert_object_starts_at(path, 4)
        assert read_image(path).geometry.scale == (2, 0.5)
    assert 0.5 < read_image("two/a-confidence.tif").data.mean() < 1


def test_ncut_command_uses_channels_as_features():
    channels = np.stack([np.zeros((12, 16), np.uint8), make_expected_labels(4) * 100])
    tifffile.imwrite("c.tif", channels, imagej=True, metadata={"axes": "CYX"})
    invoke_cli("ncut", "c.tif", "--n-segments", 2, "-o", "out")
    labels = read_image("out/c-labels.tif").data
    np.testing.assert_array_equal(labels == labels[0, 0], make_expected_labels(4) == 1)


def test_split_command_separates_touching_objects():
    y, x = np.indices((41, 75))
    tifffile.imwrite("m.tif", (np.hypot(y - 20, abs(x - 37) - 17) < 19).astype(np.uint8))
    invoke_cli("split", "m.tif", "-o", "out")
    assert sorted(read_image("out/m-labels.tif").data[20, [0, 20, 54]]) == [0, 1, 2]


def test_train_shape_model_is_used_and_fingerprinted_by_cl_shape():
    y, x = np.indices((40, 40))
    Path("examples").mkdir()
    tifffile.imwrite("examples/a_mask.tif", np.uint8(np.hypot(y - 20, (x - 20) / 1.5) < 8))
    assert "from 1 example" in invoke_cli("train-shape", "examples", "-o", "m.npz").output
    assert "m.npz exists" in invoke_cli("train-shape", "examples", "-o", "m.npz").output

    oval = np.hypot(y - 15, (x - 22) / 1.5) < 8
    tifffile.imwrite("oval.tif", np.uint8(oval))
    arguments = ["cl-shape", "oval.tif", "--model", "m.npz", "-o", "out"]
    invoke_cli(*arguments)
    assert np.sum(read_image("out/oval-labels.tif").data != oval) < 0.1 * oval.sum()
    assert "1 skipped" in invoke_cli(*arguments).output
    tifffile.imwrite("examples/a_mask.tif", np.uint8(np.hypot(y - 20, x - 20) < 8))
    invoke_cli("train-shape", "examples", "-o", "m.npz", "--overwrite")
    assert "another recipe or input" in invoke_cli(*arguments).output


def test_fill_holes_command_handles_rgb():
    image, holes = np.full((12, 16, 3), [10, 20, 30], np.uint8), np.zeros((12, 16), np.uint8)
    holes[4:6, 4:6] = 1
    tifffile.imwrite("p.tif", image * (1 - holes[..., None]))
    tifffile.imwrite("holes.tif", holes)
    invoke_cli("fill-holes", "p.tif", "--holes", "holes.tif", "-o", "out")
    np.testing.assert_array_equal(tifffile.imread("out/p-filled.tif"), image)


def test_seeds_align_with_scan_despite_orientation_and_crop():
    volume = np.stack([make_expected_labels(4)] * 5)
    scan = nib.Nifti1Image(volume * 100, np.diag([2.0, -1, 1, 1]))
    nib.save(scan, "s.nii.gz")
    seeds = nib.Nifti1Image(volume * np.isin(np.arange(16), [1, 14]), scan.affine)
    nib.save(seeds.slicer[1:3, ::-1, 1:], "s-seeds.nii")
    invoke_cli("dirichlet", "s.nii.gz", "--seeds", "{name}-seeds.nii", "-o", "out")
    labels = nib.load("out/s-labels.nii.gz")
    np.testing.assert_array_equal(labels.dataobj, volume)
    np.testing.assert_array_equal(labels.affine, scan.affine)


def test_seeds_without_position_align_by_index():
    calibration = {"scale": (2, 2), "units": ["micrometer"] * 2}
    write_labels(
        "z.zarr",
        make_expected_labels(4) * 100,
        Geometry.from_components(2, translate=(500, 9), **calibration),
    )
    write_labels(
        "s.tif", tifffile.imread("a-seeds.tif"), Geometry.from_components(2, **calibration)
    )
    invoke_cli("dirichlet", "z.zarr", "--seeds", "s.tif", "--background", 1, "-o", "out")
    assert_object_starts_at("out/z-labels.ome.zarr", 4)


def test_palette_png_is_read_as_labels_for_seeds_and_for_split():
    seeds = Image.fromarray(tifffile.imread("a-seeds.tif"))
    seeds.putpalette([0, 0, 0, 255, 0, 0, 0, 0, 255])
    seeds.save("b.png")
    invoke_cli("dirichlet", "a.tif", "--seeds", "b.png", "--background", 1, "-o", "out")
    assert_object_starts_at("out/a-labels.tif", 4)
    invoke_cli("split", "b.png", "-o", "out")
    np.testing.assert_array_equal(read_image("out/b-labels.tif").data, seeds)


def test_seeds_of_other_shape_are_rejected():
    tifffile.imwrite("a-seeds.tif", make_expected_labels(4)[:, :9])
    assert "both files need a voxel size" in run_recipe().output


def test_fingerprint_ignores_recipe_formatting():
    run_recipe()
    lines = ["method='dirichlet'", "settings={background=1, beta=1} # é", "format=1"]
    lines += ["inputs.seeds.pattern='{name}-seeds.tif'"]
    Path("r.toml").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    assert "1 skipped" in run_recipe().output


@pytest.mark.parametrize(
    ("original", "replacement", "message"),
    [
        ("beta", "betta", "settings.betta is unknown. Did you mean beta?"),
        ("[settings]", "[setings]", "setings is unknown. Did you mean settings?"),
        ("pattern", "patern", "inputs.seeds.patern is unknown. Did you mean pattern?"),
        ("inputs.seeds", "inputs.seed", "inputs.seed is unknown. Did you mean seeds?"),
        ("dirichlet", "Dirichlet", "not 'Dirichlet'"),
        ("{name}", "{stem}", "not {stem}"),
        ("beta = 1", 'beta = "1"', "beta must be a number"),
        ("beta = 1", "beta = 1,5", "line 6"),
        ("format = 1", "format = 2", "Update napari-laplacian"),
        ("format = 1", "format = '1'", "format: Input should be a valid integer, not '1'"),
        ("format = 1", "", "format is missing"),
        ("[settings]", "[choices.last]\ncount = 3\n[settings]", "choices.last"),
        ("[settings]", "[image]\nchannel = '2'\n[settings]", "image.channel: Input should be"),
        ("[settings]", "[choices.frame]\ncont = 3\n[settings]", "choices.frame.cont is unknown"),
    ],
)
def test_run_names_invalid_recipe_key_before_processing(original, replacement, message):
    Path("r.toml").write_text(RECIPE.replace(original, replacement))
    result = run_recipe()
    assert (result.exit_code, Path("out").exists()) == (2, False)
    assert message in result.output


def test_run_opens_format_1_fixture():
    assert invoke_cli("run", FIXTURE_DIRECTORY / "steps.toml", "a.tif", "-o", "out").exit_code == 0
    labels = read_image("out/a-labels.tif")
    np.testing.assert_array_equal(
        labels.data, 2 * (make_expected_labels(4) == 2) * (np.arange(12) < 10)[:, None]
    )
    assert (labels.geometry.scale, labels.geometry.units[0]) == ((2, 0.5), "micrometer")


def test_every_method_has_command_with_all_settings():
    modules = pkgutil.walk_packages(jobs.__path__, f"{jobs.__name__}.")
    namespaces = [vars(importlib.import_module(module.name)) for module in modules]
    values = [value for namespace in namespaces for value in namespace.values()]
    # By name, because a dock may use a variant of a method, such as the forced split.
    method_names = {value.name for value in values if isinstance(value, Method)}
    assert method_names == {load_method(key).name for key in METHODS}
    for name in METHODS:
        output = invoke_cli(name, "--help").output
        assert all(f"--{key.replace('_', '-')}" in output for key in load_method(name).parameters)


def test_help_does_not_import_numpy():
    script = """
import sys
from napari_laplacian.cli import app
app(["--help"], standalone_mode=False)
app(["run", "--help"], standalone_mode=False)
sys.exit("numpy" in sys.modules)
"""
    process = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    assert b"--overwrite" in process.stdout


def test_tiff_run_imports_no_other_format_library():
    script = """
import sys
from napari_laplacian.cli import app
app(["run", "r.toml", "a.tif", "-o", "out"], standalone_mode=False)
print(*{"dask", "napari", "nibabel", "PIL", "pint", "zarr"} & sys.modules.keys())
"""
    process = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    assert process.stdout.decode().splitlines() == ["1 done, 0 skipped, 0 failed.", ""]


def test_fingerprint_ignores_file_browser_files():
    write_labels("b.zarr", make_expected_labels(4), Geometry.from_components(2))
    arguments = ["dirichlet", "b.zarr", "--seeds", "a-seeds.tif", "-o", "out"]
    assert "1 done" in invoke_cli(*arguments).output
    Path("b.zarr/0/.DS_Store").write_text("view")
    assert "1 skipped" in invoke_cli(*arguments).output
