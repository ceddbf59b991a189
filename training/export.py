"""Export of a trained network to ONNX, with weights stored in half precision."""

from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from .network import CHANNEL_COUNTS, PROMPT_COUNT, PriorNetwork


def export_network(network: PriorNetwork, path: Path) -> None:
    """Write `network` for one region of any size that is a multiple of its coarsest stride."""
    ndim = network.ndim
    counts = {"image": CHANNEL_COUNTS[ndim], "prompts": PROMPT_COUNT, "valid": 1}
    examples = tuple(torch.rand(1, count, *(64,) * ndim) for count in counts.values())
    axes = {axis + 2: name for axis, name in enumerate("zyx"[-ndim:])}
    torch.onnx.export(
        network.cpu().to(memory_format=torch.contiguous_format).eval(),
        examples,
        path,
        input_names=list(counts),
        output_names=["logits"],
        dynamic_axes=dict.fromkeys(counts, axes),
        dynamo=False,
    )
    model = onnx.load(path)
    for weight in model.graph.initializer:  # onnxruntime folds the casts when it loads the model
        name = weight.name
        weight.CopyFrom(
            numpy_helper.from_array(
                numpy_helper.to_array(weight).astype(np.float16), f"{name}.half"
            )
        )
        model.graph.node.insert(
            0, helper.make_node("Cast", [weight.name], [name], to=onnx.TensorProto.FLOAT)
        )
    onnx.save(model, path)
