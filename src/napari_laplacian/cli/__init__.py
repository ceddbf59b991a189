"""The command line: run a recipe, or one method with its options, on any number of files."""

# NumPy and the methods are imported inside the commands, so that `--help` starts quickly.

import atexit
import gc
import warnings
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ..jobs.registry import METHODS
from . import options

_TYPER_SETTINGS: dict[str, Any] = {"add_completion": False, "rich_markup_mode": None}
app = typer.Typer(help="Graph-based image segmentation.", no_args_is_help=True, **_TYPER_SETTINGS)


@app.callback()
def _skip_garbage_collection_at_exit() -> None:
    atexit.register(gc.freeze)  # collecting numba's objects takes a fifth of a small run


@app.command("run")
def run_recipe(
    recipe: Annotated[Path, typer.Argument(help="A TOML recipe, such as one saved by a widget.")],
    files: options.ImagePaths,
    output: options.OutputDirectory,
    format: options.OutputFormat = None,
    overwrite: options.Overwrite = False,
    route: options.RouteOverride = None,
    scheduler: options.SchedulerAddress = None,
) -> None:
    """Run a recipe on each image whose results are not up to date."""
    from ..jobs.recipes.document import read_document
    from .console import exit_on_input_error, run_batch

    with exit_on_input_error():
        document = read_document(recipe)
    document = document.model_copy(update={"route": route or document.route})
    run_batch(document, files, output, format, overwrite, scheduler)


@app.command()
def train_shape(
    directory: Annotated[
        Path,
        typer.Argument(help="A directory of a.tif and a_mask.tif, or images/ and masks/."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .npz model file to write.")],
    each: Annotated[
        Literal["layer", "slice", "object"],
        typer.Option(help="Use each whole mask, each slice or each object as one example."),
    ] = "layer",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the model file.")] = False,
) -> None:
    """Train a shape model for cl-shape on masks and their images."""
    from ..core.atomic_write import write_atomically
    from ..jobs.methods.shape_training import train_from_directory
    from .console import create_progress_bar, exit_on_input_error

    with (
        exit_on_input_error(),
        write_atomically(output, overwrite) as staged_path,
        create_progress_bar() as bar,
        warnings.catch_warnings(),
    ):
        task = bar.add_task("Reading", total=1)
        warnings.showwarning = lambda message, *_: bar.console.print(str(message))
        model, count = train_from_directory(
            directory, each, lambda stage, done: bar.update(task, description=stage, completed=done)
        )
        model.save(staged_path)
    typer.echo(f"Saved {output}, from {count} example{'s' * (count > 1)}.")


def _register_method_command(name: str, summary: str) -> None:
    """List the command now, and import its method to build its options only when it is invoked."""
    settings = {"ignore_unknown_options": True, "allow_extra_args": True}

    @app.command(name, help=summary, context_settings=settings, add_help_option=False)
    def forward_arguments(context: typer.Context) -> None:
        from .method_commands import build_method_command

        method_app = typer.Typer(**_TYPER_SETTINGS)
        method_app.command(help=summary)(build_method_command(name))
        method_app(context.args, prog_name=context.command_path)


for _name, _entry in METHODS.items():
    _register_method_command(_name, _entry.summary)
