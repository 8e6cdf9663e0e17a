"""Every shipped config through the real entry point, on a miniature of its data set's layout."""

from importlib.resources import files
from itertools import count, permutations
from pathlib import Path

import numpy as np
import pytest
import yaml

from opendomain.contracts import Needs
from opendomain.datamodules import D2AwA, I2AwA, Office31
from tests.helpers import SHORT, flags, picture_task, read_json, read_rows, save_picture

SHIPPED = Path(str(files("opendomain.experiments")))
CONFIGS = sorted(file.relative_to(SHIPPED).as_posix() for file in SHIPPED.rglob("*.yaml"))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root, seeds = tmp_path_factory.mktemp("downloads"), count()
    animals, awa2 = I2AwA.SEEN + I2AwA.NOVEL, root / "Animals_with_Attributes2"
    folders = [awa2 / "JPEGImages" / name for name in animals]
    folders += [root / "3D2" / f"{name}-n{number:08}" for number, name in enumerate(I2AwA.SEEN)]
    folders += [root / domain / name for domain in ("real", "painting") for name in (*D2AwA.SEEN, *D2AwA.NOVEL, "axe")]
    folders += [
        root / domain / "images" / name for domain in Office31.DOMAINS for name in Office31.SEEN + Office31.NOVEL
    ]
    for folder in folders:
        save_picture(folder / "1.jpg", next(seeds)), save_picture(folder / "2.jpg", next(seeds))
    (awa2 / "classes.txt").write_text("".join(f"{n:6}\t{name}\n" for n, name in enumerate(animals[::-1], 1)))
    (awa2 / "predicates.txt").write_text("".join(f"{n:6}\ttrait{n}\n" for n in range(1, 86)))
    np.savetxt(awa2 / "predicate-matrix-binary.txt", np.random.default_rng(0).integers(2, size=(50, 85)), "%d")
    return root


@pytest.mark.parametrize("name", CONFIGS)
def test_each_config_runs(name, cli, root, shapes, backbone, text_encoder):
    kind = yaml.safe_load((SHIPPED / name).read_text()).get("data", {}).get("class_path", "Folders").split(".")[-1]
    options, samples = {
        "Folders": (picture_task(shapes, backbone), 64),
        "Shapes": ({"per_class": 2}, 32),
        "D2AwA": ({"root": root}, 34),
        "I2AwA": ({"root": root}, 100),
        "Office31": ({"root": root, "text_encoder": text_encoder}, 62),
    }[kind]
    printed = cli(
        "fit", "--config", f"experiments/{name}", *flags(options | {"backbone": backbone}), *SHORT, "--out=run"
    )
    assert len(read_rows("run/predictions.csv")) == samples
    assert {"os_star", "os_unknown", "os", "hos", "auroc"} <= read_json("run/metrics.json").keys()
    assert ("h" in read_json("run/metrics.json")) == ("source_only" not in name)
    assert ("synthetic" in printed) == (kind == "Shapes")


@pytest.mark.parametrize(("source", "target"), list(permutations(D2AwA.DOMAINS, 2)))
def test_d2awa_tasks_join_classes_by_name(source, target, root, backbone):
    data = D2AwA(source, target, root=root, backbone=str(backbone)).load(Needs(attributes=True))
    assert (len(data.training_set.source), len(data.target), len(data.target_classes)) == (20, 34, 17)
    panda = data.label_space.seen.index("panda")
    assert ["panda" in name for name in data.target_names] == (data.target_labels == panda).tolist()
    row = (I2AwA.SEEN + I2AwA.NOVEL)[::-1].index("giant+panda")
    table = np.loadtxt(root / "Animals_with_Attributes2/predicate-matrix-binary.txt")
    assert data.label_space.seen_attributes[panda].tolist() == table[row].tolist()


def test_the_root_defaults_to_data(cli, root, backbone):
    Path("data").symlink_to(root)
    cli("fit", "--config", "experiments/d2awa.yaml", f"--data.backbone={backbone}", *SHORT)
    (run,) = Path("runs").iterdir()
    assert (run / "predictions.csv").exists()


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("d2awa", ["data/Animals_with_Attributes2/JPEGImages", "cvml.ist.ac.at", "giant+panda_10001.jpg"]),
        ("i2awa", ["data/3D2", "UODTN", "spider+monkey-n02493793"]),
        ("office31", ["data/amazon/images", "domainadapt", "frame_0001.jpg"]),
    ],
)
def test_a_missing_data_set_says_where_and_how(cli, name, parts):
    printed = cli("fit", "--config", f"experiments/{name}.yaml", status=2)
    assert all(part in printed for part in parts)
    assert not Path("runs").exists()
