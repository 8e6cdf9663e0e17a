"""GDA on synthetic features of CCV's size beside scikit-learn's SVC, and eight frames of a video beside all of them.

python benchmarks/video.py [--scale 1] [--minutes 10]
"""

import argparse
import contextlib
import io
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import av
import numpy as np
from lightning import Trainer
from measuring import command_line
from sklearn.svm import SVC

from opendomain.datamodules import CCV, Folders
from opendomain.datamodules.readers.concept_tables import PAPER_TABLE, read_concept_table
from opendomain.features.videos import FrameChoice, read_frames
from opendomain.methods import GDA, SSVM

PICTURES, VIDEOS, WORDS = 7_589, 9_317, 2_000


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        work()
    return time.perf_counter() - start


def bags(folder: Path, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """Word counts, a small share of which come from a keyword's topic. An event's is the mean of its concepts'."""
    random, links = np.random.default_rng(0), read_concept_table(PAPER_TABLE)
    topics = {name: random.dirichlet(np.full(WORDS, 0.1)) for names in links.values() for name in names}
    topics |= {event: np.mean([topics[name] for name in links[event]], 0) for event in CCV.EVENTS}
    for name, keywords, size in (("target", CCV.EVENTS, VIDEOS), ("source", list(topics), PICTURES)):
        labels, scenes = np.resize(keywords, round(scale * size)), random.dirichlet(np.full(WORDS, 0.5), 40)
        rates = 0.95 * scenes[random.integers(40, size=len(labels))] + 0.05 * np.stack([topics[k] for k in labels])
        features = random.poisson(500 * rates).astype(np.float32)
        np.savez(folder / name, features=features, labels=labels)
    return features / np.linalg.norm(features, axis=1, keepdims=True), labels


def solvers(folder: Path, scale: float) -> None:
    source, labels = bags(folder, scale)
    options = {"source": folder / "source.npz", "target": folder / "target.npz", "concept_table": "paper"}
    quiet = {
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    flags = [f"--data.{name}={value}" for name, value in options.items()]
    flags += ["--config=experiments/methods/gda.yaml", f"--out={folder / 'run'}", "--wandb.mode=disabled"]
    links, events = read_concept_table(PAPER_TABLE), np.isin(labels, CCV.EVENTS)
    times = {
        "GDA, command line": seconds(lambda: command_line("fit", *flags)),
        "GDA, plain Trainer": seconds(lambda: Trainer(max_epochs=1, **quiet).fit(GDA(), Folders(**options))),
        "our S_SVM, all pictures": seconds(
            lambda: Trainer(max_epochs=1, **quiet).fit(SSVM(concepts=True), Folders(**options))
        ),
        "SVC, event pictures alone": seconds(
            lambda: [SVC(kernel="linear").fit(source[events], labels[events] == e) for e in CCV.EVENTS]
        ),
        "SVC, all pictures": seconds(
            lambda: [SVC(kernel="linear").fit(source, np.isin(labels, [e, *links[e]])) for e in CCV.EVENTS]
        ),
    }
    print("| fitting 12 events | seconds | share of SVC on all pictures |\n|---|---|---|")
    for name, taken in times.items():
        print(f"| {name} | {taken:.1f} | {taken / times['SVC, all pictures']:.2f} |")


def frames(file: Path, minutes: float) -> None:
    """H.264 at 25 frames a second, with its usual key frame every 250."""
    ground = np.random.default_rng(0).integers(256, size=(30, 80, 3), dtype=np.uint8).repeat(8, 0).repeat(8, 1)
    with av.open(str(file), "w") as container:
        stream = container.add_stream("libx264", 25, {"preset": "veryfast", "sc_threshold": "0"}, width=320, height=240)
        for number in range(round(minutes * 60 * 25)):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(ground[:, number % 320 :][:, :320].copy(), "rgb24")))
        container.mux(stream.encode())
    with av.open(str(file)) as container:
        whole = seconds(lambda: sum(1 for _ in container.decode(video=0)))
    eight = seconds(lambda: read_frames(file, FrameChoice().positions(""), 256))
    print(f"\nEight frames of {minutes:g} minutes: {eight:.3f} s, against {whole:.2f} s for all: {eight / whole:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--minutes", type=float, default=10.0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        solvers(Path(scratch), arguments.scale)
        frames(Path(scratch) / "long.mp4", arguments.minutes)
