"""Implicit shapes: functions of position that are below 1 inside."""

from enum import IntEnum

import torch
from torch import Tensor

from .sampler import Sampler

TRUNK_LENGTH, BRANCH_LENGTH, BRANCH_COUNT = 28, 12, 2
"""Tubes are chains of this many ellipsoids."""


class ShapeKind(IntEnum):
    SUPERELLIPSOID = 0
    LOBES = 1
    CURVED_BODY = 2
    BRANCHING_TUBE = 3
    SHELL = 4
    VORONOI_CELL = 5


KIND_PROBABILITIES = (0.32, 0.23, 0.19, 0.07, 0.08, 0.11)


def evaluate_ellipsoids(points: Tensor, centers: Tensor, radii: Tensor, axes: Tensor) -> Tensor:
    """Return squared normalized distances, (batch, ellipsoids, pixels), by one matrix product."""
    scaled = axes / radii[..., None]
    quadratic = scaled.mT @ scaled
    linear = (quadratic @ centers[..., None])[..., 0]
    constant = (linear * centers).sum(-1, keepdim=True)
    products = (points[:, :, None] * points[:, None]).flatten(1, 2)
    monomials = torch.cat([products, points, torch.ones_like(points[:, :1])], 1)
    return torch.cat([quadratic.flatten(-2), -2 * linear, constant], -1) @ monomials


def draw_target(
    sampler: Sampler, points: Tensor, radii: Tensor, kind: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the implicit function of a target of `kind`, and the mask of a shell's cavity."""
    axes = sampler.draw_rotations(1)
    # Organs and cultured cells tend to be aligned with the axis of the stack.
    is_aligned = sampler.draw_flag(0.3, 1, 1, 1) & (sampler.ndim == 3)
    axes = torch.where(is_aligned, torch.eye(sampler.ndim) + 0.12 * axes, axes)
    local = axes[:, 0] @ points / radii[..., None]
    exponent = 2 + sampler.draw_flag(0.35) * sampler.draw_uniform(-0.3, 2)
    body = (local.abs() ** exponent[..., None]).sum(1) ** (1 / exponent)

    offset = sampler.draw_log_uniform(0.03, 0.7, 1, 1) * sampler.draw_directions(1).mT
    cavity_radius = sampler.draw_uniform(0.55, 0.87)
    cavity = (local - offset).square().sum(1).sqrt() / cavity_radius
    is_open = sampler.draw_flag(0.5) & (local[:, 0] > sampler.draw_uniform(0.1, 0.8))
    shell = torch.maximum(body, 2 - cavity) + is_open

    radius = radii.amax(1)[:, None, None]
    centers, sizes = _draw_tubes(sampler, radius, (kind == ShapeKind.CURVED_BODY)[..., None])
    count = centers.shape[1]
    lobe = torch.arange(count) % sampler.draw_log_uniform(2, 14).long()
    lobe = lobe[..., None].expand(-1, -1, sampler.ndim)
    lobe_size = sampler.draw_uniform(0.35, 0.75, count, 1)
    lobe_centers = sampler.draw_directions(count) * (1 - lobe_size) * radii[:, None]
    lobe_centers[:, 0] = 0
    lobe_size[:, 0] = 0.7
    lobe_sizes = lobe_size * radii[:, None] * sampler.draw_normal(0.2, count, sampler.ndim).exp()
    is_lobed = (kind == ShapeKind.LOBES)[..., None]
    centers = torch.where(is_lobed, lobe_centers.gather(1, lobe) @ axes[:, 0], centers)
    sizes = torch.where(is_lobed, lobe_sizes.gather(1, lobe), sizes)
    union = evaluate_ellipsoids(points, centers, sizes, axes).amin(1).clamp(min=0).sqrt()

    is_shell = kind == ShapeKind.SHELL
    target = torch.where(kind == ShapeKind.SUPERELLIPSOID, body, union)
    return torch.where(is_shell, shell, target), is_shell & (cavity < 1) & (body < 1)


def _draw_tubes(sampler: Sampler, radius: Tensor, is_body: Tensor) -> tuple[Tensor, Tensor]:
    """Return the centers and radii of ellipsoids along a curved trunk and its branches."""

    def draw_curve(position: Tensor) -> Tensor:
        bend = sampler.draw_normal(0.33, 1, sampler.ndim) * (position**2 - 0.4 * (position[0] < 0))
        twist = sampler.draw_normal(0.15, 1, sampler.ndim) * position**3
        return 0.9 * radius * (position * sampler.draw_directions(1) + bend + twist)

    position = torch.linspace(-1, 1, TRUNK_LENGTH)[:, None]
    trunk = draw_curve(position)
    relative_width = torch.where(
        is_body, sampler.draw_uniform(0.14, 0.45, 1, 1), sampler.draw_uniform(0.04, 0.16, 1, 1)
    )
    taper = (
        sampler.draw_normal(0.4, 1, 1) * position - sampler.draw_uniform(0, 0.7, 1, 1) * position**2
    )
    ripple = torch.sin(sampler.draw_uniform(2, 7, 1, 1) * position + sampler.draw_normal(9, 1, 1))
    width = radius * relative_width * torch.exp(taper + sampler.draw_normal(0.2, 1, 1) * ripple)
    centers, widths = [trunk], [width]
    position = torch.linspace(0, 1, BRANCH_LENGTH)[:, None]
    for _ in range(BRANCH_COUNT):
        index = sampler.draw_uniform(3, TRUNK_LENGTH - 3, 1, 1).long()
        length = sampler.draw_uniform(0.4, 0.9, 1, 1) * (~is_body | sampler.draw_flag(0.2, 1, 1))
        centers.append(trunk.take_along_dim(index, 1) + length * draw_curve(position))
        widths.append(width.take_along_dim(index, 1) * (0.85 - 0.4 * position))
    aspect = (sampler.draw_normal(1, 1, sampler.ndim) * torch.where(is_body, 0.35, 0.1)).exp()
    sizes = (torch.cat(widths, 1) * aspect).maximum(0.05 * radius)
    return torch.cat(centers, 1), sizes.clamp(min=1.1 * sampler.pixel_size)
