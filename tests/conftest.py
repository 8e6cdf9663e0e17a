"""Every test runs in a folder of its own, with its own caches, logged out of W&B and cut off from the hub."""

import os

os.environ["HF_HUB_OFFLINE"] = "1"  # read when huggingface_hub is imported
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # and this when onnxruntime is

import pytest
import torch

from opendomain.cli import main
from opendomain.datamodules.graphs import wordnet
from opendomain.datamodules.shapes import draw_shapes
from opendomain.features import image_text
from tests.helpers import save_backbone, save_siglip, save_text_encoder
from tests.wordnet import save_wordnet

torch.set_num_threads(1)  # the suite runs a process on each core


@pytest.fixture(scope="session")
def small_wordnet(tmp_path_factory):
    return save_wordnet(tmp_path_factory.mktemp("wordnet") / "dict")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch, small_wordnet):
    monkeypatch.setattr(wordnet, "SYSTEM_COPIES", (small_wordnet,))  # and so nothing is downloaded
    monkeypatch.setattr(image_text, "_WORDS_FOR_OTHER_MODELS", 48)
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    home = tmp_path / "home"
    home.mkdir()
    for name in ("XDG_CACHE_HOME", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR", "WANDB_CACHE_DIR", "NETRC"):
        monkeypatch.setenv(name, str(home / name.lower()))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("WANDB_BASE_URL", "http://127.0.0.1:9")  # nothing may reach the real service
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    return save_backbone(tmp_path_factory.mktemp("backbone"))


@pytest.fixture(scope="session")
def siglip(tmp_path_factory):
    return save_siglip(tmp_path_factory.mktemp("siglip"))


@pytest.fixture(scope="session")
def text_encoder(tmp_path_factory):
    return save_text_encoder(tmp_path_factory.mktemp("text"))


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures") / "shapes"
    draw_shapes(folder, per_class=4)
    return folder


@pytest.fixture
def cli(capsys):
    """Run the real entry point. Gives what it printed, and checks its exit status."""

    def run(*args, status=0):
        args = [str(arg) for arg in args]
        if not any(
            arg.startswith(("--wandb", "--trainer.logger", "--data.help", "--model.help")) for arg in args
        ) and args[0] in ("fit", "validate", "test", "prepare", "demo"):
            args.append("--wandb.mode=disabled")
        found = main(args)
        printed = "".join(capsys.readouterr())
        assert found == status, printed
        return printed

    return run
