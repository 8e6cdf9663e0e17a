"""Imported by the process that a local sweep's trials are forked from, so that none of them repeats this work."""

import contextlib
import gc
import io

import timm  # noqa: F401
import wandb  # noqa: F401

from opendomain.cli import main

with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(SystemExit):
    main(["fit", "--help"])  # the parser keeps what it learns of the classes
gc.freeze()
