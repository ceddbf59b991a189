"""Read points from a CSV file, as saved by napari or saved again by a spreadsheet."""

import math
import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from ...core.array_types import Float64Array
from ...files.csv_table import read_csv
from ..frames.inputs import guess_value_column
from .document import InputEntry, check_keys

# This also matches malformed numbers: one typo must not turn a column of ids into names.
_NUMBER_LIKE = re.compile(r"[-+−]?(nan|inf|[\d.,\s]+(e[-+]?\d+)?)?", re.IGNORECASE)


def read_points(path: Path, entry: InputEntry) -> tuple[Float64Array, np.ndarray | None]:
    """Return the coordinates as (n, ndim), and the values if there is a value column."""
    columns = read_csv(path)
    for name in [name for name in columns if name.lower() == "index"]:
        _parse_numbers(columns.pop(name), name, path)  # rejects a row of totals
    axes = {name.lower(): columns.pop(name) for name in list(columns) if "axis-" in name.lower()}
    axis_names = [f"axis-{axis}" for axis in range(len(axes))]
    if not axes or set(axes) != set(axis_names):
        raise ValueError(
            f"{path.name} needs the header row axis-0, axis-1, …, as napari saves points."
        )
    coordinates = np.transpose([_parse_numbers(axes[name], name, path) for name in axis_names])
    if not (column := guess_value_column(columns) if entry.column is None else entry.column):
        return coordinates, None
    check_keys([column], columns, f"{path.name}: column ")
    cells = columns[column]
    if entry.named or not all(map(_NUMBER_LIKE.fullmatch, cells)):
        return coordinates, np.array(cells, object)
    return coordinates, np.array(_parse_numbers(cells, column, path, finite=False))


def _parse_numbers(cells: list[str], column: str, path: Path, finite: bool = True) -> list[float]:
    def parse_cell(point_number: int, cell: str) -> float:
        with suppress(ValueError):
            if math.isfinite(number := float(cell)) or not finite:
                return number
        raise ValueError(
            f"{path.name} has {cell!r} in column {column} for point {point_number}. "
            "Write a number there, as in 12.5."
        )

    return [parse_cell(point_number, cell) for point_number, cell in enumerate(cells, start=1)]
