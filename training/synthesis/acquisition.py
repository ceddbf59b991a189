"""From a scene to a training batch: optics, sampling, noise, field of view and annotation."""

from typing import NamedTuple

import torch
from torch import Tensor

from .appearance import render_scene
from .sampler import Sampler
from .scene import TARGET, Scene, draw_scene


class Batch(NamedTuple):
    image: Tensor
    """Shape (batch, channels, *shape)."""
    truth: Tensor
    valid: Tensor
    """The mask of the field of view."""
    pitch: Tensor
    """The distance between acquired samples along each axis, in pixels, (batch, ndim)."""
    phase: Tensor
    """The position of the first acquired sample along each axis, in pixels."""


def generate_batch(sampler: Sampler, channel_count: int) -> Batch:
    """Generate images with `channel_count` channels, as a region resampled from a scan."""
    pitch = _draw_pitch(sampler)
    phase = sampler.draw_uniform(0, 0.5, sampler.ndim) * (pitch - 1)
    scene = draw_scene(sampler, _misalign_slices(sampler, pitch, phase))
    is_emissive = sampler.draw_flag(0.24)
    image = render_scene(sampler, scene, is_emissive, channel_count)

    blur = sampler.draw_log_uniform(0.3, min(1.5, sampler.side / 40)) * torch.where(
        is_emissive, 1.4, 1
    )
    blur = blur * torch.where(sampler.draw_flag(0.4), pitch.amin(1, keepdim=True) ** 0.7, 1)
    blur = blur * (
        1 + (pitch / pitch.amin(1, keepdim=True) > 1) * is_emissive * sampler.draw_uniform(0, 1)
    )
    index = torch.arange(sampler.side)
    centers = index * pitch[..., None] + phase[..., None]
    sigma = torch.hypot(blur, (pitch - 1) * sampler.draw_uniform(0.05, 0.35))
    samples = sampler.apply_matrices(image, sampler.build_gaussian_matrices(centers, sigma))
    samples = _add_noise(sampler, samples, is_emissive)
    weights = (1 - (index[:, None] - centers[:, :, None]).abs() / pitch[..., None, None]).clamp(
        min=0
    )
    image = sampler.apply_matrices(samples, weights / weights.sum(-1, keepdim=True))

    valid = _draw_field_of_view(sampler, scene.radius)
    truth = _annotate_target(sampler, scene, blur, is_emissive) & valid
    images = (array.unflatten(-1, sampler.shape) for array in (image, truth, valid))
    return Batch(*images, pitch, phase)


def _draw_pitch(sampler: Sampler) -> Tensor:
    """Draw the sampling pitch: small objects are upsampled, and slices are often thick."""
    finest = torch.where(sampler.draw_flag(0.4), sampler.draw_log_uniform(1, sampler.side / 22), 1)
    if sampler.ndim == 2:
        return finest.expand(-1, 2)
    thickness = torch.where(
        sampler.draw_flag(0.55), sampler.draw_log_uniform(1.2, sampler.side / 9), 1
    )
    thick_axis = torch.where(sampler.draw_flag(0.85), 0, sampler.draw_uniform(1, 3).long())
    return (finest * torch.where(torch.arange(3) == thick_axis, thickness, 1)).clamp(
        max=sampler.side / 8
    )


def _misalign_slices(sampler: Sampler, pitch: Tensor, phase: Tensor) -> Tensor:
    """Return coordinates with an in-plane shift of each thick slice, as from motion or cutting."""
    index = ((torch.arange(sampler.side) - phase[:, :1]) / pitch[:, :1]).round().long().clamp(min=0)
    shifts = sampler.draw_normal(1, sampler.ndim, sampler.side).take_along_dim(index[:, None], 2)
    is_misaligned = sampler.draw_flag(0.4) & (pitch[:, :1] > 2 * pitch[:, 1:2])
    shifts = shifts * (is_misaligned * sampler.draw_uniform(0, 0.035))[..., None]
    shifts[:, 0] = 0
    return (sampler.grid.unflatten(1, (sampler.side, -1)) + shifts[..., None]).flatten(2)


def _add_noise(sampler: Sampler, samples: Tensor, is_emissive: Tensor) -> Tensor:
    """Add Gaussian or shot noise, per-slice offsets, a nonlinear response and clipping."""
    sigma = sampler.draw_uniform(0.2, 0.8)
    noise = sampler.apply_blur(torch.randn_like(samples), sigma)
    noise = noise * (sigma / 0.35).clamp(min=1)[..., None] ** (sampler.ndim / 2)
    noise = noise.lerp(noise[:, :1], sampler.draw_uniform(0, 1, 1, 1).sqrt())
    level = sampler.draw_log_uniform(0.012, 0.4, 1, 1) * sampler.draw_flag(0.96, 1, 1)
    shot = (samples.clamp(min=0) + sampler.draw_log_uniform(0.02, 0.5, 1, 1)).sqrt()
    samples = samples + noise * level * torch.where(is_emissive[..., None], 1.3 * shot, 1)
    if sampler.ndim == 3:
        offsets = sampler.draw_normal(1, 1, sampler.side, 1) * sampler.draw_flag(0.12, 1, 1, 1)
        offsets = offsets * sampler.draw_log_uniform(0.02, 0.2, 1, 1, 1)
        samples = (samples.unflatten(2, (sampler.side, -1)) + offsets).flatten(2)
    curvature = sampler.draw_uniform(0.2, 0.8, 1, 1) * sampler.draw_normal(1, 1, 1).sign()
    curved = torch.expm1((curvature * samples).clamp(max=3)) / curvature
    samples = torch.where(sampler.draw_flag(0.35, 1, 1), curved, samples)
    is_clipped = is_emissive[..., None] & sampler.draw_flag(0.3, 1, 1)
    return torch.where(is_clipped, samples.clamp(min=0), samples)


def _draw_field_of_view(sampler: Sampler, radius: Tensor) -> Tensor:
    """Return the mask of a box, since a region often extends past the scan."""
    limits = radius.clamp(max=1)[..., None] * sampler.draw_uniform(0.45, 2, sampler.ndim, 2)
    is_limited = sampler.draw_flag(0.1, sampler.ndim, 2) | sampler.draw_flag(0.07, sampler.ndim, 1)
    is_limited[:, 0] |= sampler.draw_flag(0.2 * (sampler.ndim == 3))
    limits = torch.where(is_limited, limits.clamp(min=0.2), 2)
    return ((sampler.grid > -limits[..., :1]) & (sampler.grid < limits[..., 1:])).all(1)


def _annotate_target(sampler: Sampler, scene: Scene, blur: Tensor, is_emissive: Tensor) -> Tensor:
    """Return the target as people outline it: smoothly, and a bright one at its foot."""
    target = scene.labels == TARGET
    is_bright = is_emissive & ~scene.is_tessellated
    level = torch.where(
        is_bright, sampler.draw_uniform(0.12, 0.45), sampler.draw_uniform(0.33, 0.52)
    )
    outline = sampler.apply_blur(target, blur.clamp(min=0.7)) > level
    smoothing = scene.radius * sampler.draw_uniform(0.05, 0.18) / sampler.pixel_size
    wobble = sampler.draw_field(scene.radius * 1.5) * sampler.draw_uniform(0, 0.1)
    loose = sampler.apply_blur(target, smoothing) > (
        sampler.draw_uniform(0.25, 0.5) + wobble
    ).clamp(min=0.1)
    outline |= loose & sampler.draw_flag(0.3) & ~scene.is_tessellated
    return target | (outline & ~scene.is_similar.gather(1, scene.labels))
