"""The training loop, which resumes from its checkpoint."""

import multiprocessing
import os
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from .episodes import Episode
from .muon import Muon
from .network import CHANNEL_COUNTS, PriorNetwork
from .synthesis.acquisition import generate_batch
from .synthesis.sampler import Sampler

MULTICHANNEL_PROBABILITY = {2: 0.55, 3: 0.15}
EPISODE_COUNT = 12
NEW_EPISODE_PROBABILITY = 0.22
LEARNING_RATE = 1e-3
WARM_UP_STEPS = 60
CHECKPOINT_SECONDS = 20


class Trainer:
    """A network, its optimizers and its progress. The checkpoint leaves out the momenta."""

    def __init__(
        self, ndim: int, checkpoint_path: Path, batch_size: int, sides: Sequence[int]
    ) -> None:
        self.ndim, self.checkpoint_path = ndim, checkpoint_path
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.generator = np.random.default_rng()
        layout = torch.channels_last_3d if ndim == 3 else torch.channels_last
        self.network = PriorNetwork(ndim).to(self.device, memory_format=layout)
        self.elapsed_seconds, self.sample_count = 0.0, 0
        if checkpoint_path.exists():
            weights, self.elapsed_seconds, self.sample_count = torch.load(checkpoint_path, "cpu")
            self.network.load_state_dict(weights)
        with self.device:
            self.samplers = [Sampler(batch_size, side, ndim) for side in sides]
        others = dict(self.network.named_parameters())
        names = [name for name in others if name.endswith("weight") and name != "head.weight"]
        self.optimizers = [
            Muon([others.pop(name) for name in names]),
            torch.optim.AdamW(others.values(), weight_decay=0, fused=True),
        ]

    def train_network(self, total_seconds: float, time_limit: float) -> None:
        """Follow a schedule of `total_seconds`, for at most `time_limit` seconds in this call."""
        torch.backends.cudnn.benchmark = True
        stop_seconds = min(total_seconds, self.elapsed_seconds + time_limit)
        start = time.monotonic() - self.elapsed_seconds
        worker_count = min(EPISODE_COUNT - 1, os.cpu_count() or 1)
        with ProcessPoolExecutor(worker_count, multiprocessing.get_context("fork")) as executor:
            episodes = deque(self._start_episode(executor) for _ in range(EPISODE_COUNT))
            step, scores, saved_seconds = 0, [], self.elapsed_seconds
            while self.elapsed_seconds < stop_seconds:
                step += 1
                decay = 1.5 * (1 - self.elapsed_seconds / total_seconds)
                episode = episodes.popleft()
                prediction, dice = self._run_step(
                    episode, LEARNING_RATE * min(step / WARM_UP_STEPS, 1, decay)
                )
                if self.generator.random() < NEW_EPISODE_PROBABILITY:
                    episode = self._start_episode(executor)
                else:
                    episode.request_prompts(prediction)
                episodes.append(episode)
                scores.append(dice)
                self.elapsed_seconds = time.monotonic() - start
                if self.elapsed_seconds > min(saved_seconds + CHECKPOINT_SECONDS, stop_seconds):
                    self._save_checkpoint(float(torch.stack(scores).mean()))
                    scores, saved_seconds = [], self.elapsed_seconds

    def _start_episode(self, executor: Executor) -> Episode:
        sampler = self.samplers[self.generator.integers(len(self.samplers))]
        is_multichannel = self.generator.random() < MULTICHANNEL_PROBABILITY[self.ndim]
        with self.device:
            batch = generate_batch(sampler, CHANNEL_COUNTS[self.ndim] if is_multichannel else 1)
        return Episode(batch, executor, self.generator)

    def _run_step(self, episode: Episode, learning_rate: float) -> tuple[Tensor, Tensor]:
        """Update the network on one episode. Return the predicted mask and its soft Dice score."""
        image, truth, valid = episode.batch[:3]
        image = image.expand(-1, CHANNEL_COUNTS[self.ndim], *image.shape[2:])
        prompts = episode.collect_prompts()
        # A flip keeps the repeated visits of an episode from being identical.
        axes = [axis for axis in range(-self.ndim, 0) if self.generator.random() < 0.5]
        inputs = (array.flip(axes).float() for array in (image, prompts, valid[:, None]))
        with torch.autocast("cuda", torch.bfloat16, enabled=image.is_cuda):
            logits = self.network(*inputs).flip(axes)
        loss, dice = _compute_loss(logits.flatten(1), truth.flatten(1).float(), valid.flatten(1))
        loss = (loss * prompts.flatten(1).any(1)).mean()
        self.network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1)
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = learning_rate
            optimizer.step()
        self.sample_count += len(image)
        return logits.detach() > 0, dice.detach()

    def _save_checkpoint(self, dice: float) -> None:
        progress = f"{self.elapsed_seconds:.0f} s, {self.sample_count} samples"
        print(f"{self.ndim}-D: {progress}, soft Dice {dice:.4f}", flush=True)
        if not np.isfinite(dice):
            raise FloatingPointError(
                f"The loss is not finite; {self.checkpoint_path} is unchanged."
            )
        temporary_path = self.checkpoint_path.with_suffix(".tmp")
        torch.save(
            (self.network.state_dict(), self.elapsed_seconds, self.sample_count), temporary_path
        )
        temporary_path.replace(self.checkpoint_path)


def _compute_loss(logits: Tensor, truth: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
    """Return each image's Dice loss plus cross entropy per object pixel, and the mean Dice."""
    probability = logits.sigmoid() * valid
    size = truth.sum(1)
    dice = (2 * (probability * truth).sum(1) + 1) / (probability.sum(1) + size + 1)
    entropy = (binary_cross_entropy_with_logits(logits, truth, reduction="none") * valid).sum(1)
    loss = 1 - dice + 0.4 * entropy / (size + 0.015 * truth.shape[1])
    return loss, dice.mean()
