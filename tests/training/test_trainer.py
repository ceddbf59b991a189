import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the training extra")


@pytest.mark.parametrize("ndim", [2, 3])
def test_command_resumes_and_exports_equivalent_network(ndim, tmp_path):
    from training.inference.onnx_prior import OnnxPrior
    from training.network import CHANNEL_COUNTS, PriorNetwork

    command = [sys.executable, "-m", "training", str(ndim), tmp_path, "--seconds", "1000"]
    command += ["--time-limit", "0.1", "--batch-size", "2", "--sides", "32"]
    for _ in range(2):
        subprocess.run(command, cwd=Path(__file__).parents[2], check=True)
    weights, _, sample_count = torch.load(tmp_path / f"prior_{ndim}d.pt", "cpu")
    assert sample_count >= 4

    network, generator = PriorNetwork(ndim), np.random.default_rng(0)
    network.load_state_dict(weights)
    image = generator.random((CHANNEL_COUNTS[ndim], *(64,) * ndim), np.float32)
    prompts, valid = generator.random((3, *image.shape[1:])) < 0.01, image[0] >= 0
    expected = network(
        *(torch.tensor(array[None]).float() for array in (image, prompts, valid[None]))
    )
    actual = OnnxPrior(tmp_path / f"prior_{ndim}d.onnx")(100 * image + 7, prompts, valid)
    np.testing.assert_allclose(actual, expected[0].detach(), atol=0.01)
