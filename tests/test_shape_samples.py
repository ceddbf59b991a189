import pytest
from phantoms import compute_jaccard_distance

import napari_laplacian as nl
from napari_laplacian import shape_samples
from napari_laplacian.jobs.methods.shape_training import TrainingSource, train_shape_model
from napari_laplacian.jobs.sources import Raster


@pytest.mark.parametrize(
    "make_sample", [shape_samples.corrupted_ellipse, shape_samples.bean_2d, shape_samples.bean_3d]
)
def test_model_trained_on_sample_examples_segments_sample(make_sample):
    sample = make_sample()
    masks = Raster(sample.training_masks, sample.training_geometry)
    image = Raster(sample.training_image, sample.training_geometry)
    model, n_examples = train_shape_model([TrainingSource("masks", masks, image)])
    result = nl.cl_shape(sample.image, model, spacing=sample.geometry.spacing)
    assert n_examples == sample.training_masks.max() >= 4
    assert compute_jaccard_distance(result.labels, sample.truth) < 0.1
    assert result.is_supported


def test_corrupted_ellipse_is_found_without_training_but_not_by_plain_ncut():
    sample = shape_samples.corrupted_ellipse()
    shape_labels = nl.cl_shape(sample.image, nl.ShapeModel.ellipse()).labels
    assert compute_jaccard_distance(shape_labels, sample.truth) < 0.1
    corrected_labels = nl.corrected_ncut(sample.image).labels
    assert compute_jaccard_distance(corrected_labels == 2, sample.truth) < 0.1
    plain_labels = nl.ncut(sample.image).labels
    assert (
        min(compute_jaccard_distance(plain_labels == side, sample.truth) for side in (1, 2)) > 0.5
    )
