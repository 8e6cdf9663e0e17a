"""Tables of a target's labels, in which a sample may have one, several or none."""

import unicodedata
from collections import Counter
from collections.abc import Container
from dataclasses import replace
from pathlib import Path, PurePosixPath

from opendomain.datamodules.domain import Domain
from opendomain.messages import InputError, listing, note
from opendomain.text_tables import (
    LABEL_HEADINGS,
    Row,
    find_delimiter,
    headed,
    is_number,
    listed_names,
    read_text,
    split_rows,
)

_NAME_HEADINGS = ("path", "file", "filename", "name", "id", "video", "videoid", "clip", "image", "sample")
_LABEL_HEADINGS = (*LABEL_HEADINGS, "classes", "event", "events")
_WORDS = {"true": 1, "yes": 1, "x": 1, "false": 0, "no": 0, "": 0}


def with_label_table(domain: Domain, path: Path) -> Domain:
    """Rows name a sample by its path, with or without the extension or the folders. One without a row has no label."""
    rows_of: dict[str, list[int]] = {}
    paths = [PurePosixPath(_plain(name)) for name in domain.names]
    for row, full in enumerate(paths):
        short = full.with_suffix("") if domain.files else full
        for spelling in {str(short), full.name, short.name}:
            rows_of.setdefault(spelling, []).append(row)
    rows_of |= {str(full): [row] for row, full in enumerate(paths)}
    sets: list[tuple[str, ...] | None] = [None] * len(domain)
    strangers = []
    for name, labels in _read(path, rows_of):
        if not (found := rows_of.get(_known(name, rows_of) or "")):
            strangers.append(name)
        elif len(found) > 1:
            raise InputError(f"{path}: {name} could be any of {len(found)} samples. Give its path.")
        else:
            sets[found[0]] = (*(sets[found[0]] or ()), *labels)
    if strangers:
        note(f"{path}: {len(strangers)} row(s) name no sample of {domain.origin}: {listing(strangers, 3)}")
    if bare := [name for name, labels in zip(domain.names, sets, strict=True) if labels is None]:
        note(f"{path} has no row for {len(bare)} sample(s), which the metrics leave out: {listing(bare, 3)}")
    return replace(domain.with_label_sets(sets), empty_classes=())


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name).replace("\\", "/")


def _known(name: str, spellings: Container[str]) -> str | None:
    """The longest ending of a path that names a sample."""
    parts = _plain(name).split("/")
    return next((ending for start in range(len(parts)) if (ending := "/".join(parts[start:])) in spellings), None)


def _read(path: Path, spellings: dict[str, list[int]]) -> list[tuple[str, list[str]]]:
    text = read_text(path)
    rows = split_rows(path, text, find_delimiter(text))
    hits = Counter(column for row in rows for column, cell in enumerate(row.cells) if _known(cell, spellings))
    if not hits:
        raise InputError(f"{path} names none of the target's samples. Expected lines such as `{min(spellings)},show`.")
    own = min(hits, key=lambda column: (-hits[column], column))
    first = next(number for number, row in enumerate(rows) if _known(row.cell(own), spellings))
    header = next((row.cells for row in rows[:first] if headed(row.cells, _NAME_HEADINGS) and len(row.cells) > 1), [])
    own = max(headed(header, _NAME_HEADINGS), key=hits.__getitem__, default=own)
    samples = [row for row in rows if _known(row.cell(own), spellings)]
    others = [column for column in range(max(len(row.cells) for row in rows)) if column != own]
    marked = [i for i in others if 2 * sum(_mark(row.cell(i)) is not None for row in samples) > len(samples)]
    marked = [i for i in marked if i < len(header) or any(row.cell(i) for row in samples)]
    header = header or (rows[first - 1].cells if first and marked == others else [])
    body = rows[next((number + 1 for number, row in enumerate(rows) if row.cells == header), 0) :]
    body = [row for row in body if row.cells != header]

    if named := headed(header, _LABEL_HEADINGS):
        others = [column for column in others if column in named or column >= len(header)]
    elif header and marked:
        events = {column: header[column] for column in marked if column < len(header)}
        return [(row.cell(own), _marked(path, row, events) if _known(row.cell(own), spellings) else []) for row in body]
    elif len(marked) > 1:
        raise InputError(f"{path} has columns of 0 and 1. Add a header that names the event of each.")
    elif len(header) > 2:
        raise InputError(f"{path} has several columns that could hold the labels. Head one of them `label`.")
    return [(row.cell(own), listed_names(row.cell(column) for column in others)) for row in body]


def _marked(path: Path, row: Row, events: dict[int, str]) -> list[str]:
    for column, event in events.items():
        if _mark(row.cell(column)) is None:
            raise InputError(f"{path}, line {row.line}: expected 0 or 1 for {event}, found `{row.cell(column)}`.")
    return [event for column, event in events.items() if _mark(row.cell(column))]


def _mark(cell: str) -> bool | None:
    """None for a cell that says neither yes nor no."""
    value = float(cell.replace(",", ".")) if is_number(cell) else _WORDS.get(cell.lower())
    return value == 1 if value in (-1, 0, 1) else None
