"""Miniature models and data."""

import csv
import json
import string
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import timm
import torch
from lightning import Trainer, seed_everything
from PIL import Image
from safetensors.torch import save_file

from opendomain.datamodules import Folders
from opendomain.methods import UODTN

SROSDA_CONFIG = ("--config", "experiments/methods/srosda.yaml")
UODTN_CONFIG = ("--config", "experiments/methods/uodtn.yaml")
SHORT = ("--trainer.max_epochs", "2")
CLASSES = ("ant", "bee", "cat", "dog", "eel", "fox")
SEEN, NOVEL = CLASSES[:4], CLASSES[4:]
ATTRIBUTES = np.array([[1, 0, 1, 0], [1, 0, 0, 1], [0, 1, 1, 0], [0, 0, 0, 1], [0, 1, 0, 1], [0, 0, 1, 0]])


def save_backbone(folder, seed=0, side=32):
    """A small timm ResNet with random weights, as a local weights folder."""
    folder.mkdir(parents=True, exist_ok=True)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network = timm.create_model("test_resnet", zero_init_last=False)
    save_file(network.state_dict(), folder / "model.safetensors")
    settings = {"input_size": [3, side, side], "mean": [0.5] * 3, "std": [0.25] * 3, "crop_pct": 1.0}
    settings |= {"interpolation": "bilinear", "num_classes": 1000, "first_conv": "conv1.0", "classifier": "fc"}
    (folder / "config.json").write_text(json.dumps({"architecture": "test_resnet", "pretrained_cfg": settings}))
    return folder


def save_text_encoder(folder):
    """A one-layer BERT with random weights that reads letters."""
    from transformers import BertConfig, BertModel, BertTokenizer

    letters = string.ascii_lowercase + string.digits
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{letter}" for letter in letters)]
    BertTokenizer(vocab={word: number for number, word in enumerate(words)}).save_pretrained(folder)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    BertModel(BertConfig(vocab_size=len(words), **sizes)).save_pretrained(folder)
    return folder


def save_picture(file, seed):
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(256, size=(8, 8, 3), dtype=np.uint8)).resize((40, 40)).save(
        file
    )
    return file


def save_video(file, frames, codec=None, keys_every=10, rotation=0, aspect=None, **options):
    """At 10 frames a second. `frames` are RGB arrays."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(file), "w", options=options) as container:
        stream = container.add_stream(codec or {".webm": "libvpx", ".avi": "mpeg4"}.get(file.suffix, "libx264"), 10)
        coder = stream.codec_context
        coder.height, coder.width = frames[0].shape[:2]
        coder.gop_size, coder.bit_rate, coder.thread_count = keys_every, 400_000, 1
        coder.options = {"sc_threshold": "0"} if coder.name == "libx264" else {}
        if rotation:
            stream.set_display_rotation(rotation)
        if aspect:
            coder.sample_aspect_ratio = Fraction(aspect)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return file


def film(picture, file, frames=4):
    """A short video of a picture."""
    return save_video(file, [np.roll(Image.open(picture), shift, 1) for shift in range(frames)])


def blobs(classes, per_class, shift=0.0, seed=0):
    """Features in which each attribute is a direction, and each class has a direction of its own too."""
    fixed, random = np.random.default_rng(7), np.random.default_rng(seed)
    centres = ATTRIBUTES @ fixed.normal(size=(4, 48)) + 0.7 * fixed.normal(size=(len(CLASSES), 48))
    labels = np.repeat([CLASSES.index(name) for name in classes], per_class)
    features = centres[labels] + shift * fixed.normal(size=48) + 0.4 * random.normal(size=(len(labels), 48))
    return features.astype(np.float32), np.array(CLASSES)[labels]


def write_task(folder, per_class=20, target_classes=CLASSES):
    """Feature files for four seen and two novel classes. Gives the options of `Folders`."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, (features, labels) in {
        "source": blobs(SEEN, per_class),
        "target": blobs(target_classes, per_class, shift=0.8, seed=1),
    }.items():
        np.savez(folder / name, features=features, labels=labels)
    rows = [f"{name},{','.join(map(str, row))}" for name, row in zip(CLASSES, ATTRIBUTES, strict=True)]
    (folder / "attributes.csv").write_text("\n".join(["class,a,b,c,d", *rows]))
    (folder / "novel.txt").write_text("\n".join(NOVEL))
    files = {"source": "source.npz", "target": "target.npz", "attributes": "attributes.csv", "novel_names": "novel.txt"}
    return {option: folder / name for option, name in files.items()}


def graph_task(folder):
    """The same, with a word vector for each class in place of its attributes."""
    options = write_task(folder) | {"attributes": None, "word_vectors": folder / "glove.txt"}
    lines = [f"{name} {' '.join(map(str, row))}" for name, row in zip(CLASSES, ATTRIBUTES, strict=True)]
    options["word_vectors"].write_text("\n".join(lines))
    return options


def small_uodtn(**settings):
    return UODTN(**{"source_steps": 10, "gcn_steps": 10, "gcn_hidden": [16]} | settings)


def picture_task(shapes, backbone):
    files = {"source": "source", "target": "target", "attributes": "attributes.csv", "novel_names": "novel.txt"}
    return {option: shapes / name for option, name in files.items()} | {"backbone": backbone}


def flags(options):
    return [f"--data.{option}={value}" for option, value in options.items() if value is not None]


def quiet_trainer(**settings):
    quiet = {"enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}
    return Trainer(**{"logger": False, "accelerator": "cpu", "max_epochs": 3} | quiet | settings)


def fit(method, options, seed=0, **settings):
    """Train with a plain Trainer. Gives the trainer and the data module."""
    seed_everything(seed, verbose=False)
    trainer, data = quiet_trainer(**settings), Folders(**options)
    trainer.fit(method, data)
    return trainer, data


def read_rows(file):
    with Path(file).open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def read_json(file):
    return json.loads(Path(file).read_text())


def same_weights(first, second):
    first, second = first.state_dict(), second.state_dict()
    return first.keys() == second.keys() and all(
        torch.equal(value, second[key]) if torch.is_tensor(value) else value == second[key]
        for key, value in first.items()
    )


def save_siglip(folder):
    """A one-layer SigLIP with random weights that reads letters."""
    from tokenizers import Tokenizer, models, pre_tokenizers, processors
    from transformers import SiglipConfig, SiglipModel

    letters = {token: number for number, token in enumerate(["<unk>", "</s>", *string.ascii_lowercase, " "])}
    tokenizer = Tokenizer(models.WordLevel(letters, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Split("", "isolated")
    tokenizer.post_processor = processors.TemplateProcessing(single="$A </s>", special_tokens=[("</s>", 1)])
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    text = sizes | {"vocab_size": len(letters), "max_position_embeddings": 32, "bos_token_id": 1, "eos_token_id": 1}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        config = SiglipConfig(text_config=text, vision_config=sizes | {"image_size": 32, "patch_size": 8})
        SiglipModel(config).save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"pad_token": "</s>"}))
    settings = {"size": {"height": 32, "width": 32}, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return folder
