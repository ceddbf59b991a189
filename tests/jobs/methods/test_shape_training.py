import numpy as np
import pytest
from phantoms import draw_ellipsoid

from napari_laplacian.core.geometry import Geometry
from napari_laplacian.files import write_labels
from napari_laplacian.jobs.methods.shape_training import (
    TrainingSource,
    train_from_directory,
    train_shape_model,
)
from napari_laplacian.jobs.sources import Raster
from napari_laplacian.shapes.model import ShapeModel

DISC = draw_ellipsoid((32, 32), 16, 8).astype(np.uint8)
BALL = draw_ellipsoid((12, 20, 20), (6, 10, 10), (3.5, 6, 6)).astype(np.uint8)


def make_raster(data, **geometry):
    return Raster(data, Geometry.from_components(data.ndim, **geometry))


@pytest.fixture
def training_arguments(monkeypatch):
    """The masks, images and spacings that `ShapeModel.train` receives."""
    arguments = []
    monkeypatch.setattr(ShapeModel, "train", lambda *args, progress: arguments.extend(args))
    return arguments


@pytest.mark.parametrize(
    ("labels", "example_unit", "axis", "count", "ndim"),
    [
        (np.tile(DISC, (1, 3)), "object", 0, 3, 2),
        (np.tile(DISC, (1, 3)), "layer", 0, 1, 2),
        (np.stack([DISC, 0 * DISC, DISC]), "object", 0, 2, 2),
        (np.stack([DISC, DISC, 0 * DISC]), "slice", 0, 2, 2),
        (np.stack([DISC, DISC, 0 * DISC], axis=-1), "slice", -1, 2, 2),
        (BALL, "object", 0, 1, 3),
    ],
    ids=["objects", "layer", "planar_objects", "slices", "slices_on_last_axis", "volume"],
)
def test_train_splits_labels_into_examples(
    training_arguments, labels, example_unit, axis, count, ndim
):
    source = TrainingSource("a", make_raster(labels), None, example_unit, axis)
    assert train_shape_model([source]).example_count == count
    assert {mask.ndim for mask in training_arguments[0]} == {ndim}
    assert sum(mask.sum() for mask in training_arguments[0]) == labels.sum()


def test_train_converts_lengths_to_millimeters():
    millimeters = make_raster(DISC, scale=(0.5, 0.5), units=["millimeter"] * 2)
    micrometers = make_raster(DISC, scale=(500, 500), units=["micrometer"] * 2)
    model = train_shape_model(
        [TrainingSource("a", micrometers), TrainingSource("b", millimeters)]
    ).model
    assert np.linalg.norm(model.outline().vertices, axis=1).mean() == pytest.approx(4, rel=0.05)


def test_train_resamples_labels_to_image(training_arguments):
    image = make_raster(np.pad(DISC * 9, ((10, 0), (20, 0))))
    train_shape_model([TrainingSource("a", make_raster(DISC, translate=(10, 20)), image)])
    np.testing.assert_array_equal(training_arguments[1][0] == 9, training_arguments[0][0])


@pytest.mark.parametrize(
    "names",
    [("{}_mask.tif", "{}.tif"), ("masks/{}.tif", "images/{}.nii.gz"), ("seg{}.tif", "img{}.tif")],
    ids=["suffix", "subdirectories", "prefixes"],
)
@pytest.mark.filterwarnings("ignore:These labels are not on a NIfTI scan")
def test_train_from_directory_pairs_masks_with_images(training_arguments, tmp_path, names):
    for case in (1, 10):
        mask = np.roll(DISC, case // 2, axis=0)
        for name, data, step in zip(names, (mask, 9 * mask), (1, 2), strict=True):
            (path := tmp_path / name.format(case)).parent.mkdir(exist_ok=True)
            write_labels(
                path,
                data,
                Geometry.from_components(2, scale=(step, step), units=["millimeter"] * 2),
            )
    assert train_from_directory(tmp_path).example_count == 2
    for mask, image, spacing in zip(*training_arguments, strict=True):
        np.testing.assert_array_equal(image == 9, mask)
        assert spacing == pytest.approx([2, 2])


def test_train_from_directory_rejects_unpaired_files(tmp_path):
    write_labels(tmp_path / "a.tif", DISC, Geometry.from_components(2))
    with pytest.raises(ValueError, match="holds no masks"):
        train_from_directory(tmp_path)
    write_labels(tmp_path / "b_mask.tif", DISC, Geometry.from_components(2))
    with pytest.raises(ValueError, match=r"b_mask\.tif has no image"):
        train_from_directory(tmp_path)
