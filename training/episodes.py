"""Training episodes: a batch of images whose prompts follow the network's own errors."""

from concurrent.futures import Executor

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from .network import PROMPT_COUNT
from .prompts import ENCLOSURE, FIRST_PROMPTS, draw_prompts
from .synthesis.acquisition import Batch


class Episode:
    """A batch and its prompts so far. `executor` draws the next ones while other episodes train."""

    def __init__(self, batch: Batch, executor: Executor, generator: np.random.Generator) -> None:
        self.batch, self._executor, self._generator = batch, executor, generator
        size, *shape = batch.truth.shape
        self._prompts = batch.truth.new_zeros(size, PROMPT_COUNT, *shape)
        self._styles = generator.choice(list(FIRST_PROMPTS), size, p=list(FIRST_PROMPTS.values()))
        self._is_first = True
        self.request_prompts(torch.zeros_like(batch.truth))

    def request_prompts(self, prediction: Tensor) -> None:
        """Start drawing a prompt on a slice of each image where `prediction` has a large error."""
        truth, prediction = self.batch.truth, prediction & self.batch.valid
        if truth.ndim == 4:
            # At inference, axis 0 is normal to the plane that holds most of the prompts.
            axis = 0 if self._is_first else int(self._generator.choice(3, p=(0.84, 0.08, 0.08)))
            truth, prediction = (array.movedim(axis + 1, 1) for array in (truth, prediction))
            index, slab = self._select_slices(truth, prediction, axis)
            self._plane = axis, slab
            truth, prediction = (
                array.take_along_dim(index, 1)[:, 0] for array in (truth, prediction)
            )
        slices = torch.stack([truth, prediction]).cpu().numpy()
        seed = self._generator.integers(2**63)
        self._pending = self._executor.submit(
            draw_prompts, *slices, self._styles, self._is_first, seed
        )

    def collect_prompts(self) -> Tensor:
        """Return all prompts, including the requested ones, (batch, PROMPT_COUNT, *shape)."""
        drawn = torch.from_numpy(self._pending.result()).to(self._prompts.device, non_blocking=True)
        if self._prompts.ndim == 5:
            axis, slab = self._plane
            drawn = drawn[:, :, None] & slab[:, None, :, None, None]
            if self._is_first:
                drawn[:, ENCLOSURE] |= self._draw_volume_boxes()
            drawn = drawn.movedim(2, axis + 2)
        self._prompts |= drawn & self.batch.valid[:, None]
        self._is_first = False
        return self._prompts

    def _select_slices(self, truth: Tensor, prediction: Tensor, axis: int) -> tuple[Tensor, Tensor]:
        """Return the index of an acquired slice with a thick error, and the mask of its extent."""
        errors = avg_pool2d(truth.half() - prediction.half(), 4, 2).float()
        salience = errors.abs().pow(3).sum((2, 3))
        sloppiness = torch.where(torch.rand_like(salience[:, :1]) < 0.3, 0.7, 0.08)
        salience = salience * torch.exp(sloppiness * torch.randn_like(salience))
        pitch, phase = self.batch.pitch[:, axis, None], self.batch.phase[:, axis, None]
        position = (torch.arange(truth.shape[1], device=truth.device) - phase) / pitch
        is_acquired = (position - position.round()).abs() * pitch <= 0.5
        index = (salience * is_acquired).argmax(1, keepdim=True)
        return index[..., None, None], position.round() == position.round().gather(1, index)

    def _draw_volume_boxes(self) -> Tensor:
        """Return the bounding box of the whole object for a third of the box prompts."""
        truth = self.batch.truth
        is_selected = (self._styles == "box") & (self._generator.random(len(truth)) < 1 / 3)
        boxes = torch.from_numpy(is_selected).to(truth.device, non_blocking=True)[
            :, None, None, None
        ]
        for axis in (1, 2, 3):
            occupied = truth.any(tuple({1, 2, 3} - {axis}), keepdim=True)
            before, after = (int(self._generator.integers(4)) for _ in range(2))
            position = torch.arange(truth.shape[axis], device=truth.device)
            position = position.view([-1 if index == axis else 1 for index in range(4)])
            start = torch.where(occupied, position, 10**6).amin(axis, keepdim=True) - before
            stop = (occupied * position).amax(axis, keepdim=True) + after
            boxes = boxes & (position >= start) & (position <= stop)
        return boxes
