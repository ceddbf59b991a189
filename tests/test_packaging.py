import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import grimp
import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
NEW_MODULES = """
import sys
{}
before = set(sys.modules)
{}
print(*set(sys.modules) - before)
"""


@pytest.mark.parametrize(
    ("before", "step"),
    [
        ("", "import napari_laplacian"),
        ("import npe2", "npe2.PluginManifest.from_distribution('napari-laplacian')"),
    ],
    ids=["import", "discovery"],
)
def test_startup_imports_no_heavy_package(before, step):
    code = NEW_MODULES.format(before, step)
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    packages = {name.partition(".")[0] for name in modules}
    assert not packages & {"dask", "magicgui", "napari", "numba", "numpy", "qtpy", "scipy"}
    assert not [name for name in modules if name.startswith("napari_laplacian.")]


def test_imported_libraries_have_lower_bounds():
    graph = grimp.build_graph("napari_laplacian", include_external_packages=True, cache_dir=None)
    imported = {name for name in graph.modules if not name.startswith("napari_laplacian")}
    imported -= {*sys.stdlib_module_names, "distributed", "llvmlite"}  # an extra, and numba's own
    listed = map(Requirement, PROJECT["dependencies"])
    bounded = {canonicalize_name(item.name) for item in listed if ">=" in str(item.specifier)}
    sources = metadata.packages_distributions()
    assert not [
        name for name in imported if bounded.isdisjoint(map(canonicalize_name, sources[name]))
    ]


def test_citation_has_project_version():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text(encoding="utf-8"))
    assert citation["version"] == PROJECT["version"]
