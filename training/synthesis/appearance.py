"""The noise-free image of a scene: intensities, textures, walls and shading."""

import torch
from torch import Tensor

from .sampler import Sampler
from .scene import AIR, CAPSULE, CAVITY, FIRST_CELL, FIRST_LAYER, LABEL_COUNT, TARGET, Scene


def render_scene(sampler: Sampler, scene: Scene, is_emissive: Tensor, channel_count: int) -> Tensor:
    """Return images of shape (batch, channels, pixels).

    Where `is_emissive`, objects or walls are bright on a dark background, as in fluorescence.
    """
    chroma = sampler.draw_log_uniform(0.08, 1.5, 1, 1) * (channel_count > 1)

    def draw_colors(count: int) -> Tensor:
        return 1 + chroma * sampler.draw_normal(1, channel_count, count)

    contrast = (
        sampler.draw_log_uniform(0.12 if sampler.ndim == 3 else 0.04, 1.6)
        * sampler.draw_normal(1).sign()
    )
    contrast = torch.where(is_emissive, sampler.draw_uniform(0.5, 1.5), contrast)
    means = _draw_means(sampler, scene, contrast, is_emissive)
    tint = chroma * 0.4 * sampler.draw_normal(1, channel_count, LABEL_COUNT)
    tint = torch.where(
        scene.is_similar[:, None], tint[..., :1], tint * means.abs().clamp(0.1, 1)[:, None]
    )
    colors = means[:, None] * draw_colors(1) + tint
    image = colors.gather(2, scene.labels[:, None].expand(-1, channel_count, -1))

    is_object = scene.is_similar.gather(1, scene.labels)
    textures = _draw_textures(sampler, scene)
    amplitudes = _draw_amplitudes(sampler, scene, textures.shape[1], is_emissive)
    weighted = textures * amplitudes.gather(2, scene.labels[:, None].expand_as(textures))
    slow_field = sampler.draw_field(scene.radius * sampler.draw_uniform(0.8, 3))
    details = [
        _draw_interior(sampler, scene, slow_field, is_emissive)
        * is_object
        * contrast.abs().clamp(min=0.4),
        _draw_walls(sampler, scene, is_object, is_emissive, slow_field, textures[:, 0]),
        _draw_rim(sampler, scene, is_object, textures[:, 2]),
        _draw_shading(sampler, scene, is_object) * ~is_emissive,
    ]
    components = torch.cat([weighted, torch.stack(details, 1)], 1)
    image = image + draw_colors(components.shape[1]) @ components

    # Part of a boundary can fade, as between neighboring tissues.
    faded = sampler.apply_blur(image, sampler.draw_uniform(0.04, 0.12) / sampler.pixel_size)
    fade = sampler.draw_field(sampler.draw_uniform(1, 3))
    weight = torch.sigmoid(3 * fade - 1.5) * sampler.draw_flag(0.2)
    image = image.lerp(faded, weight[:, None]) * ~scene.is_blank[..., None]
    bias = sampler.draw_field(sampler.draw_uniform(1.5, 4)) * sampler.draw_log_uniform(0.01, 0.3)
    bias = bias[:, None] * ~scene.is_blank[..., None]
    return torch.where(is_emissive[..., None], image * torch.exp(1.5 * bias), image + 0.7 * bias)


