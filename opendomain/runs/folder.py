"""The run folder: one run's own, never shared and never overwritten."""

import json
import os
import platform
import secrets
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

import opendomain
from opendomain.files import PARTIAL, write_text
from opendomain.messages import InputError
from opendomain.report.outcome import RECORDS

Config = dict[str, Any]

CHECKPOINT = Path("checkpoints/last.ckpt")
CONFIG, HISTORY = "config.yaml", "history.jsonl"

_DATA = RECORDS / "data.json"
_FREE_TO_CHANGE = ("wandb.", "report", "checkpoint_seconds", "data.cache_dir", "trainer.enable_progress_bar")
_MOST_DIFFERENCES = 12
_PATIENCE = 3.0  # seconds for the last holder of a folder to let go
_LIBRARIES = ("torch", "torchvision", "lightning", "torchmetrics", "timm", "transformers", "numpy", "pillow", "wandb")


def new_folder(label: str) -> Path:
    return Path(f"runs/{datetime.now():%Y%m%d-%H%M%S}-{label}-{secrets.token_hex(2)}")


def check_folder(folder: Path, config: Config) -> None:
    """It has to be free, or a run's with this config. Nothing is created, so a run that fails leaves nothing behind."""
    if (folder / CONFIG).is_file() and (folder / _DATA).is_file():
        saved = yaml.safe_load((folder / CONFIG).read_bytes())
        _refuse_differences(folder, "another config", _settings(saved), _settings(config))
    elif folder.exists() and (not folder.is_dir() or any(not _is_own(path) for path in folder.iterdir())):
        raise InputError(f"{folder} already exists and is not empty. A run never overwrites: choose another --out.")
    else:
        nearest = next(parent for parent in (folder, *folder.absolute().parents) if parent.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise InputError(f"The run folder {folder} can't be made: {nearest} is no folder that you may write to.")


@contextmanager
def claimed(folder: Path, config: Config, data: dict[str, Any]) -> Iterator[None]:
    """Hold the folder, which is made if it is new. `data` identifies the data, and has to be what it was before."""
    lock = FileLock(folder / RECORDS / "lock")
    try:
        lock.acquire(timeout=_PATIENCE)
    except Timeout:
        raise InputError(f"Another run is working in {folder}. Wait for it, or choose another --out.") from None
    try:
        check_folder(folder, config)
        if (folder / CONFIG).is_file():
            _refuse_differences(folder, "other data", _flat(json.loads((folder / _DATA).read_bytes())), _flat(data))
        else:
            write_text(folder / _DATA, json.dumps(data))
            write_text(folder / CONFIG, yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
        if not (folder / "versions.json").exists():
            write_text(folder / "versions.json", json.dumps(_versions(), indent=2))
        for leftover in (*folder.glob(PARTIAL), *folder.glob(f"*/{PARTIAL}")):
            leftover.unlink()
        yield
    finally:
        lock.release()


def _is_own(path: Path) -> bool:
    """What a run that was killed at its very start leaves."""
    return path.match(PARTIAL) or (path.name == RECORDS.name and (path / "lock").exists())


def _settings(config: Config) -> Config:
    """Those that bear on the result. Two spellings of one path are the same."""
    flat = {key.replace(".init_args", ""): value for key, value in _flat(config).items()}
    return {key: _resolved(value) for key, value in flat.items() if not key.startswith(_FREE_TO_CHANGE)}


def _resolved(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_resolved, value))
    is_path = isinstance(value, str) and value and os.path.lexists(os.path.expanduser(value))  # noqa: PTH111
    return str(Path(value).expanduser().resolve()) if is_path else value


def _flat(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def _refuse_differences(folder: Path, what: str, then: dict[str, Any], now: dict[str, Any]) -> None:
    changed = [key for key in then | now if then.get(key) != now.get(key)]
    if changed:
        lines = [f"  {key}: was {then.get(key)}, is now {now.get(key)}" for key in changed[:_MOST_DIFFERENCES]]
        rest = [f"  and {len(changed) - len(lines)} more"] * (len(changed) > len(lines))
        heading = f"{folder} holds a run with {what}, and a run never overwrites. Choose another --out."
        raise InputError("\n".join([heading, *lines, *rest]))


def _versions() -> dict[str, str | None]:
    versions = {"opendomain": opendomain.__version__, "python": platform.python_version()}
    commits = {"opendomain_commit": _commit(Path(opendomain.__file__).parent), "working_folder_commit": _commit(Path())}
    return versions | {name: version(name) for name in _LIBRARIES} | commits


def _commit(folder: Path) -> str | None:
    """The commit that `folder` is tracked in, marked `-dirty` if files have changed since."""

    def git(*arguments: str) -> str:
        return subprocess.run(
            ["git", *arguments], cwd=folder, capture_output=True, text=True, check=False
        ).stdout.strip()

    try:
        tracked = git("ls-tree", "--name-only", "HEAD")
        return git("describe", "--always", "--dirty", "--abbrev=40", "--exclude=*") if tracked else None
    except FileNotFoundError:
        return None
