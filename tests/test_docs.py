"""The manual's code runs correctly, its links resolve, and its API page matches the package."""

import ast
import csv
import dataclasses
import inspect
import pkgutil
import re
import shlex
from itertools import pairwise
from pathlib import Path
from typing import get_type_hints

import nibabel as nib
import numpy as np
import pytest
import zarr
from large_volume import compute_dice
from markdown_it import MarkdownIt
from skimage.segmentation import random_walker
from typer.testing import CliRunner

import napari_laplacian as nl
from napari_laplacian import samples, shape_samples
from napari_laplacian.cli import app
from napari_laplacian.files import read_image
from napari_laplacian.jobs.registry import METHODS
from napari_laplacian.methods.base_result import BaseResult
from napari_laplacian.methods.partitioning.result import CutResult
from napari_laplacian.multiscale.label_volume import LabelVolume

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]
API_PAGE = DOCS / "api.md"
NUCLEUS_IDS = range(2, 9)


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_text(path):
    return Path(path).read_text(encoding="utf-8")


def parse_markdown(page):
    return MarkdownIt().enable("table").parse(read_text(page))


def extract_code_blocks(page):
    """Return the language and the code of each fenced block."""
    return [(token.info, token.content) for token in parse_markdown(page) if token.type == "fence"]


def extract_commands(code):
    """Return the arguments of each call of napari-laplacian in a shell block."""
    lines = (shlex.split(line, comments=True) for line in code.splitlines())
    return [words[1:] for words in lines if words[:1] == ["napari-laplacian"]]


def expand_glob(word):
    return sorted(map(str, Path().glob(word))) if "*" in word else [word]


