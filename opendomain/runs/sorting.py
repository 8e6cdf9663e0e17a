"""A run's predictions, with the user's edits, as class folders or a list file to train on next."""

import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from opendomain.csv_files import name_cell, write_table
from opendomain.messages import InputError, progress_bar
from opendomain.report.outcome import Outcome
from opendomain.runs.groups import GROUPS, read_edits
from opendomain.runs.samples import read_samples

_NO_FOLDER_NAME = re.compile(r"^\.|[/\\\0]")


def export_list(run: str | Path, file: str | Path, target: str | Path | None = None) -> Counter[str]:
    """Write a CSV file of absolute paths and labels. Gives each class's size."""
    samples, file = _kept_samples(run, target)[1], Path(file).expanduser()
    if file.exists():
        raise InputError(f"{file} already exists. Choose another name, or remove it first.")
    write_table(file, ["path", "label"], ((path, name_cell(name)) for path, name in samples))
    return Counter(name for _, name in samples)


def export_folders(
    run: str | Path, folder: str | Path, link: bool = False, target: str | Path | None = None
) -> Counter[str]:
    """Copy each sample into its class's folder, or `link` to it. Gives each class's size.

    The folder appears only once it is whole.
    """
    (origin, samples), folder = _kept_samples(run, target), Path(folder).expanduser()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists and is not empty. Choose another folder.")
    if folder.resolve().is_relative_to(origin.resolve()):
        raise InputError(f"{folder} lies inside the target, where the copies would count as samples. Choose another.")
    sizes = Counter(name for _, name in samples)
    if unfit := [name for name in sizes if _NO_FOLDER_NAME.search(name)]:
        raise InputError(f"`{unfit[0]}` can't name a folder. In {GROUPS}, give it a name without / or a leading dot.")
    (parent := folder.absolute().parent).mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix=".partial-", dir=parent) as scratch,
        progress_bar() as bar,
    ):
        whole = Path(scratch, "classes")
        for name in sizes:
            (whole / name).mkdir(parents=True, exist_ok=True)
        for file, place in bar.track(_places(samples), len(samples), description="Linking" if link else "Copying"):
            if link:
                (whole / place).symlink_to(file)
            else:
                (shutil.copytree if file.is_dir() else shutil.copy2)(file, whole / place)
        whole.replace(folder.resolve())
    return sizes


def _kept_samples(run: str | Path, target: str | Path | None) -> tuple[Path, list[tuple[Path, str]]]:
    """The target's place, and each sample that isn't dropped with its class's name."""
    folder = Path(run).expanduser()
    outcome = Outcome.load(folder)
    edits = read_edits(folder, [one.name for one in outcome.classes])
    named = ((file, edits.get(name, name)) for file, name in read_samples(folder, outcome, target))
    if not (samples := [(file, name) for file, name in named if name is not None]):
        raise InputError(f"{folder / GROUPS} drops every sample.")
    if missing := [file for file, _ in samples if not file.exists()]:
        raise InputError(
            f"{len(missing):,} of the run's samples are gone, such as {missing[0]}. "
            "If they have moved, give the target's new place as --target."
        )
    return Path(target or outcome.target).expanduser(), samples


def _places(samples: list[tuple[Path, str]]) -> Iterator[tuple[Path, Path]]:
    """Files of one class that share a name get their folder's name in front, and if need be a number."""
    copies = Counter((name, file.name.casefold()) for file, name in samples)
    taken = {key for key, count in copies.items() if count == 1}
    tries: Counter[tuple[str, str]] = Counter()
    for file, name in samples:
        own = file.name
        if copies[name, own.casefold()] > 1:
            own = stem = f"{file.parent.name.lstrip('.')[:60]}_{file.stem[:120]}"
            while (name, (own + file.suffix).casefold()) in taken:
                tries[name, stem] += 1
                own = f"{stem}_{tries[name, stem] + 1}"
            own += file.suffix
            taken.add((name, own.casefold()))
        yield file, Path(name, own)
