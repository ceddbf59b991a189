"""The active tool: the selected layer and its mode."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from napari.components import ViewerModel
from napari.layers import Labels, Layer, Points, Shapes

_DRAWING_MODES = {Labels: "paint", Points: "add", Shapes: "add_rectangle"}


def is_drawable(layer: Layer) -> bool:
    return isinstance(layer, tuple(_DRAWING_MODES))


def activate_layer(viewer: ViewerModel, layer: Layer, mode: str = "") -> None:
    """Show and select `layer`, in `mode` or by default in the drawing mode of its type."""
    viewer.layers.selection.active = layer
    if not layer.visible:  # the setter slices the data again
        layer.visible = True
    defaults = (default for cls, default in _DRAWING_MODES.items() if isinstance(layer, cls))
    layer.mode = mode or next(defaults)


@contextmanager
def preserve_active_tool(viewer: ViewerModel) -> Iterator[None]:
    """Restore the active layer and its mode on exit, if it is drawable."""
    active: Any = viewer.layers.selection.active
    mode = None if active is None else active.mode
    try:
        yield
    finally:
        if is_drawable(active) and active in viewer.layers:
            if viewer.layers.selection.active != active:  # each selection rebuilds the controls
                viewer.layers.selection.active = active
            active.mode = mode
