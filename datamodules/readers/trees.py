"""Folders of pictures."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from opendomain.datamodules.domain import Domain
from opendomain.labels import class_key
from opendomain.messages import InputError, listing, note

# HEIC can't be decoded, but is listed so that such a picture is reported as skipped and not passed over.
_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".gif", ".bmp", ".webp", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".avif", ".heic", ".heif"),
)
_CLUTTER = {"__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini"}


def is_picture(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def read_tree(root: Path, classes: Collection[str] | None = None) -> Domain:
    """Every picture below `root`, labelled by its top-level folder. With `classes`, only those folders are entered."""
    entries = _entries(root)
    if classes is not None:
        keys = set(map(class_key, classes))
        entries = [entry for entry in entries if entry.is_dir() and class_key(entry.name) in keys]
    found = list(_walk(entries, "", (root.resolve(),)))
    names = [name for name in found if is_picture(name)]
    if others := [name for name in found if not is_picture(name)]:
        note(f"{root}: left out {len(others)} file(s) without a picture's extension: {listing(others, 3)}")
    labels = [name.partition("/")[0] if "/" in name else None for name in names]
    filled = set(labels)
    empty = [entry.name for entry in entries if entry.is_dir() and entry.name not in filled]
    return Domain(root, names, labels, files=[root / name for name in names], empty_classes=empty)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            kept = [entry for entry in entries if not entry.name.startswith(".") and entry.name.lower() not in _CLUTTER]
    except OSError as error:
        raise InputError(f"{folder} can't be read: {error.strerror}.") from error
    return sorted(kept, key=lambda entry: entry.name)


def _walk(entries: list[os.DirEntry[str]], prefix: str, above: tuple[Path, ...]) -> Iterator[str]:
    for entry in entries:
        if not entry.is_dir():
            yield prefix + entry.name
        elif (folder := Path(entry.path).resolve()) not in above:  # a link back up the tree would never end
            yield from _walk(_entries(Path(entry.path)), f"{prefix}{entry.name}/", (*above, folder))
