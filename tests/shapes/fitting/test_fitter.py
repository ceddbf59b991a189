from dataclasses import replace

import numpy as np
import pytest
from phantoms import (
    compute_jaccard_distance,
    draw_ellipsoid,
    make_crescent_case,
    train_crescent_model,
)

import napari_laplacian as nl
from napari_laplacian.shapes.appearance.profile_features import N_LINEAR, ProfileFeatures
from napari_laplacian.shapes.spatial_array import SpatialArray


def test_predict_boundary_is_independent_of_blank_margin():
    noise, model = np.random.default_rng(0).normal(size=(90, 90)), train_crescent_model()
    pdm = model.distribution
    shapes = pdm.size * pdm.mean[None] + 45

    def predict_boundary(image):
        features = ProfileFeatures(SpatialArray(image, np.ones(2)), pdm)
        return model.appearance.predict_boundary(features, shapes, pdm.normals[None])

    expected = predict_boundary(noise)
    assert predict_boundary(np.pad(noise, (0, 100))) == pytest.approx(expected, abs=1e-3)


def test_shape_fits_are_sorted_by_normalized_weights():
    image, truth = make_crescent_case(9)
    grid = SpatialArray(image, np.ones(2))
    fits = train_crescent_model().fit_to_image(grid)
    assert len(fits.weights) > 1
    assert fits.weights.sum() == pytest.approx(1)
    assert (np.diff(fits.weights) <= 0).all()
    assert compute_jaccard_distance(fits.blend_interiors(grid).values > 0.5, truth) < 0.12


def test_rescoring_template_separates_decoy_better_than_search_template():
    image, _ = make_crescent_case(9)
    fits = train_crescent_model().fit_to_image(SpatialArray(image, np.ones(2)))
    appearance, shape = fits.fitter.appearance, fits.vertices[0]
    on_object, on_decoy = fits.fitter.features.compute_context(np.array([shape, shape - (0, 15)]))
    difference = on_object - on_decoy
    search_margin = (difference[..., :N_LINEAR] * appearance.search_template).sum()
    assert (difference * appearance.rescoring_template).sum() > search_margin > 0


def test_refine_with_burn_map_moves_fit_in_blank_image():
    blank = SpatialArray(np.zeros((60, 60)), np.ones(2))
    disk = blank.with_values(1.0 * draw_ellipsoid((60, 60), 30, 15))
    fits = nl.ShapeModel.ellipse(15).fit_to_image(disk)
    blank_fitter = replace(fits.fitter, features=replace(fits.fitter.features, image=blank))
    radii = np.linalg.norm(np.indices((60, 60)) - 30, axis=0)
    burn_map = blank.with_values(np.exp(-((radii - 17) ** 2)))
    fits = blank_fitter.refine_shapes(fits.params[:1], fits.context_scores[:1])
    initial_radius = np.linalg.norm(fits.vertices[0] - 30, axis=1).mean()
    for _ in range(5):
        fits = fits.refine_with_burn_map(burn_map)
    assert initial_radius < 15.3 < 15.6 < np.linalg.norm(fits.vertices[0] - 30, axis=1).mean()
