"""An SR-OSDA epoch with its evaluation, against the bare matrix products in it.

    python benchmarks/training.py [--source 9343 --target 10047 --epochs 20]

The features are generated, in the shape of D2AwA's A→R. Epochs are timed inside `opendomain fit`, with the history
and an offline W&B run being written, and inside a plain Trainer. The floor is timed between the same epochs.
"""

import argparse
import contextlib
import io
import math
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from measuring import command_line
from torch.utils._python_dispatch import TorchDispatchMode

from opendomain.datamodules import Folders
from opendomain.hardware import default_device, fastest_precision, has_fast_bfloat16
from opendomain.methods import SROSDA

SEEN, NOVEL, WIDTH, ATTRIBUTES, BATCH = 10, 7, 2048, 85, 512


def write_task(folder: Path, source: int, target: int) -> dict[str, Path]:
    random = np.random.default_rng(0)
    names = np.array([f"class {chr(97 + number)}" for number in range(SEEN + NOVEL)])
    centres = random.normal(size=(len(names), WIDTH)).astype(np.float32)
    for domain, count, classes in (("source", source, SEEN), ("target", target, SEEN + NOVEL)):
        labels = random.integers(classes, size=count)
        noise = random.standard_normal((count, WIDTH), np.float32) + 0.3 * random.standard_normal(WIDTH, np.float32)
        np.savez(folder / domain, features=(0.3 * centres[labels] + noise).clip(min=0), labels=names[labels])
    rows = (f"{name},{','.join(map(str, random.integers(2, size=ATTRIBUTES)))}" for name in names)
    (folder / "attributes.csv").write_text("\n".join(rows))
    (folder / "novel.txt").write_text("\n".join(names[SEEN:]))
    files = {"source": "source.npz", "target": "target.npz", "attributes": "attributes.csv", "novel_names": "novel.txt"}
    return {option: folder / name for option, name in files.items()}


class Products(TorchDispatchMode):
    """Notes the shape and layout of every matrix product that runs, forwards or backwards."""

    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[tuple] = Counter()

    def __torch_dispatch__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        if func.overloadpacket.__name__ in ("mm", "addmm", "addmm_"):
            self.counts[tuple((tuple(side.shape), side.is_contiguous()) for side in args[-2:])] += 1
        return func(*args, **(kwargs or {}))

    def replay(self, device: torch.device) -> float:
        """The seconds that they take alone, on operands that stay in the cache, at the fastest precision."""
        dtype = torch.bfloat16 if has_fast_bfloat16(device) else torch.float32
        seconds = 0.0
        for sides, times in self.counts.items():
            left, right = (torch.rand(shape, dtype=dtype, device=device) for shape, _ in sides)
            left, right = (
                m if plain else m.T.contiguous().T for m, (_, plain) in zip((left, right), sides, strict=True)
            )
            left @ right
            started = clock(device)
            for _ in range(times):
                left @ right
            seconds += clock(device) - started
        return seconds

    @property
    def gflop(self) -> float:
        return sum(2 * times * math.prod(left[0]) * right[0][1] for (left, right), times in self.counts.items()) / 1e9


def clock(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


class Stopwatch(Callback):
    """Times from one epoch's start to the next, so that evaluation, logging and every callback are counted.

    The first epoch only shows which products an epoch has. They are replayed bare before each later one.
    """

    latest: "Stopwatch"

    def __init__(self) -> None:
        self.products, self.epochs, self.floors = Products(), [], []
        Stopwatch.latest = self

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        now = clock(module.device)
        if trainer.current_epoch == 0:
            self.first_step = now
            self.products.__enter__()
            return
        if trainer.current_epoch == 1:
            self.products.__exit__(None, None, None)
        else:
            self.epochs.append(now - self.started)
        self.floors.append(self.products.replay(module.device))
        self.started = clock(module.device)


def report(interface: str, started: float) -> None:
    watch = Stopwatch.latest
    epoch, floor = statistics.median(watch.epochs), statistics.median(watch.floors)
    cells = [f"{epoch:.3f} s", f"{floor:.3f} s ({watch.products.gflop:.0f} GFLOP)", f"{epoch / floor:.2f}"]
    print(f"| {interface} | {' | '.join(cells)} | {watch.first_step - started:.1f} s |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--source", type=int, default=9343)
    parser.add_argument("--target", type=int, default=10047)
    parser.add_argument("--epochs", type=int, default=20)
    arguments = parser.parse_args()
    print(f"{arguments.source:,} and {arguments.target:,} × {WIDTH:,} on {default_device()}, {fastest_precision()}\n")
    print("| through | epoch | bare products | ratio | loading and separation |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        task = write_task(Path(scratch), arguments.source, arguments.target)
        flags = [f"--data.{option}={path}" for option, path in task.items()]
        flags += [f"--model.batch_size={BATCH}", f"--trainer.max_epochs={arguments.epochs}", "--wandb.mode=offline"]
        flags += [
            "--trainer.callbacks+=__main__.Stopwatch",
            f"--out={scratch}/run",
        ]
        started = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()):
            command_line("fit", "--config", "experiments/methods/srosda.yaml", *flags)
        report("the command line", started)

        quiet = {"enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}
        settings = {"max_epochs": arguments.epochs, "precision": fastest_precision(), "devices": 1, "logger": False}
        trainer, started = Trainer(**settings, **quiet, callbacks=[Stopwatch()]), time.perf_counter()
        trainer.fit(SROSDA(batch_size=BATCH), Folders(**task))
        report("a plain Trainer", started)
