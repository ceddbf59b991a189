import numpy as np
import pytest

from napari_laplacian.graphs.pixels import Pixels
from training.inference.inputs import ImageSource
from training.inference.region import Region
from training.inference.segmentation import segment_object


def create_region(image, spacing, center, step):
    source = ImageSource(
        lambda window: Pixels(image[None, *window], spacing), image.shape, np.array(spacing)
    )
    return Region(source, np.array(center), step, (16,) * image.ndim)


def predict_by_threshold(image, prompts, valid):
    middle = (image[0][valid].min() + image[0][valid].max()) / 2
    return np.clip(40 * (image[0] - middle) / (np.ptp(image[0][valid]) or 1) + 0.1, -9, 9)


@pytest.mark.parametrize("step", [0.5, 1.0, 3.0, 9.0])
def test_sample_image_is_linear_on_ramp(step):
    rows, columns = np.indices((200, 300))
    region = create_region(5.0 * rows + columns, (2.0, 1.0), (200.0, 150.0), step)
    image, valid = region.sample_image()
    expected = np.add.outer(5 * region.pixel_coordinates[0], region.pixel_coordinates[1])
    assert valid.all()
    assert np.corrcoef(image.ravel(), expected.ravel())[0, 1] > 0.999


@pytest.mark.parametrize(("step", "voxel_count"), [(0.5, 16), (4.0, 1)])
def test_rasterize_points_covers_pixel(step, voxel_count):
    region = create_region(np.zeros((40, 40)), (4.0, 1.0), (80.0, 20.0), step)
    pixel = np.array([[20, 21]])
    voxels = np.argwhere(region.rasterize_points(pixel))
    assert len(voxels) == voxel_count
    assert np.abs(voxels.mean(axis=0) - region.to_voxels(pixel)).max() <= 0.5


@pytest.mark.parametrize(
    ("shape", "spacing", "radius"),
    [((500, 500), (1, 1), 12), ((500, 500), (1, 1), 190), ((40, 120, 120), (3, 1, 1), 45)],
    ids=["smaller_than_first_region", "larger_than_first_region", "thick_slices"],
)
def test_segment_object_recovers_ball_from_click(shape, spacing, radius):
    center = np.array(shape) // 2
    truth = radius > np.linalg.norm((np.indices(shape).T - center) * spacing, axis=-1).T
    seeds = np.zeros(shape, np.uint8)
    seeds[*center] = 1
    mask = segment_object(predict_by_threshold, 32, 100 * truth, seeds, np.array(spacing), None)
    assert np.count_nonzero(mask != truth) < 0.01 * truth.sum()
