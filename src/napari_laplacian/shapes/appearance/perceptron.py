"""A small multilayer perceptron for binary classification."""

import itertools

import numpy as np
from scipy.special import expit

from ...core.array_types import FloatArray
from ...core.progress import Progress

type LayerWeights = tuple[FloatArray, ...]
"""One matrix per layer, whose last row is the bias."""
type TrainingBatch = tuple[FloatArray, FloatArray]
"""Inputs (rows, features) and target probabilities (rows,)."""

HIDDEN_WIDTHS = (48, 24)
BATCH_SIZE = 256
TRAINING_STEPS = 3000
LEARNING_RATE = 0.01
WEIGHT_DECAY = 0.05


def predict_logits(layers: LayerWeights, inputs: FloatArray) -> FloatArray:
    """Compute the log odds of each feature vector on the last axis of `inputs`."""
    rows = inputs.reshape(-1, inputs.shape[-1])
    return _compute_activations(layers, rows)[-1].reshape(inputs.shape[:-1])


def train_perceptron(data: list[TrainingBatch], progress: Progress) -> LayerWeights:
    """Minimize the cross-entropy on `data` with AdamW."""
    inputs, targets = (np.concatenate(part, dtype=np.float32) for part in zip(*data, strict=True))
    rng = np.random.default_rng(0)
    layers = tuple(
        rng.normal(0, n_inputs**-0.5, (n_inputs + 1, n_outputs)).astype(np.float32)
        for n_inputs, n_outputs in itertools.pairwise((inputs.shape[1], *HIDDEN_WIDTHS, 1))
    )
    momentum, variance = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
    for step in range(TRAINING_STEPS):
        if step % 200 == 0:
            progress("Learning the appearance", step / TRAINING_STEPS)
        batch = rng.integers(len(inputs), size=BATCH_SIZE)
        *activations, logits = _compute_activations(layers, inputs[batch])
        error = (expit(logits) - targets[batch, None]) / BATCH_SIZE
        rate = LEARNING_RATE * min(step / 100, 1 - step / TRAINING_STEPS)
        for index, layer in reversed(list(enumerate(layers))):
            gradient = np.vstack([activations[index].T @ error, error.sum(axis=0)])
            error = (error @ layer[:-1].T) * (activations[index] > 0)
            momentum[index] += 0.1 * (gradient - momentum[index])
            variance[index] += 0.01 * (gradient**2 + 1e-16 - variance[index])
            layer -= rate * (momentum[index] / np.sqrt(variance[index]) + WEIGHT_DECAY * layer)
    return layers


def _compute_activations(layers: LayerWeights, inputs: FloatArray) -> list[FloatArray]:
    activations = [inputs]
    for layer in layers:
        output = activations[-1] @ layer[:-1]
        output += layer[-1]
        activations.append(output if layer is layers[-1] else np.maximum(output, 0, out=output))
    return activations
