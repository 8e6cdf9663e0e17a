"""Each method and each command on a small input and a large one, beside a peer or a floor.

    python benchmarks/everything.py [--only srosda report ...]

The features are synthetic. The large input is ten times the usual 3,000 samples in each domain. Each measurement is a
process of its own, forked after the imports, so its time leaves those out and its memory counts them. A floor of
"products" is every matrix product of the Python run, replayed alone at the fastest precision.
"""

import argparse
import contextlib
import io
import multiprocessing
import resource
import shutil
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import torch
from extraction import write_pictures
from lightning import Trainer
from measuring import Cost, run_command, run_python
from sklearn.cluster import HDBSCAN
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC
from training import Products, write_task

import opendomain
from opendomain.cli import main
from opendomain.cli.arguments import read_yaml
from opendomain.datamodules import Folders
from opendomain.features.pictures import read_picture
from opendomain.hardware import default_device, fastest_precision
from opendomain.methods import load_method
from opendomain.report.outcome import Outcome
from opendomain.runs.reporting import write_report
from opendomain.runs.sorting import export_folders

SIZES = {"small": (500, 800), "large": (30_000, 30_000)}
STEPPED = ("srosda", "uodtn", "source_only", "osbp", "sta", "aod", "attribute_regressor", "abp_star", "tf_vaegan_star")
STEPS = 150
QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}
Task = dict[str, Path]


def command_line(*arguments: object) -> None:
    if status := main(list(map(str, arguments))):
        raise SystemExit(status)


def fresh(task: Task) -> Path:
    return task["source"].with_name(uuid.uuid4().hex)


def fit_by_command(method: str, task: Task, out: Path | None = None) -> None:
    flags = [f"--data.{option}={path}" for option, path in (task | {"cache_dir": fresh(task)}).items()]
    steps = [f"--trainer.max_steps={STEPS}", "--trainer.max_epochs=-1", "--trainer.limit_val_batches=0"]
    rest = [*steps * (method in STEPPED), f"--out={out or fresh(task)}", "--wandb.mode=disabled", "--report=false"]
    command_line("fit", f"--config=experiments/methods/{method}.yaml", *flags, *rest)


def fit_by_trainer(method: str, task: Task) -> None:
    config = read_yaml(f"experiments/methods/{method}.yaml")["model"]
    model, data = (
        resolve_name(config["class_path"])(**config.get("init_args", {})),
        Folders(**task, cache_dir=fresh(task)),
    )
    trainer = Trainer(max_steps=STEPS, limit_val_batches=0, precision=fastest_precision(), devices=1, **QUIET)
    trainer.fit(model, data)
    trainer.predict(model, data, return_predictions=False)


def predict_by_command(run: Path, task: Task) -> None:
    checkpoint = f"--ckpt_path={run}/checkpoints/last.ckpt"
    command_line("predict", checkpoint, f"--data.target={task['target']}", f"--out={fresh(task)}", "--report=false")


def predict_by_trainer(run: Path, task: Task) -> None:
    model = load_method(run / "checkpoints/last.ckpt")
    Trainer(devices=1, inference_mode=False, **QUIET).predict(model, Folders(target=task["target"]))


def products(work: Callable[..., None], *arguments: object) -> float:
    with Products() as found:
        work(*arguments)
    return found.replay(default_device())


def peer(kind: str, task: Task) -> None:
    source, target = (np.load(task[side]) for side in ("source", "target"))
    known, labels, unknown = normalize(source["features"]), source["labels"], normalize(target["features"])
    if kind == "LinearSVC":
        LinearSVC().fit(known, labels).decision_function(unknown)
    else:
        LogisticRegression().fit(known, labels).predict_proba(unknown)
        HDBSCAN(copy=True).fit(PCA(50).fit_transform(unknown))


def decode_sheets(run: Path) -> None:
    for one in Outcome.load(run).classes:
        for _, _, file in one.samples:
            read_picture(Path(file), 1)


def _measured(work: Callable[..., float | None], *arguments: object) -> Cost:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        start, own = time.perf_counter(), work(*arguments)
    seconds = own if isinstance(own, float) else time.perf_counter() - start
    return Cost(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)