def _draw_means(sampler: Sampler, scene: Scene, contrast: Tensor, is_emissive: Tensor) -> Tensor:
    """Return each label's mean intensity. Background cells are near 0."""
    label = torch.arange(LABEL_COUNT)
    spread = sampler.draw_log_uniform(0.02, 1.2)
    is_cell = (label >= FIRST_CELL) & (label < FIRST_LAYER)
    means = sampler.draw_normal(1, LABEL_COUNT) * torch.where(
        is_cell, spread, spread.clamp(min=0.6)
    )
    # Tissues recur: half of the scenes have only four intensities.
    palette = means[:, FIRST_CELL : FIRST_CELL + 4] * (torch.arange(4) > 0)
    recurring = palette.gather(1, sampler.draw_uniform(0, 4, LABEL_COUNT).long())
    means = torch.where(is_cell & sampler.draw_flag(0.5), recurring, means)
    is_extreme = sampler.draw_flag(0.06, LABEL_COUNT) & sampler.draw_flag(0.5)
    means = means * torch.where(is_extreme, sampler.draw_log_uniform(2, 15), 1)
    means = torch.where(
        is_emissive, means.abs().clamp(max=3) * sampler.draw_log_uniform(0.02, 0.4), means
    )

    is_confusable = sampler.draw_uniform(0, 1, LABEL_COUNT) < sampler.draw_uniform(-0.1, 0.25)
    is_confusable &= (label != CAVITY) & (label != CAPSULE) & ~(is_emissive & is_cell)
    variation = sampler.draw_log_uniform(0.03, 0.35) * sampler.draw_normal(1, LABEL_COUNT)
    similar = torch.where(
        scene.is_tessellated, variation * (1 - 0.7 * is_emissive), contrast * (1 + variation)
    )
    means = torch.where(scene.is_similar | is_confusable, similar, means)
    air = -sampler.draw_log_uniform(0.7, 25) * torch.where(sampler.draw_flag(0.9), 1, -0.3)
    return torch.where(label == AIR, air * ~is_emissive, means)


def _draw_textures(sampler: Sampler, scene: Scene) -> Tensor:
    """Return fine grain, oriented grain, spots, ridges and patches, (batch, 5, pixels)."""
    pixel = sampler.pixel_size
    grain = sampler.draw_field(sampler.draw_log_uniform(2.2 * pixel, 7 * pixel))
    oriented = sampler.draw_field(sampler.draw_log_uniform(4 * pixel, 0.7), 0.6, 0.8)
    spots = sampler.draw_field(sampler.draw_log_uniform(4 * pixel, 0.5), width=0.35)
    spots = 2.5 * torch.sigmoid(6 * (spots - sampler.draw_uniform(0.6, 2.2)))
    ridges = sampler.draw_field(sampler.draw_log_uniform(6 * pixel, 0.7), 0.55, 0.3)
    ridges = 2.5 * torch.exp(-sampler.draw_log_uniform(3, 15) * ridges**2) - 0.5
    patches = sampler.draw_field(scene.radius * sampler.draw_uniform(0.5, 2), width=0.7)
    patches = 2 * torch.sigmoid(
        sampler.draw_log_uniform(2, 10) * (patches - sampler.draw_uniform(0, 1.3))
    )
    return torch.stack([grain, oriented, spots, ridges, patches], 1)


def _draw_amplitudes(sampler: Sampler, scene: Scene, count: int, is_emissive: Tensor) -> Tensor:
    """Return the amplitude of each texture in each label, (batch, count, LABEL_COUNT)."""
    level = sampler.draw_log_uniform(0.02, 0.3, 1, 1) * sampler.draw_normal(1, count, 1)
    diversity = sampler.draw_uniform(0, 0.8, 1, 1)
    amplitudes = level * (diversity * sampler.draw_normal(1, count, LABEL_COUNT)).exp()
    amplitudes = amplitudes * torch.where(is_emissive, 0.2, 1)[..., None]
    distinct = sampler.draw_log_uniform(0.04, 0.35, 1, 1) * sampler.draw_normal(1, count, 1)
    distinct = distinct * torch.where(scene.is_tessellated, 0.5, 1)[..., None]
    target = torch.where(sampler.draw_flag(0.45, 1, 1), distinct, amplitudes[..., :1])
    amplitudes = torch.where(scene.is_similar[:, None], target, amplitudes)
    # An organelle or a gland can differ from the cells around it by texture alone.
    amplitudes[..., TARGET] += sampler.draw_normal(0.25, count) * (
        scene.is_tessellated & sampler.draw_flag(0.3)
    )
    amplitudes[..., AIR] = 0
    return amplitudes


