import asyncio

import numpy as np
import zarr

from napari_laplacian.core.chunks import find_occupied_blocks


def test_find_occupied_blocks_lists_stored_chunks_inside_running_event_loop(tmp_path):
    array = zarr.create_array(tmp_path / "a.zarr", shape=(25, 40), chunks=(10, 10), dtype="u1")
    array[24, 13] = 1

    async def find_blocks():
        return find_occupied_blocks(array)

    assert asyncio.run(find_blocks()) == [np.s_[20:25, 10:20]]
