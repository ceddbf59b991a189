import numpy as np
import pytest
from ellipsoid_phantoms import compute_min_iou

import napari_laplacian as nl
from benchmarks.common.point_sets import generate_point_set
from napari_laplacian.jobs.frame_reader import read_frame
from napari_laplacian.jobs.frames.nodes import NODES, prepare_image_or_graph
from napari_laplacian.jobs.methods.space_variant import DENSITY, SUPERPIXELS
from napari_laplacian.jobs.recipes.document import read_document
from napari_laplacian.jobs.recipes.saving import save_recipe
from napari_laplacian.widgets.docks.graph_filter import GraphFilterWidget
from napari_laplacian.widgets.docks.partitioning import IsoperimetricWidget, NCutWidget
from napari_laplacian.widgets.docks.space_variant import SpaceVariantWidget

NOISE = np.random.default_rng(0).random((64, 64))


@pytest.fixture
def retina_harness(create_harness):
    harness = create_harness(SpaceVariantWidget)
    harness.viewer.add_image(NOISE, name="noise")
    harness.widget.form.get_control("n_nodes").value = 300
    return harness


def get_cell_size(harness, pixel):
    cells = harness.widget.solver.get_final_labels().data
    return np.sum(cells == cells[pixel])


def test_retina_follows_fixation(retina_harness):
    retina_harness.widget.fixation_button.native.click()
    retina_harness.wait_until_idle()
    assert get_cell_size(retina_harness, (32, 32)) < 4 < get_cell_size(retina_harness, (10, 12))
    retina_harness.viewer.layers["fixation"].data = [[10, 12]]
    retina_harness.wait_until_idle()
    assert get_cell_size(retina_harness, (10, 12)) < 4 < get_cell_size(retina_harness, (32, 32))


def test_graph_overlays_follow_fixation(retina_harness):
    retina_harness.widget.fixation_button.native.click()
    retina_harness.wait_until_idle()
    retina_harness.widget.graph_button.native.click()
    retina_harness.viewer.layers["fixation"].data = [[20, 24]]
    retina_harness.wait_until_idle()
    for positions in (
        retina_harness.viewer.layers["nodes"].data,
        retina_harness.viewer.layers["edges"].data[:, 0],
    ):
        np.testing.assert_allclose(np.median(positions, axis=0), [20, 24], atol=3)


def test_density_contour_attracts_nodes_and_recipe_replays(retina_harness, tmp_path):
    contour = retina_harness.viewer.add_shapes([[[16, 16], [8, 8]]], shape_type="ellipse")
    retina_harness.widget.form.inputs[DENSITY].box.select_layer(contour)
    retina_harness.run_and_wait()
    assert get_cell_size(retina_harness, (16, 16)) < get_cell_size(retina_harness, (55, 55))
    result = retina_harness.widget.solver.get_final_labels()
    cells = result.data.copy()
    save_recipe(result.metadata["recipe"].job, tmp_path / "eye.toml")
    retina_harness.viewer.layers.remove(result)
    retina_harness.widget.recipes.load_recipe(read_document(tmp_path / "eye.toml"))
    retina_harness.wait_until_idle()
    np.testing.assert_array_equal(retina_harness.widget.solver.get_final_labels().data, cells)


def test_superpixel_graph_overlays_are_replaced(retina_harness):
    retina_harness.widget.form.method_box.value = SUPERPIXELS
    retina_harness.run_and_wait()
    retina_harness.widget.graph_button.native.click()
    retina_harness.widget.graph_button.native.click()
    assert [layer.name for layer in retina_harness.viewer.layers][3:] == ["edges", "nodes"]
    assert (
        len(retina_harness.viewer.layers["nodes"].data)
        == retina_harness.widget.solver.get_final_labels().data.max()
    )


@pytest.mark.parametrize("widget", [IsoperimetricWidget, NCutWidget])
def test_points_are_clustered_without_image(create_harness, widget):
    harness, (points, expected_labels) = create_harness(widget), generate_point_set("spirals", 800)
    harness.widget.form.inputs[NODES].box.select_layer(
        harness.viewer.add_points(points, scale=(3, 3))
    )
    harness.widget.form.get_control("n_segments").value = 2
    harness.run_and_wait()
    assert (
        compute_min_iou(harness.viewer.layers[-1].features["cluster"].to_numpy(), expected_labels)
        == 1
    )


@pytest.mark.parametrize("ndim", [2, 3])
def test_subpixel_points_keep_exact_graph(create_harness, ndim):
    harness, rng = create_harness(IsoperimetricWidget), np.random.default_rng(0)
    points = rng.random((400, ndim)) * 7
    harness.viewer.add_image(np.zeros((8,) * ndim))
    harness.widget.form.inputs[NODES].box.select_layer(harness.viewer.add_points(points))
    frame = read_frame(job := harness.widget.form.read_job(), job.layout.frame_indices[0])
    actual, expected = prepare_image_or_graph(frame, nl.isoperimetric)[0], nl.point_graph(points)
    np.testing.assert_allclose(actual.adjacency.toarray(), expected.adjacency.toarray(), atol=1e-5)


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")  # napari's, for NaN
def test_points_are_segmented_from_seeds_on_generated_canvas(harness):
    points, expected_labels = generate_point_set("spirals", 800)
    harness.widget.form.inputs[NODES].box.select_layer(harness.viewer.add_points(points + 50))
    layer = harness.viewer.add_points(np.vstack([points, [np.nan, 0]]))
    harness.widget.form.inputs[NODES].box.select_layer(layer)
    harness.seeds_box.select_layer(
        harness.viewer.add_points(points[np.unique(expected_labels, return_index=True)[1]])
    )
    harness.run_and_wait()
    cluster = harness.viewer.layers[-1].features["cluster"].to_numpy()
    np.testing.assert_array_equal(cluster, [*expected_labels, 0])


def test_superpixels_are_segmented_from_seeds(harness):
    harness.add_example_layers()
    blocks = np.kron(np.arange(1, 25).reshape(6, 4), np.ones((2, 4), int))
    blocks[0, 4] = 1  # across the edge, so a pixel graph would give another label
    harness.widget.form.inputs[NODES].box.select_layer(harness.viewer.add_labels(blocks))
    harness.run_and_wait()
    labels = harness.widget.solver.get_final_labels().data
    assert np.argwhere(labels != harness.expected_labels).tolist() == [[0, 4]]


def test_mean_filter_averages_pixel_with_neighbors(create_harness):
    harness = create_harness(GraphFilterWidget)
    harness.viewer.add_image(NOISE, name="noise")
    (
        harness.widget.form.get_control("kind").value,
        harness.widget.form.get_control("steps").value,
    ) = "mean", 1
    harness.run_and_wait()
    cross = NOISE[[5, 4, 6, 5, 5], [5, 5, 5, 4, 6]]
    assert harness.viewer.layers["noise mean"].data[5, 5] == pytest.approx(cross.mean(), abs=1e-5)
