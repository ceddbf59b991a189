"""Select the layers that are additional channels of the image."""

from collections.abc import Collection
from functools import partial
from typing import Any

from magicgui.widgets import PushButton
from napari.components import ViewerModel
from napari.layers import Image
from qtpy.QtWidgets import QMenu

from ..layers.conversion import FILE_ORIGIN_KEY
from ..layers.roles import is_result
from .layer_selector import LayerComboBox
from .layout import create_row


class ChannelSelector:
    """A menu of layers, in which the other channels of the image's file are checked by default."""

    def __init__(self, viewer: ViewerModel, image_box: LayerComboBox) -> None:
        self._viewer, self._image_box = viewer, image_box
        self._overrides: dict[tuple[Any, Any], bool] = {}  # keyed by image id and layer id
        self.excluded_ids: Collection[Any] = ()  # layers that are other inputs of the method
        tooltip = "Other layers that show the same sample. A boundary in any of them counts."
        self.button = PushButton(tooltip=tooltip)
        self.row = create_row(self.button, label="Channels")
        self.menu = QMenu(self.button.native)
        self.button.native.setMenu(self.menu)
        self.menu.aboutToShow.connect(self._populate_menu)

    @property
    def candidates(self) -> list[Image]:
        if (image := self._image_box.layer) is None or image.rgb:
            return []
        return [
            layer
            for layer in self._viewer.layers
            if isinstance(layer, Image) and layer is not image and layer.ndim == image.ndim
            if not (layer.rgb or is_result(layer) or layer.unique_id in self.excluded_ids)
        ]

    @property
    def layers(self) -> list[Image]:
        """The checked layers, in the channel order of their file."""
        defaults = self._find_same_file_channels()
        checked = (
            layer
            for layer in self.candidates
            if self._overrides.get((self._image_box.value, layer.unique_id), layer in defaults)
        )
        return sorted(checked, key=_get_channel_number)

    def set_checked(self, layer_id: Any, is_checked: bool) -> None:
        self._overrides[self._image_box.value, layer_id] = is_checked
        self.update_button_text()

    def update_button_text(self) -> None:
        count = len(self.layers) + 1
        self.button.text = f"{count} layers" if count > 1 else "this layer alone"

    def _find_same_file_channels(self) -> list[Image]:
        """Return a layer for each channel: the nearest in the list, if the file is open twice."""
        image, get_index = self._image_box.layer, self._viewer.layers.index
        if image is None or not _get_channel_number(image):
            return []
        path, nearest = image.metadata[FILE_ORIGIN_KEY].path, {_get_channel_number(image): image}
        image_index = get_index(image)
        for layer in sorted(self.candidates, key=lambda other: abs(get_index(other) - image_index)):
            if (origin := layer.metadata.get(FILE_ORIGIN_KEY)) and origin.path == path:
                nearest.setdefault(_get_channel_number(layer), layer)
        return list(nearest.values())

    def _populate_menu(self) -> None:
        self.menu.clear()
        checked = self.layers
        for layer in self.candidates:
            action: Any = self.menu.addAction(layer.name.replace("&", "&&"))
            action.setCheckable(True)
            action.setChecked(layer in checked)
            action.toggled.connect(partial(self.set_checked, layer.unique_id))


def _get_channel_number(layer: Image) -> int:
    """Return the layer's channel in its file, counted from 1, or 0 if it has none."""
    origin = layer.metadata.get(FILE_ORIGIN_KEY)
    return (origin and origin.channel) or 0
