"""Each method, and `predict`, on a small input and a large one, beside a peer or a floor.

    python benchmarks/methods.py [--only srosda predict ...] [--sizes small]

The features are synthetic. The large input is ten times the usual 3,000 samples in each domain. Times leave the imports
out, and memory counts them. The floor is NumPy reading the feature files, and every matrix product of the Python run
replayed alone at the fastest precision.
"""

import argparse
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
from lightning import Trainer
from measuring import command_line, measure, show, show_heading
from sklearn.cluster import HDBSCAN
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC
from training import Products, write_task

from opendomain.cli.arguments import read_yaml
from opendomain.datamodules import Folders
from opendomain.hardware import default_device, fastest_precision
from opendomain.methods import load_method

SIZES = {"small": (500, 800), "large": (30_000, 30_000)}
EVENTS = ("gda", "s_svm", "gfk", "dam", "dsm", "cp_mda", "dasvm")
STEPPED = ("srosda", "uodtn", "source_only", "osbp", "sta", "aod", "attribute_regressor", "abp_star", "tf_vaegan_star")
STEPS = 150
QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}
Task = dict[str, Path]


def fresh(task: Task) -> Path:
    return task["target"].with_name(uuid.uuid4().hex)


def fit_by_command(method: str, task: Task, out: Path | None = None) -> None:
    flags = [f"--data.{option}={path}" for option, path in (task | {"cache_dir": fresh(task)}).items()]
    steps = [f"--trainer.max_steps={STEPS}", "--trainer.max_epochs=-1", "--trainer.limit_val_batches=0"]
    rest = [*steps * (method in STEPPED), f"--out={out or fresh(task)}", "--wandb.mode=disabled", "--report=false"]
    command_line("fit", f"--config=experiments/methods/{method}.yaml", *flags, *rest)


def fit_by_trainer(method: str, task: Task) -> None:
    config = read_yaml(f"experiments/methods/{method}.yaml")["model"]
    model = resolve_name(config["class_path"])(**config.get("init_args", {}))
    data = Folders(**task, cache_dir=fresh(task))
    length = {"max_steps": STEPS} if method in STEPPED else {"max_epochs": 1}
    trainer = Trainer(**length, limit_val_batches=0, precision=fastest_precision(), devices=1, **QUIET)
    trainer.fit(model, data)
    trainer.predict(model, data, return_predictions=False)


def predict_by_command(run: Path, task: Task) -> None:
    checkpoint = f"--ckpt_path={run}/checkpoints/last.ckpt"
    command_line("predict", checkpoint, f"--data.target={task['target']}", f"--out={fresh(task)}", "--report=false")


def predict_by_trainer(run: Path, task: Task) -> None:
    model = load_method(run / "checkpoints/last.ckpt")
    Trainer(devices=1, inference_mode=False, **QUIET).predict(model, Folders(target=task["target"]))


def floor(work: Callable[..., None], subject: object, task: Task) -> float:
    start = time.perf_counter()
    features = [np.load(task[side])["features"] for side in ("source", "target") if side in task]
    reading = time.perf_counter() - start
    del features
    with Products() as found:
        work(subject, task)
    return reading + found.replay(default_device())


def peer(events: bool, task: Task) -> None:
    source, target = (np.load(task[side]) for side in ("source", "target"))
    known, labels, unknown = normalize(source["features"]), source["labels"], normalize(target["features"])
    if events:
        LinearSVC().fit(known, labels).decision_function(unknown)
    else:
        LogisticRegression().fit(known, labels).predict_proba(unknown)
        HDBSCAN(copy=True).fit(PCA(50).fit_transform(unknown))


def write_graph(task: Task) -> Task:
    graph, vectors = (task["source"].with_name(name) for name in ("graph.csv", "words.txt"))
    names = [line.partition(",")[0] for line in task["attributes"].read_text().splitlines()]
    graph.write_text("parent,child\n" + "".join(f"kind {number % 4},{name}\n" for number, name in enumerate(names)))
    words, random = sorted(set(" ".join([*names, "kind 0 1 2 3"]).split())), np.random.default_rng(0)
    vectors.write_text("".join(f"{word} {' '.join(map(str, random.random(50)))}\n" for word in words))
    return {"graph": graph, "word_vectors": vectors, "novel_names": task["novel_names"]}


def time_methods(folder: Path, size: str, wanted: list[str]) -> None:
    task = write_task(folder, *SIZES[size])
    bare = {side: task[side] for side in ("source", "target")}
    for against, family in (("scikit-learn", ("discover",)), ("LinearSVC", EVENTS)):
        if chosen := [method for method in family if method in wanted]:
            other = measure(peer, family is EVENTS, bare)
            for method in chosen:
                costs = measure(fit_by_command, method, bare), measure(fit_by_trainer, method, bare)
                show(f"`{method}`", size, *costs, against, other)
    for method in (method for method in STEPPED if method in wanted):
        own = bare | write_graph(task) if method == "uodtn" else task
        costs = measure(fit_by_command, method, own), measure(fit_by_trainer, method, own)
        show(f"`{method}`", size, *costs, "floor", measure(floor, fit_by_trainer, method, own))
    if "predict" in wanted:
        measure(fit_by_command, "srosda", task, run := folder / "trained")
        own = {"target": task["target"]}
        costs = measure(predict_by_command, run, own), measure(predict_by_trainer, run, own)
        show("`predict`", size, *costs, "floor", measure(floor, predict_by_trainer, run, own))


if __name__ == "__main__":
    everything = ["discover", *EVENTS, *STEPPED, "predict"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=everything, default=everything)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    arguments = parser.parse_args()
    show_heading()
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory() as scratch:
            time_methods(Path(scratch), size, arguments.only)