def execute_page(page):
    """Run a page's code blocks in the working directory, and return the Python namespace."""
    namespace = {}
    for language, code in extract_code_blocks(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        elif language == "toml":  # its first line is a comment that names the file
            Path(code.split()[1]).write_text(code, encoding="utf-8")
        elif language == "sh":
            for words in extract_commands(code):
                arguments = [argument for word in words for argument in expand_glob(word)]
                result = CliRunner().invoke(app, arguments)
                assert result.exit_code == 0, result.output
    return namespace


def compute_min_nucleus_dice(labels, truth):
    return min(compute_dice(labels == label, truth == label) for label in NUCLEUS_IDS)


def read_csv_column(path, name):
    return [float(row[name]) for row in csv.DictReader(read_text(path).splitlines())]


def extract_table_names(page, title):
    """Return the code spans in the first column of the table whose first header is `title`."""
    table = re.search(rf"^\| `?{title}`? \|.*\n((?:\|.*\n)+)", read_text(page), re.M)
    assert table, f"{page.name} has no table with the header {title}"
    cells = " ".join(row.split("|")[1] for row in table[1].splitlines())
    return set(re.findall(r"`([\w.]+)", cells))


def test_readme_example_segments_sample():
    namespace = execute_page(ROOT / "README.md")
    assert compute_min_nucleus_dice(namespace["result"].labels, namespace["sample"].truth) > 0.97


def test_mri_tutorial_segments_and_measures_bean():
    namespace, truth = execute_page(DOCS / "tutorial-mri.md"), shape_samples.bean_3d().truth
    for labels in (namespace["bean"], namespace["filled"], namespace["found"].labels):
        assert compute_dice(labels, truth) > 0.9
    assert namespace["found"].is_supported
    for path in ("bean.nii.gz", "results/scan-labels.nii.gz"):
        saved = nib.load(path)
        np.testing.assert_allclose(saved.affine, nib.load("scan.nii.gz").affine)
        assert compute_dice(saved.get_fdata().T, truth) > 0.9
    expected_volume = truth.sum() * 2.5 * 1.6**2
    assert f"{expected_volume:,.0f} mm³" in read_text(DOCS / "tutorial-mri.md")
    volumes = [namespace["volume_mm3"], *read_csv_column("results/scan-labels.csv", "volume_mm3")]
    assert volumes == pytest.approx([expected_volume] * 2, rel=0.1)


def test_microscopy_tutorial_segments_and_measures_seven_nuclei():
    namespace, truth = execute_page(DOCS / "tutorial-microscopy.md"), samples.nuclei_3d().truth
    assert compute_min_nucleus_dice(namespace["seeded"], truth) > 0.9
    expected_volumes = np.bincount(truth.flat)[2:] * 0.4**2
    assert namespace["volumes_um3"] == pytest.approx(expected_volumes, rel=0.15)
    assert namespace["measure"].label(namespace["mask"]).max() == 5
    for labels in (namespace["split"], read_image("results/mask-labels.tif").data):
        assert labels.max() == 7
        for nucleus in (truth == label for label in NUCLEUS_IDS):
            assert compute_dice(labels == np.bincount(labels[nucleus]).argmax(), nucleus) > 0.85

    truth = samples.nuclei_2d().truth
    assert compute_min_nucleus_dice(read_image("results/a-labels.tif").data, truth) > 0.97
    assert compute_min_nucleus_dice(read_image("results/b-labels.tif").data, np.rot90(truth)) > 0.97
    areas = read_csv_column("results/a-labels.csv", "area_um2")
    assert areas == pytest.approx(np.bincount(truth.flat)[2:] * 0.16**2, rel=0.05)


def test_large_volume_tutorial_reuses_bricks_and_saves_geometry():
    namespace, sample = execute_page(DOCS / "tutorial-large-volumes.md"), samples.nuclei_3d()
    assert namespace["first"].route == "hierarchical"
    assert np.unique(namespace["middle"]).tolist() == list(range(1, 8))
    assert namespace["result"].volume.n_reused > 0
    assert len(list(zarr.open_group("labels.ome.zarr").members())) > 1
    for path in ("labels.ome.zarr", "results/stack-labels.ome.zarr"):
        saved = read_image(path)
        assert compute_min_nucleus_dice(saved.data, sample.truth) > 0.9
        assert saved.geometry.spacing == pytest.approx(sample.geometry.spacing)


def test_api_page_examples_give_documented_results():
    namespace, truth = execute_page(API_PAGE), samples.nuclei_2d().truth[::4, ::4]
    for image in (namespace["smoothed"], namespace["rendered"]):
        assert np.corrcoef(image.flat, (truth > 1).flat)[0, 1] > 0.8
    assert (namespace["cut"].labels.max(), namespace["ten"].max()) == (8, 10)
    assert namespace["clusters"].shape == (len(namespace["points"]),)
    assert namespace["regions"].shape == truth.shape


def test_methods_page_example_gives_normalized_prior():
    prior = execute_page(DOCS / "methods.md")["prior"]
    np.testing.assert_allclose(sum(map(prior.likelihood, range(8))), 1, atol=1e-3)


def test_layers_page_example_segments_box():
    labels = execute_page(DOCS / "layers.md")["labels"].data
    assert compute_dice(labels[:200, :200] == 2, samples.nuclei_2d().truth[:200, :200] == 2) > 0.97


def test_scikit_image_page_reproduces_random_walker():
    namespace = execute_page(DOCS / "scikit-image.md")
    data, labels = namespace["data"], namespace["labels"]
    assert compute_min_nucleus_dice(namespace["after"], namespace["sample"].truth[::4, ::4]) > 0.9
    assert np.mean(namespace["same"] == random_walker(data, labels, mode="bf")) > 0.999

    stack, coins = samples.nuclei_3d(), samples.coins()
    subset = np.s_[1::3, ::5, ::5]
    for image, seeds, options in [
        (data, labels, {}),
        (coins.image[:90, :130], coins.seeds[:90, :130], {}),
        (stack.image[subset] / 300, stack.seeds[subset], {"beta": 20, "spacing": (1.5, 1, 0.8)}),
        (np.dstack([data, data.T]) / 300, labels, {"beta": 50, "channel_axis": -1}),
    ]:
        expected = random_walker(image, seeds, mode="bf", return_full_prob=True, **options)
        actual = namespace["same_probabilities"](image, seeds, **options)
        np.testing.assert_allclose(actual, expected, atol=1e-3, rtol=0)


def test_scikit_image_page_maps_negative_labels_to_mask():
    image, labels = np.zeros((1, 7)), np.array([[3, 0, -1, 0, -1, 0, 9]])
    with pytest.warns(UserWarning, match="cut off"):
        result = nl.dirichlet(image, labels.clip(0), mask=labels >= 0)
    assert result.labels.tolist() == [[3, 3, 0, 0, 0, 9, 9]]


def test_scikit_image_page_maps_every_random_walker_parameter():
    documented = extract_table_names(DOCS / "scikit-image.md", "random_walker")
    assert documented == set(inspect.signature(random_walker).parameters)


def parse_documented_signatures():
    """Yield each name in the API page's `pyi` blocks, with a function of that signature."""
    code = "".join(code for language, code in extract_code_blocks(API_PAGE) if language == "pyi")
    abbreviations = dict(re.findall(r"^([A-Z]+) = (.*)", code, re.M))
    for name, parameters in re.findall(r"^([\w.]+)\((.*?)\)$", code, re.M | re.S):
        parameters = re.sub(r"\b[A-Z]+\b", lambda match: abbreviations[match[0]], parameters)
        yield name, eval(f"(lambda {parameters}: None)")


def summarize_signature(function):
    """Return the positional parameters in order, and each parameter's default."""
    parameters = inspect.signature(function).parameters
    positional = [name for name, item in parameters.items() if item.kind is not item.KEYWORD_ONLY]
    return positional, {name: item.default for name, item in parameters.items()}


def test_api_page_signatures_match_package():
    for name, documented in parse_documented_signatures():
        actual = pkgutil.resolve_name(f"{nl.__name__}:{name}")
        assert summarize_signature(documented) == summarize_signature(actual), name


def test_api_page_lists_every_public_name():
    documented = {name.split(".")[0] for name, _ in parse_documented_signatures()}
    tabulated = extract_table_names(API_PAGE, "raised") | extract_table_names(API_PAGE, "name")
    documented |= {name.removeprefix("nl.") for name in tabulated if name.startswith("nl.")}
    assert documented == set(nl.__all__)


def list_public_members(dataclass):
    names = [*dir(dataclass), *(field.name for field in dataclasses.fields(dataclass))]
    constructors = dict(inspect.getmembers(dataclass, inspect.ismethod))
    return {name for name in names if not name.startswith("_") and name not in constructors}


def test_api_page_lists_every_result_member():
    functions = filter(inspect.isfunction, (getattr(nl, name) for name in nl.__all__))
    return_types = {get_type_hints(function)["return"] for function in functions}
    result_classes = {cls for cls in return_types if cls.__name__.endswith("Result")}
    assert CutResult in {cls.__base__ for cls in result_classes}
    for cls in {*result_classes, CutResult, LabelVolume}:
        inherited = list_public_members(cls.__base__) if issubclass(cls, BaseResult) else set()
        assert extract_table_names(API_PAGE, cls.__name__) == list_public_members(cls) - inherited
    assert all(f"`{name}`" in read_text(API_PAGE) for name in list_public_members(BaseResult))
    assert extract_table_names(API_PAGE, "every graph has") <= set(dir(nl.Graph))


def test_api_page_errors_exist():
    for name in extract_table_names(API_PAGE, "raised"):
        assert issubclass(eval(name, {"nl": nl}), Exception)


def test_choosing_page_lists_every_command():
    assert all(f"`{name}`" in read_text(DOCS / "choosing.md") for name in METHODS)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_documented_imports_and_options_exist(page):
    for language, code in extract_code_blocks(page):
        for node in ast.parse(code if language == "python" else "").body:
            if isinstance(node, ast.ImportFrom):
                exec(ast.unparse(node), {})
        for command, *words in extract_commands(code if language == "sh" else ""):
            result = CliRunner().invoke(app, [command, "--help"])
            assert result.exit_code == 0, result.output
            options = {word for word in words if word.startswith("-")}
            assert options <= set(re.findall(r"-[\w-]+", result.output)), command


def extract_local_links(page):
    """Return the path and the anchor of each link or image that is not a URL."""
    children = (child for token in parse_markdown(page) for child in token.children or ())
    targets = (child.attrs.get("href") or child.attrs.get("src") for child in children)
    return [target.partition("#")[::2] for target in targets if target and "://" not in target]


def extract_anchors(page):
    """Return the anchors that GitHub generates for a page's headings."""
    pairs = pairwise(parse_markdown(page))
    titles = (inline.content for token, inline in pairs if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in extract_local_links(page):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in extract_anchors(target), f"{path}#{anchor}"


def test_readme_links_every_page():
    linked = {ROOT / path for path, _ in extract_local_links(ROOT / "README.md")}
    assert set(DOCS.glob("*.md")) <= linked
