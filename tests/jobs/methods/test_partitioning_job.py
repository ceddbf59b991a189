import numpy as np
import pytest

import napari_laplacian as nl
from napari_laplacian.core.geometry import Geometry
from napari_laplacian.jobs.axes import Axes
from napari_laplacian.jobs.cut_selection import sample_cost_curve
from napari_laplacian.jobs.job import Job
from napari_laplacian.jobs.methods.partitioning import ISOPERIMETRIC, NCUT
from napari_laplacian.jobs.running import run
from napari_laplacian.jobs.sources import PointSet, Raster

# The step lies far from the middle, where a constant image would be cut.
STEP_LABELS = np.where(np.arange(24) < 6, 2, 1) * np.ones((12, 1), int)
CONSTANT = np.zeros(STEP_LABELS.shape)
parametrize_methods = pytest.mark.parametrize(
    "method", [NCUT, ISOPERIMETRIC], ids=lambda method: method.name
)


def make_raster(data, **geometry):
    return Raster(data, Geometry.from_components(data.ndim, **geometry))


def make_points(coordinates, values=None, **geometry):
    coordinates = np.array(coordinates, float)
    return PointSet(coordinates, Geometry.from_components(coordinates.shape[1], **geometry), values)


def run_job(method, image, letters, inputs=None, **settings):
    outputs = run(Job(method, make_raster(image), Axes(letters), inputs or {}, settings))
    return {name: output.raster.data for name, output in outputs.items()}


@parametrize_methods
def test_job_cuts_each_frame_on_all_channels(method):
    series = np.array([[CONSTANT, STEP_LABELS], [STEP_LABELS[:, ::-1], CONSTANT]])
    labels = run_job(method, series, "TCYX")["labels"]
    np.testing.assert_array_equal(labels[:, 0], [STEP_LABELS, STEP_LABELS[:, ::-1]])


@parametrize_methods
def test_job_skips_frame_with_empty_mask(method):
    mask = make_raster(np.array([CONSTANT, CONSTANT + 1]))
    with pytest.warns(UserWarning, match="1 of 2 frames .* mask is empty"):
        labels = run_job(method, np.array([STEP_LABELS, STEP_LABELS]), "TYX", {"mask": mask})[
            "labels"
        ]
    np.testing.assert_array_equal(labels, [CONSTANT, STEP_LABELS])


def test_job_uses_physical_spacing():
    labels = run(Job(NCUT, make_raster(CONSTANT, scale=(5, 1)), Axes("YX")))["labels"].raster.data
    assert labels[0, 0] == labels[5, -1] != labels[6, 0] == labels[-1, -1]


def test_eigenvector_outputs_match_closed_form():
    outputs = run_job(NCUT, np.zeros((1, 40)), "YX", n_segments=3, eigenvectors=True)
    for k in (1, 2):
        wave = np.cos(k * np.pi * np.arange(40) / 39)
        assert abs(np.corrcoef(outputs[f"eigenvector {k}"][0], wave)[0, 1]) > 0.9999


@pytest.mark.parametrize(
    "groups",
    [
        make_raster(np.isin(np.arange(30), [5, 25]) * np.full((8, 1), 300)),
        make_points([[4, 5], [4, 25]]),
    ],
    ids=["strokes", "points_without_values"],
)
def test_groups_input_joins_distant_regions(groups):
    stripes = np.arange(30) // 10 * np.ones((8, 1))
    unconstrained = run_job(NCUT, stripes, "YX")["labels"][4]
    constrained = run_job(NCUT, stripes, "YX", {"groups": groups})["labels"][4]
    assert unconstrained[2] != unconstrained[27]
    assert constrained[2] == constrained[27] != constrained[15]


def test_ground_is_read_in_world_coordinates_per_frame():
    ground = make_points([[1, 2, 5]], scale=(1, 2, 2), translate=(0, 1, 0))
    outputs = run_job(
        ISOPERIMETRIC, np.array([CONSTANT] * 2), "TYX", {"ground": ground}, potential=True
    )
    assert np.argwhere(outputs["potential"][1] == 0).tolist() == [[5, 10]]
    np.testing.assert_allclose(
        outputs["potential"][0], nl.isoperimetric(CONSTANT).potential, rtol=1e-6
    )


def test_ground_is_restricted_to_mask():
    mask, stroke = make_raster(STEP_LABELS == 1), np.zeros(STEP_LABELS.shape, int)
    stroke[3, :6] = 7
    with pytest.raises(ValueError, match="outside the mask"):
        run_job(ISOPERIMETRIC, CONSTANT, "YX", {"ground": make_raster(stroke), "mask": mask})
    stroke[3, 6] = 7
    inputs = {"ground": make_raster(stroke), "mask": mask}
    potential = run_job(ISOPERIMETRIC, CONSTANT, "YX", inputs, potential=True)["potential"]
    assert np.argwhere((potential == 0) & mask.data).tolist() == [[3, 6]]


@parametrize_methods
@pytest.mark.parametrize("topology", NCUT.parameters["topology"].choices)
def test_job_gives_labels_and_edge_weights_for_every_topology(method, topology):
    outputs = run_job(method, STEP_LABELS, "YX", topology=topology, radius=3, edge_weights=True)
    np.testing.assert_array_equal(outputs["labels"], STEP_LABELS)
    assert outputs["edge weights"][6].argmax() in (5, 6)


def test_job_retains_only_cuts_within_memory_limit():
    series = make_raster(np.array([STEP_LABELS] * 40))
    labels = run(Job(ISOPERIMETRIC, series, Axes("TYX"), {}, {"memory_limit": "1MB"}))["labels"]
    assert 0 < len(labels.cuts) < 40
    np.testing.assert_array_equal(labels.raster.data, series.data)


def test_sample_cost_curve_keeps_minimum_and_exact_costs():
    cut = nl.ncut(np.random.default_rng(0).random((40, 50)))
    thresholds, costs = sample_cost_curve(cut)
    assert len(costs) <= 300
    assert thresholds[costs.argmin()] == cut.sweep.threshold
    weights = cut.graph.adjacency.astype(float)
    for threshold, cost in zip(thresholds[::25], costs[::25], strict=True):
        side = (cut.labels_at(threshold).ravel() == 1).astype(float)
        cut_weight, degree = side @ weights @ (1 - side), weights.sum(axis=1)
        expected = (cut_weight / (degree @ side) + cut_weight / (degree @ (1 - side))) / 2
        assert cost == pytest.approx(expected, rel=1e-3)
