"""LightningCLI's parser, with errors that are one message and offer the nearest option."""

import inspect
import re
from collections.abc import Iterator
from typing import Any, NoReturn

from lightning import Trainer
from lightning.pytorch.cli import LightningArgumentParser

from opendomain.datamodules import DomainData
from opendomain.messages import InputError, suggestion
from opendomain.methods import Method
from opendomain.runs import Tracker

_UNKNOWN_KEY = re.compile(r"(?:[Oo]ption|[Kk]ey) '([\w.+-]+)'|[Uu]nrecognized arguments: --([\w.+-]+)")
_TOP_LEVEL = ("model", "data", "trainer", "wandb", "out", "ckpt_path", "seed_everything", "config")


class Parser(LightningArgumentParser):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, allow_abbrev=False, **kwargs)

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        unknown = _UNKNOWN_KEY.search(message)
        if unknown and re.search("nrecognized|not accept|not expected|nexpected", message):
            key = (unknown[1] or unknown[2]).rpartition(".")[2].removesuffix("+")
            message = message.rstrip(". \n") + "." + suggestion(key, set(_option_names()) - {key})
        raise InputError(message) from ex


def _option_names() -> Iterator[str]:
    yield from _TOP_LEVEL
    for kind in (Trainer, Tracker, *_family(Method), *_family(DomainData)):
        yield from inspect.signature(kind).parameters


def _family(kind: Any) -> Iterator[Any]:
    yield kind
    for child in kind.__subclasses__():
        yield from _family(child)
