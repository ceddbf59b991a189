"""Random numbers, random fields and filters for one batch of square or cubic images."""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize


class Sampler:
    """A source of per-image random values. Coordinates run from -1 to 1 across an image.

    Scalars have shape (batch, 1), and images are flat, (batch, pixels), so that both broadcast.
    """

    def __init__(self, batch_size: int, side: int, ndim: int) -> None:
        self.batch_size, self.side, self.ndim = batch_size, side, ndim
        self.shape = (side,) * ndim
        self.pixel_size = 2 / side
        axis = (torch.arange(side) + 0.5) * self.pixel_size - 1
        self.grid = torch.stack(torch.meshgrid(*[axis] * ndim, indexing="ij")).flatten(1)
        frequencies = [torch.fft.fftfreq(side, self.pixel_size)] * (ndim - 1)
        frequencies.append(torch.fft.rfftfreq(side, self.pixel_size))
        self._frequencies = torch.stack(torch.meshgrid(*frequencies, indexing="ij"))

    def draw_uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return torch.empty(self.batch_size, *(shape or (1,))).uniform_(low, high)

    def draw_log_uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return self.draw_uniform(math.log(low), math.log(high), *shape).exp()

    def draw_normal(self, deviation: float, *shape: int) -> Tensor:
        return torch.empty(self.batch_size, *(shape or (1,))).normal_(0, deviation)

    def draw_flag(self, probability: float, *shape: int) -> Tensor:
        return self.draw_uniform(0, 1, *shape) < probability

    def draw_directions(self, count: int) -> Tensor:
        """Return unit vectors of shape (batch, count, ndim)."""
        return normalize(self.draw_normal(1, count, self.ndim), dim=-1)

    def draw_rotations(self, count: int) -> Tensor:
        """Return products of two reflections, of shape (batch, count, ndim, ndim)."""
        first, second = (
            torch.eye(self.ndim) - 2 * normal[..., None] * normal[..., None, :]
            for normal in (self.draw_directions(count), self.draw_directions(count))
        )
        return first @ second

    def draw_field(self, wavelength: Tensor, anisotropy: float = 0.2, width: float = 0.6) -> Tensor:
        """Return Gaussian noise of unit variance with a log-normal spectrum.

        `width` is the spectrum's deviation, and `anisotropy` that of the log-stretch of each axis.
        """
        stretch = self.draw_normal(anisotropy, self.ndim, 1).exp() * self.draw_rotations(1)[:, 0]
        frequency = (stretch @ self._frequencies.flatten(1)).square().sum(1).sqrt() + 1e-3
        log_ratio = (frequency * wavelength).log()
        amplitude = torch.exp(-0.25 * (log_ratio / width) ** 2 - self.ndim / 2 * log_ratio)
        spectrum = amplitude * torch.randn_like(amplitude, dtype=torch.complex64)
        spectrum[:, 0] = 0
        spectrum = spectrum.unflatten(1, self._frequencies.shape[1:])
        field = torch.fft.irfftn(spectrum, self.shape).flatten(1)
        return field / (field.std(1, keepdim=True) + 1e-20)

    def apply_matrices(self, images: Tensor, matrices: Tensor) -> Tensor:
        """Multiply each axis of `images` (batch, ..., pixels) by one of `matrices`.

        `matrices` has shape (batch, ndim, side, side).
        """
        result = images
        for axis in reversed(range(self.ndim)):  # each product moves the last axis to the front
            rows = result.reshape(self.batch_size, -1, self.side ** (self.ndim - 1), self.side)
            result = matrices[:, axis, None] @ rows.mT
        return result.reshape(images.shape)

    def build_gaussian_matrices(self, centers: Tensor, sigma: Tensor) -> Tensor:
        """Return matrices whose rows average around `centers`. Both arguments are in pixels."""
        distance = (centers[..., None] - torch.arange(self.side)) / sigma[..., None, None]
        return torch.softmax(-0.5 * distance**2, -1).expand(-1, self.ndim, -1, -1)

    def apply_blur(self, images: Tensor, sigma: Tensor) -> Tensor:
        """Blur `images` by `sigma` pixels, of shape (batch, 1) or (batch, ndim)."""
        matrices = self.build_gaussian_matrices(torch.arange(self.side), sigma)
        return self.apply_matrices(images.float(), matrices)

    def find_boundaries(self, labels: Tensor) -> Tensor:
        """Return the mask of pixels that have a neighbor with another label."""
        labels = labels.to(torch.uint8).unflatten(1, self.shape)
        boundaries = torch.zeros_like(labels, dtype=torch.bool)
        for axis in range(1, self.ndim + 1):
            differs = labels.diff(dim=axis) != 0
            for start in (0, 1):
                boundaries.narrow(axis, start, self.side - 1).logical_or_(differs)
        return boundaries.flatten(1)
