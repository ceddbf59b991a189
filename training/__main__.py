"""Train the object prior of one dimension, resuming from its checkpoint, and export it."""

import argparse
import math
from pathlib import Path

from .export import export_network
from .trainer import Trainer

DEFAULT_SIDES = {2: (192, 192, 128), 3: (64, 64, 64, 48)}

parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
parser.add_argument("ndim", type=int, choices=(2, 3))
parser.add_argument("output_directory", type=Path, help="holds the checkpoint and the ONNX file")
parser.add_argument("--seconds", type=float, required=True, help="length of the whole schedule")
parser.add_argument("--time-limit", type=float, default=math.inf, help="seconds for this run")
parser.add_argument("--batch-size", type=int, default=48)
parser.add_argument("--sides", type=int, nargs="+", help="region sizes to draw from, in pixels")
arguments = parser.parse_args()

arguments.output_directory.mkdir(parents=True, exist_ok=True)
path = arguments.output_directory / f"prior_{arguments.ndim}d"
sides = arguments.sides or DEFAULT_SIDES[arguments.ndim]
trainer = Trainer(arguments.ndim, path.with_suffix(".pt"), arguments.batch_size, sides)
trainer.train_network(arguments.seconds, arguments.time_limit)
export_network(trainer.network, path.with_suffix(".onnx"))
