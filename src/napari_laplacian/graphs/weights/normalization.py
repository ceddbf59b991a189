"""Conversion of pixel values to float32 features, invariant to gain, offset, dtype and outliers."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...core.array_types import BoolArray, Float32Array
from ..pixels import Pixels
from .sampling import sample_pixels

OUTLIER_FRACTION = 0.001
"""The fraction of pixels at each end of the histogram that lies outside a channel's range."""
COMPRESSION_SCALE = 0.2
"""The distance beyond the knee at which a tone curve becomes logarithmic, relative to the range."""

XYZ_FROM_RGB = np.array(  # the sRGB primaries, with each row divided by the D65 white point
    [[0.4339, 0.3762, 0.1899], [0.2126, 0.7152, 0.0722], [0.0178, 0.1095, 0.8727]], np.float32
)


@dataclass(frozen=True)
class ToneCurve:
    """A map from one channel's range, `low` to `low` + `width`, to approximately 0 to 1.

    The curve is linear from 0 to `knee`, a fraction of that range, and logarithmic on both sides.
    Bright outliers therefore keep their outline without dominating the statistics.
    """

    low: float
    width: float
    knee: float

    @classmethod
    def from_channels(cls, channels: np.ndarray, mask: BoolArray | None, linear: bool) -> Self:
        """Fit a curve whose knee is at the top of the range if `linear`, else at the median."""
        values, n = np.sort(sample_pixels(channels, mask), axis=None), len(channels)
        trim = max(int(OUTLIER_FRACTION * values.size), n) if values.size > 8 * n else 0
        low, high = float(values[trim]), float(values[-1 - trim])
        if high == low:  # the image is nearly constant, so the remaining pixels set the range
            outliers = channels[(channels != low) & (True if mask is None else mask)]
            median = float(np.median(outliers.astype(np.float64))) if outliers.size else low
            return cls(min(low, median), abs(median - low) or 1.0, 1.0)
        # The median excludes the lowest value, which may be a constant background.
        knee = 1.0 if linear else (float(np.median(values[values > low])) - low) / (high - low)
        return cls(low, high - low, min(knee, 1.0))

    def map_channel(self, channel: np.ndarray, mask: BoolArray | None, out: Float32Array) -> None:
        """Write the mapped values inside `mask` to `out`, which must be initialized to zero."""
        n_codes, where = 256**channel.itemsize, True if mask is None else mask
        if channel.dtype.kind in "ui" and channel.size > 4 * n_codes:  # a lookup table is faster
            codes, table = np.arange(n_codes, dtype=f"u{channel.itemsize}"), np.zeros(n_codes, "f4")
            self.map_channel(codes.view(channel.dtype), None, table)
            np.copyto(out, table[channel.view(codes.dtype)], where=where)
            return
        with np.errstate(over="ignore"):  # only pixels outside the mask can overflow
            shifted = np.subtract(channel, self.low, dtype=np.float64)  # float32 would lose digits
        np.clip(shifted, -1e15 * self.width, 1e15 * self.width, out=shifted)
        np.divide(shifted, self.width, out=out, where=where)
        del shifted
        linear_part = np.clip(out, 0, self.knee)
        out -= linear_part
        out[...] = linear_part + _compress_range(out)
        out /= self.knee + _compress_range(np.array([1 - self.knee], np.float32))


def _compress_range(values: Float32Array) -> Float32Array:
    """Return s·asinh(values / s) for s = `COMPRESSION_SCALE`, using the vectorized logarithm."""
    magnitude = np.abs(values)
    magnitude /= COMPRESSION_SCALE
    magnitude += np.sqrt(magnitude * magnitude + 1)
    np.log(magnitude, out=magnitude)
    magnitude *= COMPRESSION_SCALE
    return np.copysign(magnitude, values, out=magnitude)


@dataclass(frozen=True)
class IntensityNormalizer:
    """One tone curve per channel. Color channels share a curve, and are converted to CIELAB."""

    curves: tuple[ToneCurve, ...]

    @classmethod
    def from_pixels(cls, pixels: Pixels, linear: bool) -> Self:
        """Fit the curves. With `linear`, as a noise model needs, only outliers are compressed."""
        channels, mask = pixels.channels, pixels.mask
        if pixels.is_color:  # CIELAB is already nonlinear
            return cls((ToneCurve.from_channels(channels, mask, linear=True),) * 3)
        return cls(tuple(ToneCurve.from_channels(c[None], mask, linear) for c in channels))

    def __call__(self, pixels: Pixels) -> Float32Array:
        """Return features of shape (channels, *shape), with 0 outside the mask."""
        features = np.zeros(pixels.channels.shape, np.float32)
        for curve, channel, out in zip(self.curves, pixels.channels, features, strict=True):
            curve.map_channel(channel, pixels.mask, out)
        return _convert_to_cielab(features) if pixels.is_color else features


@dataclass(frozen=True)
class ProbabilityNormalizer:
    """Rescales a probability image, whose `full_scale` is 1, 255 or 65535, to the range 0 to 1."""

    full_scale: int

    @classmethod
    def from_pixels(cls, pixels: Pixels) -> Self:
        if len(pixels.channels) > 1:
            raise ValueError(
                "weights='probability' requires an image with one channel, not "
                f"{len(pixels.channels)}. Pass only the boundary class."
            )
        values = _apply_mask(pixels)
        low, high = float(values.min()), float(values.max())
        full_scale = 1 if values.dtype.kind == "f" or high <= 1 else 255 if high <= 255 else 65535
        if low < -0.01 or high > 1.01 * full_scale:  # resampling overshoots slightly
            raise ValueError(
                "weights='probability' requires values from 0 to 1, or integers from 0 to 255 or "
                f"65535, not {low:g} to {high:g}. Rescale the image, or use 'bright ridge'."
            )
        return cls(full_scale)

    def __call__(self, pixels: Pixels) -> Float32Array:
        values = _apply_mask(pixels).astype(np.float32, order="C")
        return np.asarray(np.clip(values / self.full_scale, 0, 1))


def _apply_mask(pixels: Pixels) -> np.ndarray:
    return pixels.channels if pixels.mask is None else np.where(pixels.mask, pixels.channels, 0)


def _convert_to_cielab(rgb: Float32Array) -> Float32Array:
    """Return CIELAB / 100. Unlike scikit-image, this stays in float32, and is much faster."""
    linear = np.where(rgb > 0.04045, _compute_power((rgb + 0.055) / 1.055, 2.4), rgb / 12.92)
    xyz = np.einsum("ij,j...->i...", XYZ_FROM_RGB, linear)
    x, y, z = np.where(xyz > 0.008856, _compute_power(xyz, 1 / 3), 7.787 * xyz + 16 / 116)
    return np.stack([1.16 * y - 0.16, 5 * (x - y), 2 * (y - z)])


def _compute_power(values: Float32Array, exponent: float) -> Float32Array:
    """Compute a power by exp and log, which NumPy vectorizes on more processors than `power`."""
    result = np.maximum(values, np.float32(1e-6))
    np.log(result, out=result)
    result *= exponent
    return np.exp(result, out=result)
