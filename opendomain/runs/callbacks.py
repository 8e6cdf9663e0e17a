"""Checkpoints and progress while a run trains."""

import math
import time
from pathlib import Path
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar

from opendomain.files import replacing
from opendomain.messages import InputError, progress_bar

_SECONDS_BETWEEN_CHECKPOINTS = 60.0


class LastCheckpoint(Checkpoint):
    """Saves when training ends, and after an epoch about once a minute, as an epoch can be quicker than a save."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self._saved_at = 0.0

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._saved_at = time.monotonic()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if time.monotonic() - self._saved_at > _SECONDS_BETWEEN_CHECKPOINTS:
            self._save(trainer, pl_module)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._save(trainer, pl_module)

    def _save(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not all(parameter.isfinite().all() for parameter in pl_module.parameters()):
            raise InputError(
                "Training diverged: the weights are no longer finite. Lower `lr`, or check any extra loss."
            )
        with replacing(self.file) as scratch:
            trainer.save_checkpoint(scratch, weights_only=False)
        self._saved_at = time.monotonic()


class TrainingProgress(ProgressBar):
    """One bar for the whole of training. It reads no value from the device between epochs."""

    def __init__(self) -> None:
        super().__init__()
        self._bar = progress_bar()

    def enable(self) -> None:
        self._bar.disable = False

    def disable(self) -> None:
        self._bar.disable = True

    def print(self, *args: Any, **kwargs: Any) -> None:
        print(*args, **kwargs)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        steps = trainer.estimated_stepping_batches
        self._task = self._bar.add_task("Training", total=steps if math.isfinite(steps) else None)
        self._bar.start()

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        self._bar.update(self._task, completed=trainer.global_step)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._bar.stop()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._bar.stop()
