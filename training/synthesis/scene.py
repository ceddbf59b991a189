"""The label image of a scene: a target among similar objects, other objects and tissues."""

from typing import NamedTuple

import torch
from torch import Tensor

from .sampler import Sampler
from .shapes import KIND_PROBABILITIES, ShapeKind, draw_target, evaluate_ellipsoids

NEIGHBOR_COUNT, CELL_COUNT = 22, 44
TARGET, TWIN, FIRST_NEIGHBOR = 0, 1, 2
FIRST_CELL = FIRST_NEIGHBOR + NEIGHBOR_COUNT
FIRST_LAYER = FIRST_CELL + CELL_COUNT
VESSEL, CAVITY, CAPSULE, SKIN, AIR, LABEL_COUNT = range(FIRST_LAYER + 3, FIRST_LAYER + 9)


class Scene(NamedTuple):
    labels: Tensor
    is_similar: Tensor
    """Which labels look like the target, (batch, LABEL_COUNT)."""
    radial_position: Tensor
    """0 at the center of the target or of a neighbor, and 1 on its boundary."""
    radius: Tensor
    is_tessellated: Tensor
    """Whether the scene is a tissue of similar cells that only walls separate."""
    is_blank: Tensor
    """Whether the image is to show no structure at all."""


def draw_scene(sampler: Sampler, grid: Tensor) -> Scene:
    """Draw a scene on the coordinates `grid`, of shape (batch, ndim, pixels)."""
    is_blank = sampler.draw_flag(0.02)
    # Most regions fit their object. The first region around a click can be far off.
    radius = torch.where(
        sampler.draw_flag(0.6), sampler.draw_uniform(0.45, 0.9), sampler.draw_log_uniform(0.14, 1.7)
    )
    radius = torch.where(is_blank, 0.09, radius)
    radii = radius * sampler.draw_uniform(0.5, 1.05, sampler.ndim)
    radii = radii * (radius / radii.amax(1, keepdim=True))
    kind = torch.multinomial(torch.tensor(KIND_PROBABILITIES), sampler.batch_size, True)[:, None]
    kind = kind * ~is_blank
    is_cell = kind == ShapeKind.VORONOI_CELL
    is_tessellated = is_cell | (sampler.draw_flag(0.14) & (kind != ShapeKind.SHELL))

    warp = (
        _draw_warp(sampler, radius * sampler.draw_uniform(1.5, 4), 0.01, 0.12) * radius[..., None]
    )
    roughness = _draw_warp(sampler, radius * sampler.draw_uniform(0.3, 1), 0.003, 0.06)
    shift = sampler.draw_normal(0.11, sampler.ndim, 1) * radius.clamp(min=0.6)[..., None] ** 2
    points = grid + warp + roughness * radius[..., None] + shift

    target, cavity = draw_target(sampler, points, radii, kind)
    cells = _draw_cells(
        sampler, points + warp * ~is_cell[..., None], radii, is_cell, is_tessellated
    )
    labels = _draw_tissues(sampler, points, cells, radius, is_tessellated)

    is_crowded = sampler.draw_flag(0.33) & ~is_tessellated
    neighbor, neighbor_index = _draw_neighbors(sampler, points, radii, is_crowded, is_cell)
    labels = torch.where(neighbor < 1, FIRST_NEIGHBOR + neighbor_index, labels)
    twin = _mirror_target(sampler, target)
    is_twin = (twin < 1) & (target > sampler.draw_uniform(1.05, 1.5)) & sampler.draw_flag(0.15)
    labels = torch.where(is_twin & ~is_cell, TWIN, labels)
    has_capsule = sampler.draw_flag(0.17) & ~is_tessellated & ~is_crowded
    thickness = sampler.draw_uniform(0.1, 0.5) * (
        1 + 0.4 * warp[:, 0] / warp[:, 0].std(1, True, True)
    )
    labels = torch.where(has_capsule & (target < 1 + thickness), CAPSULE, labels)
    labels = torch.where(cavity, CAVITY, labels)
    is_target = torch.where(is_cell, cells == 0, (target < 1) & (target < neighbor + 0.15))
    labels = torch.where(is_target, TARGET, labels)

    label = torch.arange(LABEL_COUNT)
    is_similar = (label <= TWIN) | (is_crowded & (label < FIRST_CELL))
    is_similar |= is_tessellated & (label < FIRST_LAYER)
    position = torch.where(is_target, target, torch.where(is_twin, twin, neighbor))
    return Scene(labels, is_similar, position, radius, is_tessellated, is_blank)


def _draw_warp(sampler: Sampler, wavelength: Tensor, low: float, high: float) -> Tensor:
    fields = [sampler.draw_field(wavelength, width=0.4) for _ in range(sampler.ndim)]
    return torch.stack(fields, 1) * sampler.draw_log_uniform(low, high, 1, 1)


def _draw_sites(sampler: Sampler, count: int, first_rank: float) -> Tensor:
    """Return points of uniform density, one per unit ball, that leave the origin free."""
    rank = torch.arange(count)[:, None] + first_rank + sampler.draw_uniform(0, 1, count, 1)
    return sampler.draw_directions(count) * rank ** (1 / sampler.ndim)


