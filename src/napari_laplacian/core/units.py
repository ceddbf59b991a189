"""Unit names and voxel sizes. Common units bypass pint, which takes 0.5 s to start."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from .geometry import Geometry, get_unit_registry

_SYMBOLS = {"pixel": "px", "micrometer": "µm", "millimeter": "mm", "nanometer": "nm", "second": "s"}
_NAMES = {"": "pixel", "um": "micrometer", "micron": "micrometer"}
_NAMES |= {text: name for name, symbol in _SYMBOLS.items() for text in (name, symbol)}
_SIZES_AND_UNIT = re.compile(r"(.*[\d.])[,\s]*([^\W\d]*)")
_SIZE_SEPARATOR = re.compile(r"\s*[x×*]\s*|,?\s+")  # not a bare comma, which may be a decimal mark


def normalize_unit_name(text: str) -> str:
    """Return napari's name for the unit in `text`, or "pixel" if `text` names no unit."""
    if text in _NAMES:
        return _NAMES[text]
    if not (text.isalpha() and text in get_unit_registry()):
        return "pixel"
    return str(get_unit_registry().Unit(text)).replace("micron", "micrometer")


def get_unit_symbol(name: str) -> str:
    return _SYMBOLS.get(name) or f"{get_unit_registry().Unit(name):~}".replace("μ", "µ")


def is_time_unit(name: str) -> bool:
    return _is_convertible(name, "second")


def parse_voxel_size(text: str) -> tuple[tuple[float, ...], str | None]:
    """Split `text` into sizes and an optional unit, which `apply_voxel_size` validates.

    >>> parse_voxel_size("2 x 0.5 x 0.5 um")
    ((2.0, 0.5, 0.5), 'um')
    """
    match = _SIZES_AND_UNIT.fullmatch(text.strip())
    sizes, unit = match.groups() if match else ("", "")
    try:
        return tuple(map(float, _SIZE_SEPARATOR.split(sizes))), unit or None
    except ValueError:
        raise ValueError(f"Voxel size must be like 1x1um or 2x1x1um, not {text!r}.") from None


def apply_voxel_size(geometry: Geometry, sizes: Sequence[float], unit: str | None) -> Geometry:
    """Rescale a spatial `geometry` to `sizes`, in `unit` or else in the unit of its last axis."""
    if len(sizes) != geometry.ndim or not all(0 < size < math.inf for size in sizes):
        raise ValueError(f"Voxel size must be {geometry.ndim} numbers above 0, not {list(sizes)}.")
    name = geometry.units[-1] if unit is None else normalize_unit_name(unit)
    if unit not in (None, "pixel", "pixels", "px") and not _is_convertible(name, "meter"):
        raise ValueError(f"unit must be a length such as um or mm, not {unit!r}.")
    return replace(geometry, units=(name,) * geometry.ndim).with_spacing(sizes)


def _is_convertible(name: str, base_unit: str) -> bool:
    if name in _SYMBOLS:
        return name.endswith(base_unit)
    return bool(get_unit_registry().Unit(name).is_compatible_with(base_unit))
