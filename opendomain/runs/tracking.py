"""Weights & Biases, without prompts, waits or the user's paths."""

import os
import re
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import requests
from lightning.pytorch.loggers import WandbLogger
from lightning.pytorch.loggers.logger import rank_zero_experiment
from torch import Tensor

from opendomain.messages import note

_MOST_CELLS = 10_000  # that a chart shows
_PATIENCE = 2.0  # seconds for the server to answer at all
_WAITS: dict[str, Any] = {"init_timeout": 15.0, "finish_timeout": 120.0}  # for a server that answers, then stalls
_FILE_LIKE = re.compile(r"[/\\~]|\.(csv|tsv|txt|json|ya?ml|np[yz]|mat|ckpt|pth?|jpe?g|png)$", re.IGNORECASE)

# By default the client also records the console, the command line, the host, the user, the code and the git remote.
_QUIET: dict[str, Any] = {
    "console": "off",
    "disable_code": True,
    "disable_git": True,
    "disable_job_creation": True,
    "save_code": False,
    "x_disable_meta": True,
    "x_disable_machine_info": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
    "host": "opendomain",
    "program": "opendomain",
    "silent": True,
}


class Tracker(WandbLogger):
    """Tracking in Weights & Biases.

    Args:
        save_dir: The run folder; the client's files go in its `wandb` folder.
        mode: `auto` is online when you are logged in and the server answers, and offline otherwise.
        project: The W&B project; WANDB_PROJECT or `opendomain` by default.
        entity: The W&B user or team.
        name: The run's name in W&B.
        group: The run's group in W&B.
        tags: The run's tags in W&B.
        upload_paths: Also record the whole config with its paths, and each sample's file name with its prediction.
    """

    def __init__(
        self,
        save_dir: str | Path = ".",
        mode: Literal["auto", "online", "offline", "disabled"] = "auto",
        project: str | None = None,
        entity: str | None = None,
        name: str | None = None,
        group: str | None = None,
        tags: list[str] | None = None,
        upload_paths: bool = False,
    ) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        project = project or os.environ.get("WANDB_PROJECT", "opendomain")
        super().__init__(name, save_dir, project=project, entity=entity, group=group, tags=tags, resume=None)
        del self._wandb_init["anonymous"]  # the client warns of it
        self.mode = mode
        self.upload_paths = upload_paths

    @property
    @rank_zero_experiment
    def experiment(self) -> Any:
        if self._experiment is not None:
            return self._experiment
        import wandb

        Path(self._wandb_init["dir"]).mkdir(parents=True, exist_ok=True)
        mode = _possible_mode() if self.mode == "auto" else self.mode
        self._wandb_init |= {
            "mode": mode,
            "resume": "allow" if mode == "online" else None,
            "settings": wandb.Settings(**_QUIET, **_WAITS),
        }
        try:
            return super().experiment
        except wandb.Error as error:
            if mode == "offline":
                raise
            note(f"Weights & Biases refused the run, so it is recorded offline: {error}")
            wandb.teardown()  # the refused attempt still holds the run's id
            self._wandb_init |= {"mode": "offline", "resume": None}
            return super().experiment

    def log_hyperparams(self, params: Any) -> None:
        """Lightning sends a model's and a data module's hyperparameters through here."""
        params = dict(params) if isinstance(params, Mapping) else vars(params)
        super().log_hyperparams(params if self.upload_paths else without_paths(params))

    def start(self, run_id: str, method: str, facts: dict[str, Any], config: dict[str, Any]) -> None:
        """Begin this run, or go on with it. The config's data section is paths, so `facts` stand in for it."""
        self._wandb_init["id"] = run_id
        trainer = {key: value for key, value in config["trainer"].items() if key != "default_root_dir"}
        self.log_hyperparams({"method": method, "seed": config["seed_everything"], "trainer": trainer})
        super().log_hyperparams({"data": facts} | ({"config": config} if self.upload_paths else {}))

    def log_confusion(self, counts: Tensor, classes: Sequence[str], predictions: Sequence[str]) -> None:
        """As the table that W&B's own confusion matrix chart reads. One that is too large for that is left out."""
        import wandb

        if counts.count_nonzero() > _MOST_CELLS:
            return
        cells = [
            [classes[row], predictions[column], int(counts[row, column])] for row, column in counts.nonzero().tolist()
        ]
        table = wandb.Table(columns=["Actual", "Predicted", "nPredictions"], data=cells)
        fields = {column: column for column in ("Actual", "Predicted", "nPredictions")}
        chart = wandb.plot_table("wandb/confusion_matrix/v1", table, fields, {"title": "Confusion matrix"})
        try:
            self.experiment.log({"confusion_matrix": chart})
        except Exception as error:  # online, a table waits for the server, whose faults mustn't fail a finished run
            note(f"The confusion matrix could not be sent to Weights & Biases: {error}")

    def finish(self, exit_code: int = 0) -> str | None:
        """End the run, and say where it is."""
        if (run := self._experiment) is None:
            return None
        where = f"offline; upload it with `wandb sync {Path(run.dir).parent}`" if run.offline else run.url
        run.finish(exit_code)
        self._experiment = None
        return None if run.disabled else where


def without_paths(value: Any) -> Any:
    """A copy in which whatever may be a path is blanked, as is any object that could print one."""
    if isinstance(value, Mapping):
        return {str(without_paths(key)) if "/" in str(key) else key: without_paths(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_paths(item) for item in value]
    if isinstance(value, str):
        return "<path>" if _FILE_LIKE.search(value) or os.path.lexists(value) else value
    return value if value is None or isinstance(value, bool | int | float) else f"<{type(value).__name__}>"


def _possible_mode() -> str:
    import wandb

    settings = wandb.setup().settings
    if settings.mode != "online":  # WANDB_MODE, or `wandb offline`
        return settings.mode
    logged_in = settings.api_key or settings.identity_token_file or requests.utils.get_netrc_auth(settings.base_url)
    return "online" if logged_in and _answers(settings.base_url) else "offline"


def _answers(url: str) -> bool:
    """Asked from a thread, since no timeout covers a name lookup that hangs."""
    answered = threading.Event()

    def ask() -> None:
        with suppress(requests.RequestException):
            if requests.head(url, timeout=_PATIENCE).status_code not in (502, 503, 504):
                answered.set()

    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    thread.join(_PATIENCE)
    return answered.is_set()
