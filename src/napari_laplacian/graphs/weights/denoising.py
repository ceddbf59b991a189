"""Denoising of the features before edges are weighted: light by default, strong for "noise"."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...core.array_types import BoolArray, Float32Array
from ...jit.kernel import compile_kernel
from ..pixels import Pixels, as_volume
from .affinities import WeightKind, compute_clipped_mean, compute_norm
from .sampling import sample_neighbor_pairs

DEFAULT_ITERATIONS = 4
NOISE_ITERATIONS = 20
TIME_STEP = 1 / 8
"""Stable in three dimensions. Each iteration adds twice this value to the variance of the blur."""
EDGE_THRESHOLD_FACTOR = 4.0
"""Steps above this multiple of the mean difference are treated as edges, and stay sharp."""


@dataclass(frozen=True)
class NoiseModel:
    """One channel's noise, with variance `read_variance` + `shot_gain`·(value − `dark_level`).

    This covers Gaussian noise, photon noise and any mixture of the two.
    """

    dark_level: float
    read_variance: float
    shot_gain: float

    @classmethod
    def from_pairs(cls, first: Float32Array, second: Float32Array) -> Self:
        """Regress half the squared difference of neighboring pixels on their mean."""
        if first.size < 2:
            return cls(0.0, 1.0, 0.0)
        mean, square = (first + second) / 2.0, (first - second) ** 2 / 2.0
        square = np.minimum(square, np.quantile(square, 0.99))  # clips edges and outliers
        dark, bright = np.quantile(mean, [0.01, 0.99]).tolist()
        signal = np.clip(mean, dark, bright) - dark
        variance = max(float(square.mean()), 1e-12)
        shot = max(float(np.cov(signal, square)[0, 1]) / max(float(signal.var()), 1e-12), 0.0)
        read = max(variance - shot * float(signal.mean()), variance / 10)
        return cls(dark, read / variance, shot / variance)

    def stabilize_variance(self, values: Float32Array) -> Float32Array:
        """Apply the Anscombe transform, ∫ dv / σ(v), which makes the noise variance uniform."""
        signal = values - np.float32(self.dark_level)
        sigma = np.sqrt(self.read_variance + self.shot_gain * np.maximum(signal, 0))
        signal *= 2 / (sigma + self.read_variance**0.5)
        return signal


@dataclass(frozen=True)
class Denoiser:
    """Edge-preserving smoothing, after variance stabilization if there are `noise_models`."""

    iterations: int
    edge_threshold: float
    noise_models: tuple[NoiseModel, ...] = ()

    @classmethod
    def from_features(cls, kind: WeightKind, features: Float32Array, pixels: Pixels) -> Self:
        if kind == "probability":
            return cls(0, 1.0)
        first, second = sample_neighbor_pairs(features, pixels.relative_spacing, pixels.mask)
        threshold = EDGE_THRESHOLD_FACTOR * compute_clipped_mean(compute_norm(first - second))
        if kind != "noise":
            return cls(DEFAULT_ITERATIONS, threshold)
        noise_models = tuple(map(NoiseModel.from_pairs, first, second, strict=True))
        return cls(NOISE_ITERATIONS, threshold, noise_models)

    def __call__(self, features: Float32Array, pixels: Pixels) -> Float32Array:
        """Blur `features`, (channels, *shape), with a variance of `iterations` / 4 squared pixels.

        Differences well above `edge_threshold` hardly diffuse (Perona and Malik 1990), so clean
        edges stay sharp and a hot pixel does not spread. Constant regions stay exactly constant.
        """
        if self.noise_models:
            channels = zip(self.noise_models, features, strict=True)
            features = np.stack([model.stabilize_variance(values) for model, values in channels])
        volume, mask, spacing = as_volume(features), pixels.mask, pixels.relative_spacing
        mask = np.ones(volume.shape[1:], np.bool_) if mask is None else as_volume(mask[None])[0]
        rates = np.array([0.0] * (3 - len(spacing)) + [TIME_STEP / h**2 for h in spacing], "f4")
        for _ in range(self.iterations):
            previous, volume = volume, volume.copy()
            _add_diffusion_step(previous, mask, rates, self.edge_threshold**-2, volume)
        return volume.reshape(features.shape)


@compile_kernel
def _add_diffusion_step(
    volume: Float32Array, mask: BoolArray, rates: Float32Array, damping: float, out: Float32Array
) -> None:
    """Add one explicit, conservative time step to `out`."""
    (n_channels, depth, height, width), gain = volume.shape, np.float32(damping)
    conductance, flow = np.empty(width, np.float32), np.empty(width, np.float32)
    for z in range(depth):
        for y in range(height):
            for axis in range(3):
                z2, y2, shift = z + (axis == 0), y + (axis == 1), int(axis == 2)
                if z2 == depth or y2 == height:
                    continue
                count = width - shift
                for x in range(count):
                    conductance[x] = 1
                for channel in range(n_channels):
                    tail, head = volume[channel, z, y], volume[channel, z2, y2, shift:]
                    for x in range(count):
                        conductance[x] += gain * (head[x] - tail[x]) * (head[x] - tail[x])
                tail_mask, head_mask, rate = mask[z, y], mask[z2, y2, shift:], rates[axis]
                for x in range(count):
                    conductance[x] = rate * np.float32(tail_mask[x] & head_mask[x]) / conductance[x]
                for channel in range(n_channels):
                    tail, head = volume[channel, z, y], volume[channel, z2, y2, shift:]
                    tail_out, head_out = out[channel, z, y], out[channel, z2, y2, shift:]
                    for x in range(count):
                        flow[x] = conductance[x] * (head[x] - tail[x])
                        tail_out[x] += flow[x]
                    for x in range(count):
                        head_out[x] -= flow[x]
