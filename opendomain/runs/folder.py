"""The run folder: one run's own, never shared and never overwritten."""

import json
import os
import platform
import secrets
import subprocess
from datetime import datetime
from importlib.metadata import version
from pathlib import Path

import opendomain
from opendomain.messages import InputError

CHECKPOINT = Path("checkpoints/last.ckpt")
HISTORY = "history.jsonl"

_LIBRARIES = ("torch", "torchvision", "lightning", "torchmetrics", "timm", "transformers", "numpy", "pillow", "wandb")


def choose_folder(out: str | None, label: str) -> Path:
    """The folder for a new run. Nothing is created yet, so a run that fails its checks leaves nothing behind."""
    folder = Path(out or f"runs/{datetime.now():%Y%m%d-%H%M%S}-{label}-{secrets.token_hex(2)}").expanduser()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise _taken(folder)
    nearest = next(parent for parent in (folder, *folder.absolute().parents) if parent.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"The run folder {folder} can't be made: {nearest} is not a folder that you may write to.")
    return folder


def claim_folder(folder: Path, config: str) -> None:
    """Create the folder with its config. Of two runs that want the same one, only the first gets it."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with (folder / "config.yaml").open("x", encoding="utf-8") as stream:
            stream.write(config)
    except FileExistsError:
        raise _taken(folder) from None
    versions = {"opendomain": opendomain.__version__, "python": platform.python_version()}
    commits = {"opendomain_commit": _commit(Path(opendomain.__file__).parent), "working_folder_commit": _commit(Path())}
    (folder / "versions.json").write_text(
        json.dumps(versions | {n: version(n) for n in _LIBRARIES} | commits, indent=2)
    )


def _taken(folder: Path) -> InputError:
    return InputError(f"{folder} already exists and is not empty. A run never overwrites: choose another --out.")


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
