"""The U-Net that maps a region and its prompts to log-odds, in 2-D or 3-D."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

CHANNEL_COUNTS = {2: 3, 3: 2}
"""The number of image channels that the network of each dimension takes."""
WIDTHS = {2: (32, 64, 96, 112, 128), 3: (24, 48, 96, 120)}
PROMPT_COUNT = 3
"""The prompt channels are object seeds, background seeds and enclosures."""


def compute_weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    axes = tuple(range(2, values.ndim))
    return (values * weights).mean(axes, keepdim=True) / (weights.mean(axes, keepdim=True) + 1e-12)


def pool_mean(values: Tensor, size: int, stride: int | None = None, padding: int = 0) -> Tensor:
    pool = functional.avg_pool3d if values.ndim == 5 else functional.avg_pool2d
    return pool(values, size, stride, padding)


def build_convolution(
    ndim: int, inputs: int, outputs: int, size: int | tuple[int, ...], stride: int = 1
) -> nn.Conv2d | nn.Conv3d:
    sizes = (size,) * ndim if isinstance(size, int) else size
    padding = tuple((length - stride) // 2 for length in sizes)
    layer = (nn.Conv3d if ndim == 3 else nn.Conv2d)(inputs, outputs, sizes, stride, padding)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
    nn.init.zeros_(layer.bias)
    return layer


class ResidualBlock(nn.Module):
    """Two convolutions around a skip. A factorized block is in-plane, then across planes."""

    def __init__(self, ndim: int, width: int, is_factorized: bool = False) -> None:
        super().__init__()
        self.first = build_convolution(ndim, width, width, (1, 3, 3) if is_factorized else 3)
        self.second = build_convolution(ndim, width, width, (3, 1, 1) if is_factorized else 3)
        self.second.weight.data *= 0.2

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(features + self.second(functional.relu(self.first(features))))


class PrototypeComparison(nn.Module):
    """Compare each pixel's features with their means under the object and background prompts."""

    def __init__(self, ndim: int, width: int) -> None:
        super().__init__()
        self.embedding = build_convolution(ndim, width, width // 2, 1)
        self.difference = build_convolution(ndim, width, width, 1)
        self.context = build_convolution(ndim, width, width, 1)

    def forward(self, features: Tensor, weights: Tensor) -> Tensor:
        embedded = self.embedding(features)
        prototypes = [compute_weighted_mean(embedded, weight) for weight in weights.split(1, 1)]
        prototypes = [prototype.to(embedded.dtype) for prototype in prototypes]
        differences = torch.cat([(embedded - prototype).abs() for prototype in prototypes], 1)
        return features + self.difference(differences) + self.context(torch.cat(prototypes, 1))


class PriorNetwork(nn.Module):
    """A residual U-Net that starts at half resolution and predicts 2ⁿ log-odds per position.

    It has no normalization layers, so a result does not depend on the batch or the region's size.
    """

    def __init__(self, ndim: int) -> None:
        super().__init__()
        self.ndim = ndim
        widths = WIDTHS[ndim]
        input_count = CHANNEL_COUNTS[ndim] + 3 + PROMPT_COUNT
        self.stem = build_convolution(ndim, input_count, widths[0], 2 if ndim == 3 else 4, 2)
        # A full 3 x 3 x 3 kernel at the first level would take half of the time on a CPU.
        self.encoders, self.decoders = (
            nn.ModuleList(
                ResidualBlock(ndim, width, ndim == 3 and width == widths[0]) for width in levels
            )
            for levels in (widths, widths[:-1])
        )
        self.bottleneck = ResidualBlock(ndim, widths[-1]) if ndim == 2 else nn.Identity()
        pairs = list(pairwise(widths))
        self.reducers = nn.ModuleList(build_convolution(ndim, *pair, 2, 2) for pair in pairs)
        self.expanders = nn.ModuleList(build_convolution(ndim, *pair[::-1], 1) for pair in pairs)
        self.comparisons = nn.ModuleList(PrototypeComparison(ndim, width) for width in widths[1:])
        self.head = build_convolution(ndim, widths[0], 2**ndim, 1)
        self.head.weight.data *= 0.1
        nn.init.constant_(self.head.bias, -1)  # most of a region is background

    def forward(self, image: Tensor, prompts: Tensor, valid: Tensor) -> Tensor:
        """Return log-odds (batch, *shape). Each argument is (batch, channels, *shape)."""
        with torch.autocast(image.device.type, enabled=False):
            inputs, weights = build_inputs(image, prompts, valid)
        layout = torch.channels_last_3d if self.ndim == 3 else torch.channels_last
        inputs = inputs.contiguous(memory_format=layout) if inputs.is_cuda else inputs
        features = self.encoders[0](functional.relu(self.stem(inputs)))
        skips = []
        for level, reducer in enumerate(self.reducers):
            skips.append(features)
            features = self.encoders[level + 1](functional.relu(reducer(features)))
            weights = pool_mean(weights, 2) if level else weights
            features = self.comparisons[level](features, weights)
        features = self.bottleneck(features)
        for level in reversed(range(len(skips))):
            coarse = functional.interpolate(self.expanders[level](features), scale_factor=2.0)
            features = self.decoders[level](skips[level] + coarse.to(skips[level].dtype))
        blocks = self.head(features).unflatten(1, (2,) * self.ndim)
        order = [axis + offset for axis in range(1, self.ndim + 1) for offset in (self.ndim, 0)]
        return 2 * blocks.permute(0, *order).reshape(valid[:, 0].shape).float()


def build_inputs(image: Tensor, prompts: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
    """Return the input channels, and object and background weights at a quarter of the resolution.

    Intensity is relative to the object's prompts and scaled by its deviation under them, near them
    and in the whole region. The channels are thus invariant to gain and offset.
    """
    foreground = prompts[:, :1] + 0.02 * prompts[:, 2:]
    centered = (image - compute_weighted_mean(image, foreground)) * valid
    centered = centered / (compute_weighted_mean(centered.abs(), valid) + 1e-12)
    intensity = centered.mean(1, keepdim=True)
    opponents = torch.cat([intensity, centered[:, 1:] - centered[:, :-1]], 1)

    coarse_valid = pool_mean(valid, 4)
    object_weights = pool_mean(foreground, 4)
    background_weights = pool_mean(prompts[:, 1:2], 4) + 1e-4 * coarse_valid
    size = 3 if image.ndim == 5 else 7
    vicinity = pool_mean(pool_mean(object_weights, size, 1, size // 2), size, 1, size // 2)
    local_scale = compute_weighted_mean(pool_mean(opponents.abs(), 4), vicinity) + 0.003
    local_scale = local_scale + 0.05 * local_scale[:, :1]
    seed_scale = compute_weighted_mean(intensity.abs(), foreground) + 0.15 * local_scale[:, :1]
    ratios = [opponents / (2 * local_scale), intensity / (2 * seed_scale), intensity / 3]
    channels = [2 * functional.softsign(torch.cat(ratios, 1)), 1 - valid, 2 * prompts]
    return torch.cat(channels, 1), torch.cat([object_weights, background_weights], 1)
