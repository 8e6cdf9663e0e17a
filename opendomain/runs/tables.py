"""CSV files in which the user's text stays text when a spreadsheet opens them."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

from opendomain.files import replacing
from opendomain.labels import FORMULA_STARTS, name_cell


def path_cell(path: str) -> str:
    """Still a path to the same file."""
    return f"./{path}" if path.startswith(FORMULA_STARTS) else path


def write_table(file: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with (
        replacing(file) as scratch,
        scratch.open("w", newline="", encoding="utf-8", errors="surrogateescape") as stream,
    ):
        writer = csv.writer(stream)
        writer.writerow(map(name_cell, header))
        writer.writerows(rows)
