import csv

import numpy as np
import pytest

from napari_laplacian.core.geometry import Geometry
from napari_laplacian.files import write_csv
from napari_laplacian.jobs.axes import Axes
from napari_laplacian.jobs.measurements import (
    make_layer_features,
    measure_label_sizes,
    summarize_sizes,
)
from napari_laplacian.jobs.sources import Raster

LABELS = np.random.default_rng(0).choice([0, 3, 70000], (2, 4, 5))


def test_measure_label_sizes_applies_spacing_shear_and_units():
    units = ["micrometer", "nanometer", "nanometer"]
    geometry = Geometry.from_components(3, scale=(0.05, 4, -4), shear=(0, 0, 0.7), units=units)
    table = measure_label_sizes(Raster(LABELS, geometry), Axes("CZYX"))
    counts = [np.sum(LABELS == 3), np.sum(LABELS == 70000)]
    assert (table["label"].tolist(), table["voxels"].tolist()) == ([3, 70000], counts)
    np.testing.assert_allclose(table["volume_nm3"], np.multiply(counts, 50 * 4 * 4))


def test_measure_time_series_per_frame_and_as_mean_features():
    time_series = np.array([[[1, 1, 2]], [[0, 0, 0]], [[1, 0, 0]]])
    geometry = Geometry.from_components(
        3, scale=(60, 2, 3), units=["second", "micrometer", "micrometer"]
    )
    table = measure_label_sizes(Raster(time_series, geometry), Axes("TYX"))
    rows = zip(table["frame"], table["label"], table["area_um2"].round(9), strict=True)
    assert list(rows) == [(0, 1, 12), (0, 2, 6), (2, 1, 6)]
    assert make_layer_features(table)["mean_area_um2"] == pytest.approx([9, 6])


def test_measure_empty_labels_returns_empty_table():
    table = measure_label_sizes(Raster(LABELS * 0, Geometry.from_components(3)), Axes("TYX"))
    assert {len(column) for column in make_layer_features(table).values()} == {0}


def test_write_csv_escapes_formulas_and_quotes(tmp_path):
    write_csv(tmp_path / "a.csv", {"image": ["=1+1", 'µ, "b" [2]'], "size": [-1.5, 0.1 + 0.2]})
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file))[1:] == [["'=1+1", "-1.5"], ['µ, "b" [2]', "0.3"]]


def test_summarize_sizes_counts_each_label_once():
    time_series = np.array([[[1, 2]], [[1, 0]], [[1, 2]]])
    table = measure_label_sizes(Raster(time_series, Geometry.from_components(3)), Axes("TYX"))
    assert summarize_sizes(table) == ["2 objects."]
