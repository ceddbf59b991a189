import dask.array
import numpy as np
import pytest
from large_volume import IMAGE, LOW_MEMORY_LIMIT, SEEDS, SHAPE

import napari_laplacian as nl
from napari_laplacian.api.route_selection import select_route
from napari_laplacian.api.validation import MAX_PIXELS


@pytest.mark.parametrize(
    ("peak_bytes", "n_pixels", "expected"),
    [(1000, 10, "exact"), (1001, 10, "hierarchical"), (1000, MAX_PIXELS + 1, "hierarchical")],
    ids=["fits", "too_many_bytes", "too_many_pixels"],
)
def test_select_route(peak_bytes, n_pixels, expected):
    assert select_route(peak_bytes, n_pixels, "1kB", None) == expected


def test_select_route_raises_with_reason_if_only_exact_route_is_allowed():
    assert select_route(1000, 10, "1kB", "Some reason.") == "exact"
    with pytest.raises(nl.TooLarge, match=r"memory limit\. Some reason\.$"):
        select_route(1001, 10, "1kB", "Some reason.")


def test_numpy_image_that_does_not_fit_suggests_volume():
    with pytest.raises(nl.TooLarge, match=r"Volume\(image\)"):
        nl.dirichlet(IMAGE, SEEDS, memory_limit=LOW_MEMORY_LIMIT)


def test_lazy_image_with_other_topology_is_rejected_without_reading():
    def fail_on_read():
        raise AssertionError("The image was read.")

    image = dask.array.from_delayed(dask.delayed(fail_on_read)(), SHAPE, np.uint8)
    with pytest.raises(nl.TooLarge, match="topology='lattice'"):
        nl.dirichlet(image, SEEDS, topology="full", memory_limit=LOW_MEMORY_LIMIT)


def test_small_lazy_mask_keeps_image_on_exact_route():
    mask = np.zeros(SHAPE, bool)
    mask[14:17] = True
    image, lazy_mask = dask.array.from_array(IMAGE), dask.array.from_array(mask)
    result = nl.dirichlet(image, SEEDS, mask=lazy_mask, memory_limit=LOW_MEMORY_LIMIT)
    assert result.route == "exact"
    assert np.array_equal(result.labels, nl.dirichlet(IMAGE, SEEDS, mask=mask).labels)
