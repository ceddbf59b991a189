"""What a layer's metadata marks it as: an input to preselect, a result, or an overlay."""

from enum import StrEnum, auto
from typing import Any

from napari.components import ViewerModel
from napari.layers import Labels, Layer, Points

ROLE_KEY = "laplacian_role"
STALE_KEY = "laplacian_stale"
OVERLAY_KEY = "laplacian_overlay"


class LayerRole(StrEnum):
    """Each role other than `RESULT` is the name of the method input that the layer is for."""

    RESULT = auto()
    SEEDS = auto()
    SLICES = auto()
    GROUPS = auto()
    GROUND = auto()
    HINT = auto()


def get_role(layer: Layer) -> LayerRole | None:
    """Return the role in the layer's metadata, which persists when the layer is renamed.

    A layer that the user opened or created has no metadata, and declares itself as seeds by
    having "seed" in its name.
    """
    is_named_seeds = isinstance(layer, Labels | Points) and "seed" in layer.name.lower()
    role: LayerRole | None = layer.metadata.get(ROLE_KEY)
    return role or (LayerRole.SEEDS if is_named_seeds else None)


def is_result(layer: Layer) -> bool:
    return get_role(layer) is LayerRole.RESULT


def is_preview(layer: Layer) -> bool:
    """Return whether the layer holds a preview that no final result has replaced."""
    return is_result(layer) and "recipe" not in layer.metadata


def mark_stale(layer: Layer) -> None:
    """Hide an outdated result until a run replaces all of it."""
    layer.visible, layer.metadata[STALE_KEY] = False, True


def is_stale(layer: Layer) -> bool:
    """Return whether the layer was marked stale, and the user has not made it visible again."""
    return bool(layer.metadata.get(STALE_KEY)) and not layer.visible


def find_overlay(viewer: ViewerModel, name: str, key: str) -> Any:
    """Return the layer that `replace_overlay` added, or None if it was renamed or deleted."""
    for layer in viewer.layers:
        if layer.metadata.get(OVERLAY_KEY) == (key + name, layer.name):
            return layer
    return None


def replace_overlay(viewer: ViewerModel, layer: Layer, key: str) -> None:
    """Add `layer`, and remove the previous overlay with the same `key` and name."""
    if (previous := find_overlay(viewer, layer.name, key)) is not None:
        viewer.layers.remove(previous)
    key += layer.name
    viewer.layers.append(layer)  # napari may change the name to make it unique
    layer.metadata[OVERLAY_KEY], layer.editable = (key, layer.name), False
