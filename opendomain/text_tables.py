"""Text files as rows of cells, whichever way a person or a spreadsheet separated them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TextIO

from opendomain.messages import InputError
from opendomain.names import class_key, distinct_classes

LABEL_HEADINGS = ("label", "labels", "class", "classname", "category", "species", "target", "y")

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|[+-]?(nan|inf)", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        """Empty past the row's end."""
        return self.cells[column] if column < len(self.cells) else ""


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig") as stream:
            yield stream
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet: CSV UTF-8).") from error
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}.") from error


def read_text(path: Path, most: int = -1) -> str:
    """The file's text, or its first `most` characters."""
    with open_text(path) as stream:
        text = stream.read(most)
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text: it holds NUL bytes. Save it as UTF-8.")
    return text


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def content_lines(text: str) -> list[tuple[int, str]]:
    """Numbered lines, without the blank ones and the comments (`# ...`)."""
    lines = ((number, line.strip()) for number, line in enumerate(text.split("\n"), 1))
    return [(number, line) for number, line in lines if line and not line.startswith("# ")]


def find_delimiter(text: str) -> str | None:
    """The first of tab, semicolon, bar and comma that most lines have, or None where spaces separate the cells."""
    lines = [line for _, line in content_lines(text)[:200]]
    return next((mark for mark in "\t;|," if 2 * sum(mark in line for line in lines) > len(lines)), None)


def split_rows(path: Path, text: str, delimiter: str | None) -> list[Row]:
    """The rows that hold something, with trimmed cells and without the columns that are empty throughout."""
    if delimiter is None:
        return [Row(number, line.split()) for number, line in content_lines(text)]
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Is a quote left open?") from error
    rows = [row for row in rows if any(row.cells) and not row.cells[0].startswith("# ")]
    used = {column for row in rows for column, cell in enumerate(row.cells) if cell}
    return [Row(row.line, [cell for column, cell in enumerate(row.cells) if column in used]) for row in rows]


def headed(cells: list[str], headings: Collection[str]) -> list[int]:
    """The columns that have one of these headings, with or without a number after it."""
    return [column for column, cell in enumerate(cells) if class_key(cell).rstrip("0123456789") in headings]


def listed_names(cells: Iterable[str]) -> list[str]:
    """The names in cells that may each hold several."""
    return [name.strip() for cell in cells for name in re.split(r"[,;|]", cell) if name.strip()]


def read_names(path: Path, repeats: bool = False) -> list[str]:
    """Class names, one a line. The numbers of a numbered list, such as AwA2's `classes.txt`, are dropped.

    With `repeats`, a name that is given again is passed over.
    """
    lines = content_lines(read_text(path))
    if all(re.fullmatch(r"\d+\t.+", line) for _, line in lines):
        lines = [(number, line.partition("\t")[2]) for number, line in lines]
    names = [line.strip(" \t,;").removeprefix('"').removesuffix('"').strip() for _, line in lines]
    names = [name for name in names if name]
    if not names:
        raise InputError(f"{path} holds no class name. Expected one name a line.")
    if repeats:
        return list(distinct_classes(names))
    refuse_repeats(path, names)
    return names


def refuse_repeats(path: Path, names: list[str]) -> None:
    counts = Counter(map(class_key, names))
    if repeated := [name for name in names if counts[class_key(name)] > 1]:
        raise InputError(f"{path} names the class {repeated[0]} more than once.")
