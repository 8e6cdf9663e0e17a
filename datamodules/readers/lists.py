"""List files: a picture's path on each line, with or without its label."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from opendomain.csv_files import name_in
from opendomain.datamodules.domain import Domain
from opendomain.datamodules.readers.trees import is_sample
from opendomain.messages import InputError, note
from opendomain.names import class_key
from opendomain.text_tables import (
    LABEL_HEADINGS,
    Row,
    content_lines,
    find_delimiter,
    read_text,
    split_rows,
)

_PROBES = 50


class _Entry(NamedTuple):
    line: int
    path: str
    label: str | None


def read_list(path: Path) -> Domain:
    """Read `path label` lines or a CSV file. Relative paths start at the list's folder."""
    text = read_text(path)
    delimiter = find_delimiter(text)
    rows = split_rows(path, text, delimiter) if delimiter else []
    if not any(is_sample(cell) for row in rows for cell in row.cells):
        rows = [Row(number, _split_at_picture(line)) for number, line in content_lines(text)]
    entries: dict[str, _Entry] = {}
    for entry in _entries(path, rows):
        first = entries.setdefault(entry.path, entry)
        if class_key(first.label or "") != class_key(entry.label or ""):
            raise InputError(
                f"{path}: lines {first.line} and {entry.line} give {entry.path} different labels. "
                "For a target with several labels a sample, give them as `label_table`."
            )
    names = list(entries)
    locate = _locator(path, names)
    labels = _named_by_folders(path, names, [entry.label for entry in entries.values()])
    return Domain(path, names, labels, files=[locate(name) for name in names])


def _split_at_picture(line: str) -> list[str]:
    """Both a path and a label may hold spaces, so the line is cut after the last word that ends like a picture."""
    for gap in reversed(list(re.finditer(r"\s+|$", line))):
        if is_sample(head := line[: gap.start()].strip("\"'")):
            return [head, line[gap.end() :].strip('"')]
    return [line]


def _entries(path: Path, rows: list[Row]) -> Iterator[_Entry]:
    start = next((i for i, row in enumerate(rows) if any(map(is_sample, row.cells))), None)
    if start is None:
        raise InputError(f"{path} names no picture. Expected lines such as `cow/001.jpg cow`, or the same as CSV.")
    header = rows[start - 1].cells if start else []
    path_column = next(i for i, cell in enumerate(rows[start].cells) if is_sample(cell))
    others = [i for i in range(max(len(row.cells) for row in rows[start:])) if i != path_column]
    named = [i for i in others if i < len(header) and class_key(header[i]) in LABEL_HEADINGS]
    if len(named or others) > 1:
        raise InputError(f"{path} has several columns that could hold the class. Head one of them, alone, `label`.")
    for line, cells in rows[start:]:
        if cells == header:
            continue
        if path_column >= len(cells) or not is_sample(cells[path_column]):
            raise InputError(f"{path}, line {line}: expected a picture's path, found `{' '.join(cells)[:80]}`.")
        label = next((cells[i] for i in named or others if i < len(cells)), "")
        yield _Entry(line, cells[path_column].replace("\\", "/"), name_in(label) or None)


def _locator(path: Path, names: list[str]) -> Callable[[str], Path]:
    """One rule for the whole list, so that a missing picture is never swapped for another of the same name."""
    probes = names[:: -(-len(names) // _PROBES)]
    folder = path.absolute().parent
    # Another machine's absolute paths lose as few leading folders as it takes to find them here.
    depth = max((len(PurePosixPath(name).parts) for name in probes if _is_absolute(name)), default=1)
    rules = [(base, dropped) for dropped in range(depth) for base in (folder, folder.parent, Path.cwd())]

    def follow(rule: tuple[Path, int], name: str) -> Path:
        base, dropped = rule
        return base.joinpath(*PurePosixPath(name).parts[dropped if _is_absolute(name) else 0 :])

    for rule in rules:
        if 2 * sum(follow(rule, name).is_file() for name in probes) >= len(probes):
            return lambda name, rule=rule: follow(rule, name)  # type: ignore[misc]
    missing = next(name for name in probes if not follow(rules[0], name).is_file())
    raise InputError(
        f"{path}: most of its pictures were not found, such as {missing}. Looked from {folder}, "
        "from the folder above it and from the working folder."
    )


def _is_absolute(name: str) -> bool:
    return re.match(r"/|[A-Za-z]:/", name) is not None


def _named_by_folders(path: Path, names: list[str], labels: list[str | None]) -> list[str | None]:
    """Lists number their classes in orders of their own. Where each number has its own folder, that is its name."""
    if not all(label is None or label.isdecimal() for label in labels):
        return labels
    pairs = {(label, PurePosixPath(name).parent.name) for name, label in zip(names, labels, strict=True) if label}
    folder_of: dict[str | None, str] = dict(pairs)
    one_to_one = len(pairs) == len(folder_of) == len(set(folder_of.values()) - {""})
    if len(pairs) < 2 or not one_to_one:
        return labels
    note(f"{path}: each label number has a folder of its own, so the folders name the classes.")
    return [folder_of.get(label) for label in labels]
