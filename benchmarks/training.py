"""An SR-OSDA epoch with its evaluation, against the bare matrix products in it.

    python benchmarks/training.py [--source 9343 --target 10047 --epochs 12]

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
from pathlib import Path

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer

from opendomain.cli import main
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


def bare_products(steps: int, target: int, device: torch.device) -> list[tuple[torch.Tensor, torch.Tensor, int]]:
    """Each product of the four networks in an epoch, with how often it runs.

    It is the least that the method allows: an embedding meets each head's weights once, whatever it is joined to,
    and the products of the graph and of the prototypes aren't counted.
    """
    dtype = torch.bfloat16 if has_fast_bfloat16(device) else torch.float32
    both = 2 * BATCH
    # Inputs, outputs and rows in a step, for G_Z and G_A, then C, then D.
    layers = [(WIDTH, 1024, both), (1024, 512, both), (512, 256, both), (256, ATTRIBUTES, both)]
    layers += [(512, 256, both), (ATTRIBUTES, 256, 2 * both), (256, SEEN + 1, 2 * both)]
    layers += [(512, 256, BATCH), (ATTRIBUTES, 256, both), (256, 2, both)]
    products = []
    for inputs, outputs, rows in layers:
        shapes = (rows, inputs), (outputs, inputs), (rows, outputs), (target, inputs)
        x, weight, gradient, whole = (torch.randn(shape, dtype=dtype, device=device) for shape in shapes)
        products += [(x, weight.T, steps), (gradient.T, x, steps), (whole, weight.T, 1)]
        if inputs != WIDTH:  # the features need no gradient
            products.append((gradient, weight, steps))
    return products


def clock(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


class Stopwatch(Callback):
    """Times from one epoch's start to the next, so that evaluation, logging and every callback are counted."""

    epochs: list[float]
    floors: list[float]
    first_step: float

    def __init__(self, steps: int, target: int) -> None:
        self.products = bare_products(steps, target, default_device())
        Stopwatch.epochs, Stopwatch.floors, self.started = [], [], None

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        now = clock(module.device)
        if self.started is None:
            Stopwatch.first_step = now
        else:
            Stopwatch.epochs.append(now - self.started)
        for left, right, times in self.products:
            for _ in range(times):
                left @ right
        self.started = clock(module.device)
        Stopwatch.floors.append(self.started - now)


def report(interface: str, started: float) -> None:
    epoch, floor = statistics.median(Stopwatch.epochs[1:]), statistics.median(Stopwatch.floors[1:])
    print(
        f"| {interface} | {epoch:.3f} s | {floor:.3f} s | {epoch / floor:.2f} | {Stopwatch.first_step - started:.1f} s |"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--source", type=int, default=9343)
    parser.add_argument("--target", type=int, default=10047)
    parser.add_argument("--epochs", type=int, default=12)
    arguments = parser.parse_args()
    sizes = {"steps": math.ceil(max(arguments.source, arguments.target) / BATCH), "target": arguments.target}
    print(f"{arguments.source:,} and {arguments.target:,} × {WIDTH:,} on {default_device()}, {fastest_precision()}\n")
    print("| through | epoch | bare products | ratio | loading and separation |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        task = write_task(Path(scratch), arguments.source, arguments.target)
        flags = [f"--data.{option}={path}" for option, path in task.items()]
        flags += [f"--model.batch_size={BATCH}", f"--trainer.max_epochs={arguments.epochs}", "--wandb.mode=offline"]
        flags += [
            f"--trainer.callbacks+={{class_path: __main__.Stopwatch, init_args: {sizes}}}",
            f"--out={scratch}/run",
        ]
        started = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()):
            if status := main(["fit", "--config", "experiments/methods/srosda.yaml", *flags]):
                raise SystemExit(status)
        report("the command line", started)

        quiet = {"enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}
        settings = {"max_epochs": arguments.epochs, "precision": fastest_precision(), "devices": 1, "logger": False}
        trainer, started = Trainer(**settings, **quiet, callbacks=[Stopwatch(**sizes)]), time.perf_counter()
        trainer.fit(SROSDA(batch_size=BATCH), Folders(**task))
        report("a plain Trainer", started)
