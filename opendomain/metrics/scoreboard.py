"""The metrics that apply to a method's kind of answer, updated together."""

from typing import Any, Literal

from torch import Tensor, nn

from opendomain.contracts import Prediction
from opendomain.metrics.classes import (
    ClusterAccuracy,
    ConfusionCounts,
    NoveltyAUROC,
    OpenSetAccuracy,
    SampleAccuracy,
    SemanticRecovery,
)
from opendomain.metrics.functional import Scores

#: What a method calls a novel sample: `unknown`, a group, or one of the novel classes' names.
Answer = Literal["unknown", "group", "name"]

LABELLED_METRICS = (
    "os_star",
    "os_unknown",
    "os",
    "hos",
    "auroc",
    "s",
    "u",
    "h",
    "known",
    "unknown",
    "all",
    "cluster_accuracy",
)


_METRICS_OF_LABELS: dict[Answer, list[type[ConfusionCounts]]] = {
    "unknown": [],
    "group": [ClusterAccuracy],
    "name": [SemanticRecovery, SampleAccuracy, ClusterAccuracy],
}


class Scoreboard(nn.Module):
    def __init__(self, seen: int, classes: int, predictions: int, answer: Answer) -> None:
        super().__init__()
        self.open_set = OpenSetAccuracy(seen, classes, predictions)
        self.auroc = NoveltyAUROC(seen)
        self.of_labels: Any = nn.ModuleList(kind(seen, classes, predictions) for kind in _METRICS_OF_LABELS[answer])

    def update(self, prediction: Prediction, labels: Tensor) -> None:
        self.open_set.update(
            prediction.label if prediction.open_set_label is None else prediction.open_set_label, labels
        )
        self.auroc.update(prediction.novelty, labels)
        for metric in self.of_labels:
            metric.update(prediction.label, labels)

    def compute(self) -> Scores:
        return {
            name: value for m in (self.open_set, self.auroc, *self.of_labels) for name, value in m.compute().items()
        }
