"""Paths as users give them, and writing files that other runs may be reading or writing too."""

import io
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from opendomain.messages import InputError, note

#: The names of files that are still being written, or never were finished.
PARTIAL = ".*.partial"

_PATIENCE = 3.0  # seconds for the last holder of a folder to let go


def optional_path(given: str | Path | None) -> Path | None:
    """An option's value as a path, with `~` expanded."""
    return None if given is None else Path(given).expanduser()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place once the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(PARTIAL.replace("*", uuid.uuid4().hex))
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="replace")


def save_whole(state: object, path: Path) -> None:
    """`torch.save`, which on its own would hide a full disk behind an error about zip files."""
    import torch

    torch.save(state, content := io.BytesIO())
    with replacing(path) as scratch:
        scratch.write_bytes(content.getbuffer())


@contextmanager
def in_turn(path: Path, work: str) -> Iterator[None]:
    """Hold a lock file, and say so if that means waiting for another run's `work`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        note(f"Another run is {work}; waiting for it.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def locked(folder: Path, file: Path) -> Iterator[None]:
    try:
        lock = FileLock(folder / file).acquire(timeout=_PATIENCE)
    except Timeout:
        raise InputError(f"Another process is working in {folder}. Wait for it, or choose another --out.") from None
    with lock:
        yield
