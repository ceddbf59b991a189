"""PNG and JPEG files. Their dpi is a print setting, so only a geometry note gives them a scale."""

import json
import warnings
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from ..core.geometry import Geometry
from .geometry_note import NOTE_NAME, apply_note, encode_note
from .stored import Stored, UnsupportedFileError

_MAX_PIXELS_PER_BYTE = {"JPEG": 64 * 8, "MPO": 64 * 8, "PNG": 1032 * 8}  # at maximum compression


def read_png_or_jpeg(path: Path, as_labels: bool) -> Stored:
    """Read the pixels in stored order, ignoring any EXIF orientation, as napari's reader does."""
    try:
        image = Image.open(path, formats=["PNG", "JPEG"])
    except Image.DecompressionBombError as error:
        raise UnsupportedFileError(
            "Its size exceeds Pillow's limit. If that size is correct, save it as TIFF."
        ) from error
    with image:
        width, height = image.size
        if width * height > _MAX_PIXELS_PER_BYTE[str(image.format)] * path.stat().st_size:
            raise ValueError(f"it does not hold the {height} × {width} pixels that it declares")
        if image.format == "PNG":
            data = _decode_png(path, image)
        else:
            data = np.array(image.convert("L" if image.mode == "L" else "RGB"))
        if as_labels and image.mode == "P":  # after `_decode_png`, which detects missing rows
            data = np.array(image)
        note = json.loads(image.info.get(NOTE_NAME, "null"))
    return apply_note(data, note) or Stored(data, Geometry.from_components(2), rgb=data.ndim == 3)


def _decode_png(path: Path, image: Image.Image) -> np.ndarray:
    """Decode with imagecodecs: Pillow truncates 16-bit color to 8 bits and zeroes missing rows."""
    if (frame_count := getattr(image, "n_frames", 1)) > 1:
        warnings.warn(
            f"{path.name} holds {frame_count} frames, and only the first is opened.", stacklevel=2
        )
    data = imagecodecs.png_decode(path.read_bytes())
    if data.ndim == 3 and data.shape[-1] == 2:  # gray and alpha
        return np.ascontiguousarray(data[..., 0])
    return np.ascontiguousarray(data[..., :3]) if image.mode in ("P", "RGB") else data


def write_png(path: Path, stored: Stored) -> None:
    if stored.geometry.ndim != 2 or stored.data.dtype not in (np.uint8, np.uint16):
        raise ValueError("PNG holds only 2-D integers from 0 to 65,535. Save as TIFF.")
    png_info = PngInfo()
    png_info.add_text(NOTE_NAME, json.dumps(encode_note(stored)))
    Image.fromarray(stored.data).save(path, "PNG", pnginfo=png_info)
