"""Run work in the terminal, with a progress bar, each image's outcome and input errors."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import typer
from rich import progress
from rich.console import Console
from rich.text import Text

from ..jit.compile_status import get_displayed_stage
from ..jobs.recipes.batch import Batch
from ..jobs.recipes.document import RecipeDocument


def create_progress_bar() -> progress.Progress:
    """Create a bar with markup disabled, because it prints file names."""
    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    columns = progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn()
    return progress.Progress(*columns, _StageColumn(), console=console)


class _StageColumn(progress.ProgressColumn):
    def render(self, task: progress.Task) -> Text:
        return Text(get_displayed_stage(task.description))


@contextmanager
def exit_on_input_error() -> Iterator[None]:
    """Print an input error without a traceback, and exit with status 2."""
    try:
        yield
    except (ValueError, TypeError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(2) from error


def run_batch(
    document: RecipeDocument,
    files: list[Path],
    output_directory: Path,
    output_format: str | None,
    overwrite: bool,
    scheduler_address: str | None,
) -> None:
    """Process every image, and exit with status 1 if any failed or there were none."""
    with exit_on_input_error():
        extension = output_format and f".{output_format}"
        batch = Batch(document, files, output_directory, extension, overwrite)
        client = nullcontext() if scheduler_address is None else _connect_client(scheduler_address)
    states = Counter[str]()
    with client, create_progress_bar() as bar:
        task = bar.add_task("", total=len(batch.images))

        def update_bar(index: int, stage: str, fraction: float) -> None:
            name = batch.images[index].name
            bar.update(task, description=f"{name}: {stage}", completed=index + fraction)

        for index, image in enumerate(batch.images):
            update_bar(index, "Reading", 0)
            outcome = batch.process(image, partial(update_bar, index))
            states[outcome.state] += 1
            bar.console.print(" ".join([f"{outcome.state}: {image.name}.", *outcome.notes]))
        bar.update(task, description="Finished", completed=len(batch.images))
    counts = [f"{states[state]} {state}" for state in ("done", "skipped", "failed")]
    if batch.excluded_count:
        counts.append(f"{batch.excluded_count} excluded as seeds, masks or results")
    typer.echo(f"{', '.join(counts)}.")
    raise typer.Exit(1 if states["failed"] or not batch.images else 0)


def _connect_client(address: str) -> Any:
    """Connect to a dask cluster. It is dask's default scheduler while the client is open."""
    try:
        from distributed import Client
    except ImportError as error:
        raise ValueError(
            "--scheduler needs dask.distributed: pip install 'napari-laplacian[distributed]'."
        ) from error
    return Client(address)  # type: ignore[no-untyped-call]
