"""Find the pixel under a click, and edit a Labels layer as one step of its undo history."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from napari.layers import Labels

from ...core.array_types import IndexArray, LabelArray
from ...core.label_arrays import promote_label_dtype
from ...jobs.split_edit import PixelIndex, SplitEdit

_CLICK_TOLERANCE_PIXELS = 4  # in screen pixels; a longer movement is a drag


def make_click_callback(action: Callable[[Any], None]) -> Callable[[Any, Any], Iterator[None]]:
    """Return a drag callback that passes unmodified left clicks to `action`. Drags still pan."""

    def on_mouse_drag(viewer: Any, event: Any) -> Iterator[None]:
        press_position, is_click = np.array(event.pos), event.button == 1 and not event.modifiers
        while event.type != "mouse_release":
            yield
            is_click &= np.abs(event.pos - press_position).max() <= _CLICK_TOLERANCE_PIXELS
        if is_click:
            action(event)

    return on_mouse_drag


def find_clicked_pixel(layer: Labels, event: Any) -> PixelIndex:
    """Return the labeled pixel under the cursor. In 3-D, it is the first along the view ray."""
    points = np.array([layer.world_to_data(event.position)])
    offset = len(event.position) - layer.ndim
    axes = [axis - offset for axis in event.dims_displayed if axis >= offset]
    if len(axes) == 3:
        near, far = layer.get_ray_intersections(event.position, event.view_direction, axes)
        if near is not None:
            points = np.linspace(near, far, 2 * int(np.linalg.norm(far - near)) + 2)
    pixels = np.rint(points).astype(int)
    for pixel in pixels[((pixels >= 0) & (pixels < layer.data.shape)).all(axis=1)].tolist():
        if layer.data[*pixel] != 0:
            return tuple(pixel)
    raise ValueError(f"There is no object of “{layer.name}” there. Click on one.")


def write_split(layer: Labels, split: SplitEdit) -> list[str]:
    """Give the new parts unused ids, and return status messages.

    Pixels that the user edited while the split was computed are not changed.
    """
    if not split.part_numbers.size:
        return ["Nothing was split. Raise Neck width to split more, or split by clicking."]
    data = np.asarray(layer.data)
    is_unedited = data[*split.pixels] == split.old_ids
    messages = [] if is_unedited.all() else ["Pixels that were edited meanwhile are unchanged."]
    if not is_unedited.any():
        return messages
    parts, inverse = np.unique(split.part_numbers[is_unedited], return_inverse=True)
    first = int(data.max()) + 1
    last = first + len(parts) - 1
    ids = np.array(range(first, last + 1), promote_label_dtype(data.dtype, last))
    objects = f"{len(ids)} new objects, ids {first} to {last}" if last > first else f"object {last}"
    messages += write_label_ids(layer, split.pixels[:, is_unedited], ids[inverse])
    return [f"Split off {objects}.", *messages]


def write_label_ids(layer: Labels, pixels: IndexArray, ids: LabelArray) -> list[str]:
    """Set `pixels`, (ndim, n), to `ids`, converting the layer to their dtype. Return messages."""
    messages = []
    if ids.dtype != layer.data.dtype:
        messages = [f"The layer is now {ids.dtype}, to hold the new ids."]
    elif not (isinstance(layer.data, np.ndarray) and layer.data.flags.writeable):
        messages = ["The layer is now a copy in memory: save it to keep the change."]
    if messages:  # no value changes, so the undo history stays valid
        layer.data = np.array(layer.data, ids.dtype)
    set_pixels(layer, pixels, ids)
    return messages


def set_pixels(layer: Labels, pixels: IndexArray, ids: LabelArray | int) -> None:
    # napari casts the ids to the dtype of the displayed slice, and writes them there too. That
    # slice is outdated if the layer is hidden or is sliced asynchronously.
    layer.set_view_slice()
    layer.data_setitem(tuple(pixels), ids)