def _draw_interior(sampler: Sampler, scene: Scene, field: Tensor, is_emissive: Tensor) -> Tensor:
    """Return a core that belongs to the object, such as a nucleolus, a lumen or necrosis."""
    depth = sampler.draw_uniform(0.25, 0.85) - scene.radial_position
    depth = depth + field * sampler.draw_uniform(0, 0.25)
    core = torch.sigmoid(sampler.draw_log_uniform(4, 40) * depth)
    amplitude = torch.where(is_emissive, sampler.draw_uniform(-1, 1.5), sampler.draw_normal(1))
    return core * amplitude * (sampler.draw_flag(0.35) & ~scene.is_tessellated)


def _draw_walls(
    sampler: Sampler,
    scene: Scene,
    is_object: Tensor,
    is_emissive: Tensor,
    field: Tensor,
    grain: Tensor,
) -> Tensor:
    """Return thin walls of uneven strength, around the objects or between all labels."""
    is_everywhere = scene.is_tessellated | sampler.draw_flag(0.4)
    labels = torch.where(is_object | is_everywhere, scene.labels, AIR)
    sigma = sampler.draw_log_uniform(0.3, 0.04 / sampler.pixel_size)
    walls = sampler.apply_blur(sampler.find_boundaries(labels), sigma) * (1.1 * sigma).clamp(min=1)
    strength = 1 + sampler.draw_uniform(0.1, 0.7) * field + sampler.draw_uniform(0, 0.3) * grain
    amplitude = torch.where(
        scene.is_tessellated,
        sampler.draw_log_uniform(0.4, 2.5),
        sampler.draw_log_uniform(0.2, 2) * sampler.draw_flag(0.33),
    )
    sign = torch.where(is_emissive | sampler.draw_flag(0.35), 1, -1)
    return walls * strength.clamp(min=0) * amplitude * sign


def _draw_rim(sampler: Sampler, scene: Scene, is_object: Tensor, spots: Tensor) -> Tensor:
    """Return a textured band inside or outside the objects, like an epithelium or a halo."""
    sigma = (scene.radius * sampler.draw_log_uniform(0.03, 0.16) / sampler.pixel_size).clamp(
        min=0.7
    )
    boundaries = sampler.find_boundaries(torch.where(is_object, scene.labels, AIR))
    proximity = sampler.apply_blur(boundaries, sigma) * sigma * 1.25
    band = torch.sigmoid(sampler.draw_log_uniform(5, 25) * (proximity - 0.45))
    band = band * (is_object == sampler.draw_flag(0.65))
    intensity = sampler.draw_normal(0.6) + sampler.draw_normal(0.4) * spots * sampler.draw_flag(0.5)
    return (
        band
        * intensity
        * (sampler.draw_flag(0.25 if sampler.ndim == 3 else 0.4) & ~scene.is_tessellated)
    )


def _draw_shading(sampler: Sampler, scene: Scene, is_object: Tensor) -> Tensor:
    """Return the relief of objects under oblique light, as in DIC, ultrasound or endoscopy."""
    sigma = scene.radius * sampler.draw_log_uniform(0.02, 0.2) / sampler.pixel_size + 0.5
    height = sampler.apply_blur(is_object, sigma)
    slopes = torch.gradient(height.unflatten(1, sampler.shape), dim=(-2, -1))
    relief = sum(slope.flatten(1) * sampler.draw_normal(1.5) for slope in slopes) * sigma
    relief = relief * torch.where(
        is_object, sampler.draw_uniform(0, 1), sampler.draw_uniform(0, 1.5)
    )
    dome = (2 * height - 1) * is_object * sampler.draw_normal(0.5)
    return (relief + dome) * sampler.draw_flag(0.3 if sampler.ndim == 2 else 0.08)
