"""Build a command for a method from its declared inputs and settings."""

import inspect
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal

from typer import Option

from ..core.parameters import parse_number
from ..core.units import parse_voxel_size
from ..jobs.frames.seed_propagation import PROPAGATED_INPUT
from ..jobs.method import Method
from ..jobs.recipes.document import AUTOMATIC, RECIPE_FORMAT, RecipeDocument
from ..jobs.registry import load_method
from . import options
from .console import exit_on_input_error, run_batch


def build_method_command(name: str) -> Callable[..., None]:
    """Return a typer command with the common options, and one for each input and setting."""
    method = load_method(name)

    def run_method(
        files: options.ImagePaths,
        output: options.OutputDirectory,
        format: options.OutputFormat = None,
        overwrite: options.Overwrite = False,
        axes: Annotated[
            str | None, Option(help="The axis order, such as ZYX or CTYX. Channels come first.")
        ] = None,
        channel: Annotated[int | None, Option(help="The channel to use, counted from 1.")] = None,
        voxel_size: Annotated[
            str | None, Option(help="Override each file's voxel size, as in 2x0.5x0.5um.")
        ] = None,
        level: Annotated[int, Option(help="The pyramid level to use. 0 is the finest.")] = 0,
        intensity: Annotated[
            tuple[float, float] | None, Option(help="Process only pixels in this intensity range.")
        ] = None,
        frame: Annotated[int | None, Option(help="The frame to use, counted from 0.")] = None,
        plane: Annotated[
            tuple[int, int] | None,
            Option("--slice", help="Process only one slice, given as a spatial axis and an index."),
        ] = None,
        box: Annotated[
            str | None, Option(help="Process only this box of pixels, as in 0:20,64:128,0:50.")
        ] = None,
        margin: Annotated[
            float | None,
            Option(help="Process only the seeds' bounding box, padded by this fraction."),
        ] = None,
        **values: Any,
    ) -> None:
        with exit_on_input_error():
            sizes, unit = (None, None) if voxel_size is None else parse_voxel_size(voxel_size)
            table = {
                "format": RECIPE_FORMAT,
                "method": name,
                "axes": axes and axes.upper(),
                "folder": str(Path.cwd()),
                "level": level,
                "intensity": intensity,
                "carry": values.get("carry", False),
                "route": values.get("route") or AUTOMATIC,
                "image": {"channel": channel, "voxel_size": sizes, "unit": unit},
                "inputs": {
                    spec.name: {"pattern" if "{" in text else "file": text}
                    for spec in method.inputs
                    if (text := values[spec.name])
                },
                "settings": {
                    key: parse_number(values[key]) if len(parameter.types) > 1 else values[key]
                    for key, parameter in method.parameters.items()
                },
                "region": {
                    "frame": None if frame is None else [frame],
                    "plane": plane and {"axis": plane[0], "index": plane[1]},
                    "box": None if box is None else _parse_box(box),
                    "margin": margin,
                },
            }
            document = RecipeDocument.from_table(table)
        run_batch(document, files, output, format, overwrite, values.get("scheduler"))

    # typer reads the options from the signature, so `**values` is replaced by named parameters.
    *parameters, _ = inspect.signature(run_method).parameters.values()
    kind = inspect.Parameter.KEYWORD_ONLY
    for key, annotation, default in _iter_method_options(method):
        parameters.append(inspect.Parameter(key, kind, default=default, annotation=annotation))
    vars(run_method)["__signature__"] = inspect.Signature(parameters)
    run_method.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_method


def _iter_method_options(method: Method) -> Iterator[tuple[str, Any, Any]]:
    """Yield the name, annotation and default of each option that is specific to `method`."""
    default: Any
    for spec in method.inputs:
        pattern = f"'{{name}}-{spec.name}.tif'"
        help = f"{spec.help} A file, or a pattern such as {pattern}, relative to each image."
        default = inspect.Parameter.empty if spec.required else None
        yield spec.name, Annotated[str | None, Option(help=help)], default
    if any(spec.name == PROPAGATED_INPUT for spec in method.inputs):
        help = "Seed each frame with the regions of the previous frame."
        yield "carry", Annotated[bool, Option(help=help)], False
    if method.has_hierarchical_route:
        yield "route", options.RouteOverride, None
        yield "scheduler", options.SchedulerAddress, None
    for name, parameter in method.parameters.items():
        value_type: Any = str
        default, help = parameter.default, parameter.setting.help
        if parameter.choices:
            value_type = Literal[parameter.choices]
        elif len(parameter.types) == 1:
            (value_type,) = parameter.types
        else:  # a union is accepted as text, and converted by `parse_number`
            default = AUTOMATIC if default is None else str(default)
            help += f" Also accepts '{AUTOMATIC}'." if NoneType in parameter.types else ""
        yield name, Annotated[value_type, Option(help=help)], default


def _parse_box(text: str) -> list[list[int]]:
    if not re.fullmatch(r"\d+:\d+(,\d+:\d+)*", text):
        raise ValueError(f"--box must be written as in 0:20,64:128,0:50, not {text!r}.")
    return [list(map(int, bounds.split(":"))) for bounds in text.split(",")]
