"""The reader contribution, which converts the results of `read_image` to layer data."""

from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from typing import Any

import napari
import numpy as np
from napari.layers import Layer

from ...files import Stored, read_image, split_extension
from ...files.ome_zarr.groups import find_label_groups, is_zarr_group
from ...jobs.sources import FileOrigin
from ..controls.file_dialogs import ask_open_path
from ..layers.conversion import FILE_ORIGIN_KEY, NIFTI_HEADER_KEY

type LayerData = tuple[Any, dict[str, Any], str]

_CHANNEL_COLORMAPS = ("green", "magenta", "cyan", "yellow", "red", "blue")
_LABEL_FILE_FILTERS = {"": "Labels (*.nii *.nii.gz *.tif *.tiff *.png)"}


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    """Return the reader, or None to leave file stacks and plain directories to napari."""
    if isinstance(path, list) or (Path(path).is_dir() and not is_zarr_group(Path(path))):
        return None
    return _read_layers


def open_labels(viewer: napari.Viewer) -> None:
    """Ask for a file, and open it as labels even if it does not declare itself so."""
    if path := ask_open_path("Open labels", _LABEL_FILE_FILTERS):
        for layer_data in _read_layers(path, as_labels=True):
            viewer.add_layer(Layer.create(*layer_data))


def _read_layers(path: str, as_labels: bool = False) -> list[LayerData]:
    root, layers = Path(path).absolute(), []
    for source in [root, *find_label_groups(root)]:
        stored = read_image(source, as_labels=as_labels)
        layers += build_layer_data(stored, split_extension(source)[0], source)
    return layers


def build_layer_data(stored: Stored, name: str, path: Path | None = None) -> list[LayerData]:
    """Return one layer, or one for each channel."""

    def build_layer(channel: int | None, **kwargs: Any) -> LayerData:
        levels = [stored.data, *stored.coarser]
        levels = [level[channel - 1] for level in levels] if channel else levels
        kwargs |= stored.geometry.to_layer_kwargs()
        kwargs["metadata"] = {} if stored.nifti is None else {NIFTI_HEADER_KEY: stored.nifti}
        if path is not None:
            kwargs["metadata"][FILE_ORIGIN_KEY] = FileOrigin(path, stored.geometry, channel)
        data = levels if stored.coarser else levels[0]
        if stored.is_labels:
            return data, kwargs, "labels"
        if not stored.rgb and not isinstance(levels[-1], np.ndarray):
            kwargs["contrast_limits"] = _estimate_contrast_limits(levels[-1])
        return data, kwargs | {"rgb": stored.rgb}, "image"

    if not stored.channels:
        return [build_layer(None, name=name)]
    channels = enumerate(zip(stored.channels, cycle(_CHANNEL_COLORMAPS)), start=1)
    return [
        build_layer(number, name=f"{name} {channel}", colormap=colormap, blending="additive")
        for number, (channel, colormap) in channels
    ]


def _estimate_contrast_limits(data: Any) -> tuple[float, float] | None:
    """Sample the central slice. For lazy data napari uses the first, which is often dark."""
    plane_index = tuple(size // 2 for size in data.shape[:-2])
    center = tuple(slice(max(size // 2 - 512, 0), size // 2 + 512) for size in data.shape[-2:])
    values = np.asarray(data[plane_index + center])
    values = values[np.isfinite(values)]
    return (float(values.min()), float(values.max())) if len(np.unique(values)) > 1 else None
