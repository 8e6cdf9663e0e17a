"""Features on disk, found by the content of what was encoded.

An encoder's folder holds shards that are written whole and never changed, so readers need no lock, and an
interrupted run loses only its unwritten rows.
"""

import time
import uuid
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import platformdirs
from filelock import FileLock, Timeout

from opendomain.features.digests import digest_of
from opendomain.files import replacing
from opendomain.messages import note

Rows = dict[str, np.ndarray]
Encode = Callable[[list[str]], Generator[Rows, None, None]]

_SECONDS_BETWEEN_SHARDS = 10.0


def default_cache_dir() -> Path:
    return platformdirs.user_cache_path("opendomain")


class FeatureCache:
    """The cached outputs of one encoder. `identity` is a plain value that holds all that those depend on."""

    def __init__(self, cache_dir: Path, identity: object) -> None:
        self.folder = cache_dir / "features" / digest_of(identity)[:32]

    def fetch(self, keys: Iterable[str], encode: Encode) -> Rows:
        """A row for each key. `encode` gets the keys that aren't cached, and may leave out those that it can't do."""
        wanted = set(keys)
        rows = self._read(wanted)
        if len(rows) == len(wanted):
            return rows
        # Runs on the same data take turns, so the second finds the work done. Runs on other data don't wait.
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder / f"{digest_of(sorted(wanted))[:32]}.lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            note("Another run is extracting the same features; waiting for it.")
            lock.acquire()
        try:
            rows |= self._read(wanted - rows.keys())
            if missing := sorted(wanted - rows.keys()):
                rows |= self._fill(encode(missing))
        finally:
            lock.release()
        return rows

    def _read(self, wanted: set[str]) -> Rows:
        rows: Rows = {}
        for shard in sorted(self.folder.glob("*.npz")):
            try:
                with shard.open("rb") as stream, np.load(stream) as arrays:
                    found = {key: i for i, key in enumerate(arrays["keys"].tolist()) if key in wanted}
                    if found:
                        rows |= zip(found, arrays["features"][list(found.values())], strict=True)
            except (BadZipFile, EOFError, ValueError, FileNotFoundError):
                shard.unlink(missing_ok=True)  # damaged on disk: its rows are extracted again
        return rows

    def _fill(self, batches: Generator[Rows, None, None]) -> Rows:
        rows: Rows = {}
        unwritten: Rows = {}
        written_at = time.monotonic()
        try:
            with closing(batches):
                for batch in batches:
                    rows |= batch
                    unwritten |= batch
                    if time.monotonic() - written_at > _SECONDS_BETWEEN_SHARDS:
                        self._write(unwritten)
                        unwritten, written_at = {}, time.monotonic()
        finally:
            self._write(unwritten)
        return rows

    def _write(self, rows: Rows) -> None:
        if rows:
            with replacing(self.folder / f"{uuid.uuid4().hex}.npz") as scratch, scratch.open("wb") as stream:
                np.savez(stream, keys=np.array(list(rows)), features=np.stack(list(rows.values())))
