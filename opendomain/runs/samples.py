"""Where each of a run's samples lies, and what it was called."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from opendomain.files import write_text
from opendomain.messages import InputError
from opendomain.report.outcome import RECORDS, Outcome

_FILE = RECORDS / "samples.json"


def save_samples(folder: Path, files: Sequence[Path] | None, labels: list[int]) -> None:
    if files is not None:
        here = str(Path.cwd())
        whole = [os.path.join(here, file) for file in files[: len(labels)]]  # noqa: PTH118 (ten times as fast)
        write_text(folder / _FILE, json.dumps({"files": whole, "labels": labels}))


def read_samples(folder: Path, outcome: Outcome, target: str | Path | None) -> list[tuple[Path, str]]:
    """Each one's file and prediction."""
    if not (folder / _FILE).exists():
        raise InputError("This run's target was a feature file, so there are no pictures to sort or list.")
    saved = json.loads((folder / _FILE).read_bytes())
    samples = zip(saved["files"], saved["labels"], strict=True)
    return [(Path(relocated(file, outcome, target)), outcome.classes[label].name) for file, label in samples]


def relocated(file: str, outcome: Outcome, target: str | Path | None) -> str:
    """The file's place, now that the target's folder or list has moved to `target`."""
    if target is None:
        return file
    old, new = Path(outcome.target), Path(target).expanduser().absolute()
    if new.is_file():
        old, new = old.parent, new.parent
    return str(new / os.path.relpath(file, old))
