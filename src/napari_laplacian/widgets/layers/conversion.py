"""Convert between napari layers and the sources of a job, including their geometry."""

from typing import Any

import numpy as np
from napari.layers import Layer, Points

from ...core.geometry import Geometry
from ...core.lazy_arrays import load_window
from ...jobs.sources import PointSet, Raster, Source

FILE_ORIGIN_KEY = "laplacian_file_origin"
"""The metadata key of a layer's `FileOrigin`, through which a recipe refers to its file."""
NIFTI_HEADER_KEY = "nifti"  # the writer restores a scan's orientation from this header
_MIN_DISPLAYED_PIXELS = 2**20


class _DaskProxy:
    """Hides a dask array from napari, which would compute whole chunks to display one slice."""

    def __init__(self, array: Any) -> None:
        self.array, self.dtype, self.chunks = array, array.dtype, array.chunksize
        self.shape, self.ndim = array.shape, array.ndim
        self.size, self.nbytes = array.size, array.nbytes

    def __getitem__(self, key: Any) -> np.ndarray:
        return load_window(self.array, key)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[...], dtype)


def get_layer_geometry(layer: Layer) -> Geometry:
    names = ("scale", "translate", "rotate", "shear", "units", "axis_labels")
    keywords = {name: getattr(layer, name) for name in names}
    return Geometry.from_components(layer.ndim, affine=layer.affine.affine_matrix, **keywords)


def set_layer_geometry(layer: Layer, geometry: Geometry) -> None:
    current = get_layer_geometry(layer)
    for name, value in geometry.to_layer_kwargs().items():
        if getattr(geometry, name) != getattr(current, name):
            setattr(layer, name, value)


def get_layer_raster(layer: Any) -> Raster:
    """Wrap an Image or Labels layer and its pyramid. Lazy data is not read."""
    levels = layer.data if layer.multiscale else [layer.data]
    data, *coarser = (level.array if isinstance(level, _DaskProxy) else level for level in levels)
    rgb, origin = getattr(layer, "rgb", False), layer.metadata.get(FILE_ORIGIN_KEY)
    return Raster(data, get_layer_geometry(layer), rgb, origin, tuple(coarser))


def get_layer_source(layer: Layer, column: str | None) -> Source:
    """Wrap any input layer. `column` is the feature that holds each point's label or value."""
    if not isinstance(layer, Points):
        return get_layer_raster(layer)
    values = None if column is None else layer.features[column].to_numpy(copy=True)
    return PointSet(np.array(layer.data, float), get_layer_geometry(layer), values)


def make_layer_data(raster: Raster) -> Any:
    """Return a layer's `data`. Small levels are dropped, since the 3-D view shows the last one."""
    coarser = [level for level in raster.coarser if level.size >= _MIN_DISPLAYED_PIXELS]
    arrays = (raster.data, *(coarser or raster.coarser[:1]))
    levels = [data if isinstance(data, np.ndarray) else _DaskProxy(data) for data in arrays]
    return levels if raster.coarser else levels[0]


def make_layer_keywords(raster: Raster, image: Layer) -> dict[str, Any]:
    """Return the geometry and metadata keywords for a layer of `raster`, derived from `image`."""
    metadata = {key: value for key, value in image.metadata.items() if key == NIFTI_HEADER_KEY}
    return {**raster.geometry.to_layer_kwargs(), "metadata": metadata}
