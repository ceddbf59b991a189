import numpy as np
import pytest

from napari_laplacian.core.lazy_arrays import LazyArray

DATA = np.arange(6 * 7 * 8).reshape(6, 7, 8)
KEYS = {
    "ellipsis": ...,
    "integers": (2, -1),
    "strided": np.s_[1::2, ..., 2:7:3],
    "reversed": np.s_[::-1, 3, 6:1:-2],
    "empty": np.s_[4:4],
}


@pytest.mark.parametrize("supports_steps", [False, True], ids=["dense", "supports_steps"])
@pytest.mark.parametrize("key", KEYS.values(), ids=KEYS)
def test_lazy_array_indexing_matches_numpy(key, supports_steps):
    def read_window(window):
        assert supports_steps or all(span.step is None for span in window)
        return DATA[window]

    array = LazyArray(read_window, DATA.shape, DATA.dtype, supports_steps)
    assert np.array_equal(array[key], DATA[key])
    assert np.array_equal(array.to_dask(4)[key].compute(), DATA[key])
