"""Folders of pictures and videos."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from opendomain.datamodules.domain import Domain
from opendomain.features.pictures import is_picture
from opendomain.features.videos import is_video
from opendomain.messages import InputError, listing, note
from opendomain.names import class_key

_CLUTTER = {"__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini"}


def is_sample(name: str) -> bool:
    return is_picture(name) or is_video(name)


def read_tree(
    root: Path, classes: Collection[str] | None = None, frame_folders: bool = False, besides: Collection[str] = ()
) -> Domain:
    """Every picture and video below `root`, labelled by its top-level folder.

    Args:
        root: The folder.
        classes: Only these folders are entered.
        frame_folders: Each folder below `root` that holds pictures is one video.
        besides: Other files that are expected there.
    """
    entries = _entries(root)
    if classes is not None:
        keys = set(map(class_key, classes))
        entries = [entry for entry in entries if entry.is_dir() and class_key(entry.name) in keys]
    found = list(_walk(entries, "", (root.resolve(),)))
    names = [name for name in found if is_sample(name)]
    if others := [name for name in found if not is_sample(name) and name not in besides]:
        note(f"{root}: left out {len(others)} file(s) without a picture's or video's extension: {listing(others, 3)}")
    if frame_folders:
        names = list(dict.fromkeys(name.rpartition("/")[0] or name if is_picture(name) else name for name in names))
    labels = [name.partition("/")[0] if "/" in name else None for name in names]
    filled = {name.partition("/")[0] for name in names}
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