def _draw_cells(
    sampler: Sampler, points: Tensor, radii: Tensor, is_cell: Tensor, is_tessellated: Tensor
) -> Tensor:
    """Return the indices of an anisotropic Voronoi tessellation, with cell 0 at the origin."""
    size = torch.where(
        is_tessellated,
        radii.mean(1, keepdim=True) * sampler.draw_uniform(0.35, 0.8),
        sampler.draw_log_uniform(0.35, 2.5),
    )
    cell_radii = torch.where(is_cell, 0.72 * radii, size)[:, None]
    sites = _draw_sites(sampler, CELL_COUNT, 1.5) * cell_radii
    sites = sites + sampler.draw_normal(0.7, 1, sampler.ndim) * cell_radii * ~is_cell[..., None]
    sites[:, 0] *= ~is_cell
    # Columnar cells: in an epithelium, all sites lie in one plane.
    is_columnar = sampler.draw_flag(0.3) & is_cell & (sampler.ndim == 3)
    sites[:, 12:, 0] *= torch.where(is_columnar, 0.3, 1)
    irregularity = sampler.draw_uniform(0, 0.55, 1, 1) * torch.where(is_cell, 0.4, 1)[..., None]
    stretch = sampler.draw_normal(1, CELL_COUNT, sampler.ndim) * irregularity
    stretch = (stretch - stretch.mean(-1, keepdim=True)).exp()
    return evaluate_ellipsoids(points, sites, stretch, sampler.draw_rotations(CELL_COUNT)).argmin(1)


def _draw_tissues(
    sampler: Sampler, points: Tensor, cells: Tensor, radius: Tensor, is_tessellated: Tensor
) -> Tensor:
    """Return background labels: cells, folded layers, vessels or sheets, and a body's surface."""
    labels = cells + FIRST_CELL
    folds = sampler.draw_field(sampler.draw_log_uniform(0.35, 2), 0.35, 0.45)
    level = sampler.draw_uniform(-0.3, 0.9)
    layer = (folds > level + sampler.draw_uniform(0.3, 1)).long() + (folds > level + 1.5)
    is_folded = sampler.draw_flag(0.4) & ~is_tessellated
    labels = torch.where(is_folded & (folds > level), FIRST_LAYER + layer, labels)

    wavelength = sampler.draw_log_uniform(0.4, 2)
    first, second = (sampler.draw_field(wavelength, 0.4, 0.4) for _ in range(2))
    distance = first.square() + second.square() * sampler.draw_flag(0.6)
    is_vessel = distance < sampler.draw_log_uniform(0.005, 0.12) * sampler.draw_flag(0.35)
    labels = torch.where(is_vessel & ~is_tessellated, VESSEL, labels)

    body_radius = radius * sampler.draw_log_uniform(1.3, 5)
    center = (
        sampler.draw_directions(1).mT
        * (body_radius - radius * sampler.draw_uniform(0.7, 1.6))[..., None]
    )
    height = (points - center).square().sum(1).sqrt() - body_radius
    has_surface = sampler.draw_flag(0.25)
    labels = torch.where(has_surface & (height > 0), SKIN, labels)
    return torch.where(
        has_surface & (height > sampler.draw_uniform(-0.1, 0.3).clamp(min=0)), AIR, labels
    )


def _draw_neighbors(
    sampler: Sampler, points: Tensor, radii: Tensor, is_crowded: Tensor, is_cell: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the implicit function of the nearest neighboring ellipsoid, and its index."""
    count, ndim = NEIGHBOR_COUNT, sampler.ndim
    spacing = radii.mean(1)[:, None, None] * sampler.draw_log_uniform(0.85, 1.8, 1, 1)
    centers = _draw_sites(sampler, count, 2 * ndim - 1.5) * spacing
    similar_sizes = radii[:, None] * sampler.draw_uniform(0.7, 1.1, count, ndim)
    other_sizes = sampler.draw_log_uniform(0.06, 0.6, count, 1)
    other_sizes = other_sizes * sampler.draw_log_uniform(0.45, 2.2, count, ndim)
    sizes = torch.where(is_crowded[..., None], similar_sizes, other_sizes)
    is_absent = sampler.draw_uniform(0, 1, count) > sampler.draw_uniform(-0.15, 1.1) * ~is_cell
    centers = centers + 30 * is_absent[..., None]
    nearest = evaluate_ellipsoids(points, centers, sizes, sampler.draw_rotations(count)).min(1)
    return nearest.values.clamp(min=0).sqrt(), nearest.indices


def _mirror_target(sampler: Sampler, target: Tensor) -> Tensor:
    """Reflect `target` in a plane normal to the last axis, as with paired organs."""
    index = (sampler.side * sampler.draw_uniform(1.2, 1.7) - torch.arange(sampler.side)).long()
    rows = target.unflatten(1, (-1, sampler.side))
    mirrored = rows.take_along_dim(index.clamp(max=sampler.side - 1)[:, None], 2)
    return (mirrored + (index >= sampler.side)[:, None]).flatten(1)
