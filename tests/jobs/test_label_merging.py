import numpy as np

from napari_laplacian.core.geometry import Geometry
from napari_laplacian.jobs.label_merging import compute_label_additions
from napari_laplacian.jobs.sources import Raster


def test_compute_label_additions_skips_occupied_pixels_and_renumbers_used_ids():
    result = Raster(np.array([0, 2, 2, 5, 9, 0], np.uint8), Geometry.from_components(1))
    target = Raster(np.array([0, 255, 0, 0, 0, 2], np.uint8), Geometry.from_components(1))
    additions = compute_label_additions(result, target)
    assert additions.pixels.tolist() == [[2, 3, 4]]
    assert additions.ids.tolist() == [256, 5, 9]
    assert (additions.object_count, additions.occupied_pixel_count) == (3, 1)