def measure(work: Callable[..., object], *arguments: object) -> Cost:
    """Work that gives a float has timed itself."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["__main__", "opendomain.cli.warm"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(_measured, work, *arguments).result()


def show(name: str, size: str, by_command: Cost, by_python: Cost, against: str, other: Cost) -> None:
    ratios = " / ".join(f"{own.seconds / other.seconds:.2g}" for own in (by_command, by_python))
    print(
        f"| {name} | {size} | {by_command} | {by_python} | {against} | {other.seconds:.2f} s | {ratios} |", flush=True
    )


def on_features(folder: Path, size: str, wanted: list[str]) -> None:
    task = write_task(folder, *SIZES[size])
    names = [line.partition(",")[0] for line in task["attributes"].read_text().splitlines()]
    (folder / "graph.csv").write_text(
        "parent,child\n" + "".join(f"kind {n % 4},{name}\n" for n, name in enumerate(names))
    )
    words = {word for name in [*names, "kind 0 1 2 3"] for word in name.split()}
    (folder / "words.txt").write_text("".join(f"{word} {' '.join(map(str, np.random.rand(50)))}\n" for word in words))
    graph = {"graph": folder / "graph.csv", "word_vectors": folder / "words.txt", "novel_names": task["novel_names"]}
    bare, peers = {side: task[side] for side in ("source", "target")}, {}
    for method in (name for name in ("discover", "gda", *STEPPED) if name in wanted):
        own = {"discover": bare, "gda": bare, "uodtn": bare | graph}.get(method, task)
        costs = measure(fit_by_command, method, own), measure(fit_by_trainer, method, own)
        if against := {"discover": "PCA, HDBSCAN and logistic regression", "gda": "LinearSVC"}.get(method):
            show(method, size, *costs, against, peers.setdefault(against, measure(peer, against, own)))
        else:
            show(method, size, *costs, "products", measure(products, fit_by_trainer, method, own))
    if "predict" in wanted:
        measure(fit_by_command, "srosda", task, run := folder / "trained")
        costs = measure(predict_by_command, run, task), measure(predict_by_trainer, run, task)
        show("predict", size, *costs, "products", measure(products, predict_by_trainer, run, task))


def on_pictures(folder: Path, size: str) -> None:
    """Many names for few pictures, so that only those few have to be extracted."""
    pictures = write_pictures(folder, (1024, 768), 60)
    for side, count in zip(("source", "target"), (60, SIZES[size][1] // 10), strict=True):
        for number in range(count):
            (file := folder / side / f"class {number % 12}" / f"{number}.jpg").parent.mkdir(parents=True, exist_ok=True)
            file.symlink_to(pictures[number % 60])
    run = folder / "run"
    measure(_discover, folder)
    costs = measure(command_line, "report", run), measure(write_report, run)
    show("report", size, *costs, "decoding its pictures", measure(decode_sheets, run))
    costs = measure(command_line, "export", run, "--folders", folder / "a"), measure(export_folders, run, folder / "b")
    show("export --folders", size, *costs, "copytree", measure(shutil.copytree, folder / "target", folder / "c"))


def _discover(folder: Path) -> None:
    opendomain.discover(folder / "source", folder / "target", folder / "run", backbone="resnet18.a1_in1k", namer="none")


def start_up(folder: Path) -> None:
    print(f"\n`opendomain --help`: {run_command('--help').seconds:.2f} s")
    imports = min(run_python("-c", "import os, torch, lightning; os._exit(0)").seconds for _ in range(3))
    stop = "import os; from opendomain.methods import Method; Method.on_train_start = lambda self: os._exit(0)"
    for method in ("source_only", "srosda"):
        flags = [f"--data.{option}={path}" for option, path in write_task(folder, 3000, 3000).items()]
        command = (
            f"{stop}; from opendomain.cli import main; main()",
            "fit",
            f"--config=experiments/methods/{method}.yaml",
        )
        first = min(
            run_python("-c", *command, *flags, f"--out={folder / f'{method}{n}'}", "--wandb.mode=offline").seconds
            for n in range(2)
        )
        print(f"{method} takes its first step {first - imports:.1f} s after the {imports:.1f} s of importing Lightning")


if __name__ == "__main__":
    everything = ["discover", "gda", *STEPPED, "predict", "report", "start"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=everything, default=everything)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    arguments = parser.parse_args()
    print(f"On {default_device()} with {torch.get_num_threads()} threads.\n", file=sys.stderr)
    print("| | input | command line | Python | against | its time | ratio, each way |\n" + "|---" * 7 + "|")
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory() as scratch:
            on_features(Path(scratch), size, arguments.only)
            if "report" in arguments.only:
                on_pictures(Path(scratch), size)
    if "start" in arguments.only:
        with tempfile.TemporaryDirectory() as scratch:
            start_up(Path(scratch))
