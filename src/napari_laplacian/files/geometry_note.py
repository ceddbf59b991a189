"""The JSON note that this package embeds in TIFF, PNG and OME-Zarr files.

It holds what those formats cannot express, such as a rotation. Its keys are a stored format: do
not change their names or meanings without incrementing `NOTE_VERSION`.
"""

import warnings
from typing import Any

from ..core.geometry import Geometry
from .stored import Stored

NOTE_NAME = "napari-laplacian"
"""The TIFF Software tag, the PNG text key and the zarr attribute that identify a note."""
NOTE_VERSION = 1
_GEOMETRY_KEYS = ("scale", "translate", "rotate", "shear", "affine", "units", "axis_labels")


def encode_note(stored: Stored) -> dict[str, Any]:
    return {
        "version": NOTE_VERSION,
        "shape": stored.data.shape,
        "geometry": {key: getattr(stored.geometry, key) for key in _GEOMETRY_KEYS},
        "is_labels": stored.is_labels,
        "rgb": stored.rgb,
    }


def apply_note(data: Any, note: dict[str, Any] | None) -> Stored | None:
    """Combine `data` with its note, or return None if the note is absent or does not apply."""
    if not note:
        return None
    if (version := note.get("version", 1)) != NOTE_VERSION:  # the key is optional in version 1
        warnings.warn(
            f"The file's geometry note has version {version}, and only version {NOTE_VERSION} is "
            "supported, so it is ignored. Update napari-laplacian.",
            stacklevel=2,
        )
        return None
    # Other programs keep the note when they crop, and readers drop axes of length 1.
    if [size for size in note["shape"] if size != 1] != [size for size in data.shape if size != 1]:
        return None
    geometry = Geometry.from_components(len(note["geometry"]["scale"]), **note["geometry"])
    is_labels, rgb = note.get("is_labels", True), note.get("rgb", False)
    return Stored(data.reshape(note["shape"]), geometry, is_labels, rgb)
