"""An exported network as a function from a region and its prompts to log-odds."""

from pathlib import Path

import numpy as np
import onnxruntime

from napari_laplacian.core.array_types import BoolArray, Float32Array


class OnnxPrior:
    """A `Prior` that onnxruntime evaluates on the CPU."""

    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        # Idle worker threads would otherwise compete with the solver.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self._channel_count = self._session.get_inputs()[0].shape[1]

    def __call__(self, image: Float32Array, prompts: BoolArray, valid: BoolArray) -> Float32Array:
        image = _match_channels(image, valid, self._channel_count)
        inputs = {"image": image, "prompts": prompts, "valid": valid[None]}
        batches = {name: np.ascontiguousarray(array[None], "f4") for name, array in inputs.items()}
        return self._session.run(None, batches)[0][0]


def _match_channels(image: Float32Array, valid: BoolArray, count: int) -> Float32Array:
    """Repeat the varying channels, or reduce them to principal components, to get `count`."""
    if len(image) > 1:
        samples = image[:, valid]
        deviations = samples.std(axis=1)
        varying = np.flatnonzero(deviations >= 1e-6 * deviations.max())
        image = image[varying]
        if len(varying) > count and deviations.any():
            components = np.linalg.eigh(np.corrcoef(samples[varying]))[1].T[: -count - 1 : -1]
            components *= np.where(components.sum(axis=1, keepdims=True) < 0, -1, 1)
            image = np.tensordot((components / deviations[varying]).astype("f4"), image, 1)
    return image[np.arange(count) % len(image)]
