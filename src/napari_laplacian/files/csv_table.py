"""CSV tables that survive a round trip through a spreadsheet."""

import csv
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ..core.atomic_write import write_atomically

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def write_csv(
    path: str | Path, columns: Mapping[str, Iterable[Any]], *, overwrite: bool = False
) -> None:
    """Save columns of numbers or text. Text that would run as a formula is prefixed with '."""
    with (
        write_atomically(Path(path), overwrite) as staged_path,
        staged_path.open("w", newline="", encoding="utf-8-sig") as file,  # Excel needs the BOM
    ):
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(map(_encode_cell, row) for row in zip(*columns.values(), strict=True))


def read_csv(path: Path) -> dict[str, list[str]]:
    """Read the named columns as text. The delimiter may be a comma, a semicolon or a tab."""
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            first_line = next(filter(str.strip, file), "")
            file.seek(0)
            reader = csv.reader(file, delimiter=max(",;\t", key=first_line.count), strict=True)
            lines = [(reader.line_num, [" ".join(cell.split()) for cell in row]) for row in reader]
    except (UnicodeError, csv.Error) as error:
        raise ValueError(f"{path.name} is not a table: {error}. Save it as CSV UTF-8.") from error
    rows = {line_number: row for line_number, row in lines if any(row)}
    if not rows:
        raise ValueError(f"{path.name} is empty. Save the table again.")
    header = rows.pop(min(rows))
    for line_number, row in rows.items():
        if len(row) != len(header):
            raise ValueError(
                f"{path.name} has {len(row)} values on line {line_number}, but {len(header)} "
                "column names. Put the header row first, and give every row a value per column."
            )
    if duplicates := [name for name, count in Counter(header).items() if name and count > 1]:
        raise ValueError(f"{path.name} has two columns named {duplicates[0]}. Rename one.")
    return {
        name: [_decode_cell(row[index]) for row in rows.values()]
        for index, name in enumerate(header)
        if name
    }


def _encode_cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if value.startswith(_FORMULA_PREFIXES) else value
    return f"{value:.15g}" if isinstance(value, float) else value


def _decode_cell(cell: str) -> str:
    return cell.removeprefix("'") if cell[1:].startswith(_FORMULA_PREFIXES) else cell
