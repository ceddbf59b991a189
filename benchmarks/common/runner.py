"""The command line and the table output of a benchmark script."""

import argparse
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table


def run_benchmarks(description, *functions):
    """Call the functions that the command line selects, or all, with the data directory.

    The function `benchmark_speed` is selected as the part `speed`.
    """
    parts = {function.__name__.removeprefix("benchmark_"): function for function in functions}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data_directory", type=Path, help="Its layout is in docs/benchmarks.md.")
    parser.add_argument("parts", nargs="*", choices=parts, help="By default, all parts run.")
    arguments = parser.parse_args()
    if not arguments.data_directory.is_dir():
        parser.error(f"data_directory {arguments.data_directory} is not a directory")
    for name in arguments.parts or parts:
        parts[name](arguments.data_directory)


def print_table(title, header, rows):
    """Print a Markdown table, with floats rounded to three significant digits."""
    table = Table(*header, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row))
    Console(width=160, markup=False, highlight=False).print(title, table)


def format_shape(shape):
    return " × ".join(map(str, shape))
