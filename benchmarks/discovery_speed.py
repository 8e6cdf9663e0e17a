"""Discover's time and memory after feature extraction, from the start of the process to the page.

    python benchmarks/discovery_speed.py [--pictures SOURCE TARGET] [--sizes 30000 300000]

The sizes are of synthetic features in files. With --pictures, a target of real pictures is timed on a warm cache.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from measuring import run_command

WIDTH, SEEN, NOVEL = 768, 30, 15


def write_features(file: Path, count: int, classes: int, seed: int) -> None:
    """Class sizes range 20 to 1."""
    centres, random = np.random.default_rng(0).normal(size=(SEEN + NOVEL + 2, WIDTH)), np.random.default_rng(seed)
    sizes = random.permutation(np.geomspace(1, 20, classes))
    labels = random.choice(classes, count, p=sizes / sizes.sum())
    features = random.standard_normal((count, WIDTH), np.float32)
    features += (centres + centres[-seed] / 2).astype(np.float32)[labels]
    np.savez(file, features=features, labels=[f"class {label}" for label in labels])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--pictures", nargs=2, metavar=("SOURCE", "TARGET"))
    parser.add_argument("--sizes", nargs="*", type=int, default=[5000, 30_000, 300_000])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if arguments.pictures:
            run_command("discover", *arguments.pictures, "--out", folder / "first")
            print("pictures:", run_command("discover", *arguments.pictures, "--out", folder / "second"))
        write_features(folder / "source.npz", 3000, SEEN, 1)
        for size in arguments.sizes:
            write_features(folder / "target.npz", size, SEEN + NOVEL, 2)
            cost = run_command("discover", folder / "source.npz", folder / "target.npz", "--out", folder / str(size))
            page, metrics = (folder / str(size) / name for name in ("report.html", "metrics.json"))
            print(f"{size:,}: {cost}; page {page.stat().st_size / 1e6:.1f} MB;", *metrics.read_text().split())
