import numpy as np
import pytest
from scipy import ndimage

import napari_laplacian as nl
from napari_laplacian.core.progress import ignore_progress
from napari_laplacian.methods.random_walker import preview
from napari_laplacian.methods.random_walker.preview import PreviewSlice, SlicePreviewer
from napari_laplacian.methods.random_walker.segmentation import solve_random_walker

SHAPE = (30, 34, 38)
IMAGE = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=SHAPE), 3)


@pytest.fixture(autouse=True)
def low_aggregate_limit(monkeypatch):
    monkeypatch.setattr(preview, "MAX_AGGREGATES", 3000)


def make_cube_seeds(n_labels):
    seeds = np.zeros(SHAPE, np.uint16)
    for index, corner in enumerate(np.random.default_rng(1).integers(0, 27, (12, 3))):
        seeds[tuple(slice(start, start + 3) for start in corner)] = 100 * (1 + index % n_labels)
    return seeds


@pytest.mark.parametrize("n_labels", [2, 10])
@pytest.mark.parametrize(
    "plane",
    [PreviewSlice(0, 0), PreviewSlice(1, 15), PreviewSlice(2, 37)],
    ids=["first_slice", "middle_slice", "last_slice"],
)
def test_compute_preview_approximates_exact_labels_and_improves_with_reference(n_labels, plane):
    graph, seeds = nl.image_graph(IMAGE, rgb=False), make_cube_seeds(n_labels)
    previewer, exact = SlicePreviewer(graph), solve_random_walker(graph, seeds)
    expected = exact.labels.take(plane.position, plane.axis)
    uncorrected = previewer.compute_preview(seeds, False, plane, ignore_progress)
    previewer.set_reference(exact, seeds, False)
    corrected = previewer.compute_preview(seeds, False, plane, ignore_progress)
    assert np.mean(uncorrected == expected) > 0.92
    assert np.mean(corrected == expected) > max(np.mean(uncorrected == expected), 0.99)


def test_compute_preview_is_zero_and_ignores_seeds_outside_mask():
    mask = np.ones(SHAPE, bool)
    mask[..., 30:] = False
    seeds = make_cube_seeds(2)
    seeds[..., 35] = 7
    previewer = SlicePreviewer(nl.image_graph(IMAGE, mask=mask))
    labels = previewer.compute_preview(seeds, True, PreviewSlice(0, 10), ignore_progress)
    np.testing.assert_array_equal(np.isin(labels, [100, 200]), mask[10])


def test_warm_start_gives_same_probabilities_in_fewer_iterations():
    graph, seeds = nl.image_graph(IMAGE, rgb=False), make_cube_seeds(2)
    previous = solve_random_walker(graph, seeds)
    most_confident = np.argmax(previous.confidence * (seeds == 0))
    seeds.flat[most_confident] = previous.labels.flat[most_confident]
    cold_steps, warm_steps = [], []
    cold = solve_random_walker(graph, seeds, progress=lambda *step: cold_steps.append(step))
    warm = solve_random_walker(
        graph, seeds, warm_start=previous, progress=lambda *step: warm_steps.append(step)
    )
    np.testing.assert_allclose(warm.probabilities, cold.probabilities, atol=2e-3)
    assert len(warm_steps) < len(cold_steps)
