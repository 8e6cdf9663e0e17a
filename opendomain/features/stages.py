"""The results of a method's first stages, on disk and found by their inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from opendomain.contracts import Drafts
from opendomain.features.digests import digest_of
from opendomain.files import in_turn, replacing, save_whole
from opendomain.messages import note


@dataclass(frozen=True)
class StageStore:
    cache_dir: Path

    def fetch(self, stage: str, inputs: object, compute: Callable[[Drafts], dict[str, Tensor]]) -> dict[str, Tensor]:
        """Runs that need the same result take turns, so only the first computes it."""
        file = self.cache_dir / "stages" / f"{digest_of([stage, inputs])[:32]}.safetensors"
        if (result := _read(file)) is None:
            with in_turn(file.with_suffix(".lock"), f"working on the same {stage}"):
                if (result := _read(file)) is None:
                    drafts = _Drafts(file)
                    result = {name: value.detach().cpu().contiguous() for name, value in compute(drafts).items()}
                    with replacing(file) as scratch:
                        scratch.write_bytes(save(result))
                    drafts.discard()
                    return result
        note(f"Reusing the {stage} of an earlier run.")
        return result


@dataclass(frozen=True)
class _Drafts:
    result: Path

    def load(self, part: str) -> dict[str, Any] | None:
        try:
            return torch.load(self._file(part), "cpu", weights_only=True)
        except (FileNotFoundError, RuntimeError, UnpicklingError):
            return None

    def save(self, part: str, state: dict[str, Any]) -> None:
        save_whole(state, self._file(part))

    def discard(self) -> None:
        for file in self.result.parent.glob(self._file("*").name):
            file.unlink()

    def _file(self, part: str) -> Path:
        return self.result.with_suffix(f".{part}.draft")


def _read(file: Path) -> dict[str, Tensor] | None:
    try:
        return load(file.read_bytes())
    except (FileNotFoundError, SafetensorError):  # a damaged one is computed again
        return None
