"""The estimate in a `TooLarge` message is close to the memory that the call then uses."""

import re
import tracemalloc
from functools import partial

import numpy as np
import pytest
from skimage import data

import napari_laplacian as nl
from napari_laplacian.memory import DEFAULT_MEMORY_LIMIT, parse_memory_limit


def run_dirichlet(image, **keywords):
    seeds = np.zeros(image.shape, np.uint8)
    seeds[0], seeds[-1] = 1, 2
    return nl.dirichlet(image, seeds, **keywords)


def run_fill_slices(image, **keywords):
    # Thin stripes leave every pixel between the slices uncertain.
    labels = (np.indices(image.shape).sum(axis=0) // 3 % 2).astype(np.uint8)
    return nl.fill_slices(image, labels, [0, 10, 20, -1], **keywords)


def read_estimate(call, image):
    with pytest.raises(nl.TooLarge, match="memory_limit") as error:
        call(image, memory_limit=1)
    return 1e9 * float(re.search(r"about (\S+) GB", str(error.value))[1])


def measure_peak(call, image, **keywords):
    call(image, **keywords)  # loads the kernels
    tracemalloc.start()
    try:
        return call(image, **keywords), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


CALLS = {
    "dirichlet": run_dirichlet,
    "isoperimetric": nl.isoperimetric,
    "isoperimetric_4_segments": partial(nl.isoperimetric, n_segments=4),
    "ncut": partial(nl.ncut, border=2),
    "ncut_k_way": partial(nl.ncut, n_segments=3),
    "ncut_recursive": partial(nl.ncut, n_segments=3, strategy="recursive"),
    "corrected_ncut": nl.corrected_ncut,
    "fill_slices": run_fill_slices,
    "graph_filter": partial(nl.graph_filter, steps=2),
    "graph_filter_edges": partial(nl.graph_filter, kind="edges"),
}


@pytest.mark.parametrize("shape", [(216, 216), (36, 36, 36)], ids=["2d", "3d"])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_estimate_is_close_to_peak(call, shape):
    image = data.coins()[:216, :216].reshape(shape)
    _, peak = measure_peak(call, image)
    assert 0.55 < peak / read_estimate(call, image) < 1.1


@pytest.mark.parametrize("shape", [(4096, 4096), (256, 256, 256)], ids=["2d", "3d"])
@pytest.mark.parametrize("cut", [nl.isoperimetric, nl.ncut])
def test_two_way_cut_of_large_image_fits_default_limit(cut, shape):
    limit_bytes = parse_memory_limit(DEFAULT_MEMORY_LIMIT)
    assert read_estimate(cut, np.broadcast_to(np.uint8(0), shape)) < limit_bytes

    # The cut itself runs at a 64th of the pixels, with a 64th of the limit.
    small_shape = [round(length / 64 ** (1 / len(shape))) for length in shape]
    expected = np.indices(small_shape)[0] < small_shape[0] // 3
    image = expected + np.random.default_rng(0).normal(0, 0.05, small_shape).astype(np.float32)
    result, peak = measure_peak(cut, image, memory_limit=limit_bytes // 64)
    assert np.array_equal(result.labels == result.labels.flat[0], expected)
    assert peak < limit_bytes // 64
