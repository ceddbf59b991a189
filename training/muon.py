"""The Muon optimizer (Jordan et al. 2024) for convolution kernels.

`torch.optim.Muon` accepts only matrices, and computes in bfloat16, which is slow on most CPUs.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM = 0.95
WEIGHT_DECAY = 0.1
NEWTON_SCHULZ_STEPS = 5
NEWTON_SCHULZ_COEFFICIENTS = 3.4445, -4.7750, 2.0315
UPDATE_RMS = 0.2
"""That of a typical AdamW update, so that both optimizers can share a learning rate."""


class Muon(torch.optim.Optimizer):
    """Nesterov momentum whose update is orthogonalized for each kernel."""

    def __init__(self, kernels: Iterable[Tensor]) -> None:
        super().__init__(kernels, {"lr": 0.0})

    @torch.no_grad()
    def step(self) -> None:
        (group,) = self.param_groups
        for kernel in group["params"]:
            if not (state := self.state[kernel]):
                state["momentum"] = torch.zeros_like(kernel)
            momentum = state["momentum"].lerp_(kernel.grad, 1 - MOMENTUM)
            update = _orthogonalize_matrix(kernel.grad.lerp(momentum, MOMENTUM).flatten(1))
            scale = UPDATE_RMS * max(update.shape) ** 0.5
            kernel.mul_(1 - group["lr"] * WEIGHT_DECAY)
            kernel.sub_(update.reshape(kernel.shape), alpha=group["lr"] * scale)


def _orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Move all singular values close to 1."""
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (matrix.norm() + 1e-12)
    matrix = matrix.bfloat16() if matrix.is_cuda else matrix
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(
            gram.addmm(gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear
        )
    return matrix
