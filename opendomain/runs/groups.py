"""`groups.csv`, in which the user renames, merges and drops a run's classes and groups."""

from collections.abc import Mapping
from pathlib import Path

from opendomain.csv_files import name_cell, name_in, write_table
from opendomain.messages import InputError, suggestion
from opendomain.names import class_key
from opendomain.report.outcome import Outcome
from opendomain.text_tables import find_delimiter, read_text, split_rows

GROUPS = "groups.csv"

#: For each prediction that the user has changed: its new name, or None if it is dropped.
Edits = Mapping[str, str | None]

_DROP = "drop"


def write_groups(folder: Path, outcome: Outcome, edits: Edits) -> None:
    """The novel groups, then the seen classes. A table that is there already is the user's, and is left alone."""
    if not (folder / GROUPS).exists():
        rows = (
            [
                name_cell(one.name),
                name_cell(edits.get(one.name, "") or _DROP * (one.name in edits)),
                one.size,
                name_cell(", ".join(one.suggestions)),
                name_cell(", ".join(one.attributes)),
            ]
            for one in sorted(outcome.classes, key=lambda one: not one.novel)
        )
        write_table(folder / GROUPS, ["group", "name", "samples", "suggestions", "attributes"], rows)


def read_edits(folder: Path, predictions: list[str]) -> Edits:
    """Names that are one class get one spelling: that of the run's own class, or else the first."""
    if not (file := folder / GROUPS).exists():
        return {}
    text = read_text(file)
    # Only the header can tell the delimiter, as the suggestions hold commas.
    header_line = next((line for line in text.casefold().splitlines() if "group" in line and "name" in line), "")
    rows = split_rows(file, text, find_delimiter(header_line) or ",")
    keys = [list(map(class_key, row.cells)) for row in rows]
    if (start := next((i for i, cells in enumerate(keys) if {"group", "name"} <= set(cells)), None)) is None:
        raise InputError(f"{file} needs its columns `group` and `name`.")
    group_column, name_column = keys[start].index("group"), keys[start].index("name")
    own = {class_key(name): name for name in predictions}
    spellings = dict(own)
    edits: dict[str, str | None] = {}
    lines: dict[str, int] = {}
    for row in rows[start + 1 :]:
        group, name = name_in(row.cell(group_column)), name_in(row.cell(name_column))
        if not group and not name:
            continue
        if (key := class_key(group)) not in own:
            hint = suggestion(group, predictions) or " Write the new name in the column `name`."
            raise InputError(f"{file}, line {row.line}: this run has no group `{group}`.{hint}")
        if not name:
            continue
        if key in lines:
            raise InputError(f"{file}: lines {lines[key]} and {row.line} both name {group}.")
        lines[key] = row.line
        renamed = name if class_key(name) == key else spellings.setdefault(class_key(name), name)
        edits[own[key]] = None if class_key(name) == _DROP else renamed
    # Merging into a group that is itself renamed or dropped follows it there.
    return {group: edits.get(name, name) if name and _is_group(name) else name for group, name in edits.items()}


def _is_group(name: str) -> bool:
    return name.startswith("novel-") and name[6:].isdecimal()
