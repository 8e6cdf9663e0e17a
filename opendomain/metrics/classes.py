"""The stateful metrics. Counts accumulate, not ratios, and samples labelled `UNLABELLED` are passed over."""

from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from opendomain.contracts import UNLABELLED
from opendomain.metrics import functional
from opendomain.metrics.functional import Scores


class ConfusionCounts(Metric):
    """How often each true class got each prediction.

    Args:
        seen: The number of seen classes, which come first among both.
        classes: The number of true classes.
        predictions: The number of possible predictions; `classes` by default.
    """

    full_state_update = False
    higher_is_better = True
    counts: Tensor

    def __init__(self, seen: int, classes: int, predictions: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.seen = seen
        self.add_state("counts", torch.zeros(classes, predictions or classes, dtype=torch.long), dist_reduce_fx="sum")

    def update(self, predicted: Tensor, labels: Tensor) -> None:
        cells = labels.clamp(min=0) * self.counts.shape[1] + predicted
        self.counts.view(-1).index_add_(0, cells, (labels != UNLABELLED).long())

    def compute(self) -> Any:
        return self.counts


class OpenSetAccuracy(ConfusionCounts):
    """`os_star`, `os_unknown`, `os` and `hos`. Every prediction past the seen classes means "unknown"."""

    def compute(self) -> Scores:
        return functional.open_set_accuracy(self.counts, self.seen)


class SemanticRecovery(ConfusionCounts):
    """`s`, `u` and `h`. Predictions and labels number the classes alike."""

    def compute(self) -> Scores:
        return functional.semantic_recovery(self.counts, self.seen)


class SampleAccuracy(ConfusionCounts):
    """`known`, `unknown` and `all`. Predictions and labels number the classes alike."""

    def compute(self) -> Scores:
        return functional.sample_accuracy(self.counts, self.seen)


class ClusterAccuracy(ConfusionCounts):
    """`cluster_accuracy`. Predictions past the seen classes are groups, in any order."""

    def compute(self) -> Scores:
        return functional.cluster_accuracy(self.counts, self.seen)


class NoveltyAUROC(Metric):
    """`auroc`, of a score that is higher for novel samples."""

    full_state_update = False
    higher_is_better = True
    novelty: list[Tensor]
    labels: list[Tensor]

    def __init__(self, seen: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.seen = seen
        self.add_state("novelty", [], dist_reduce_fx="cat")
        self.add_state("labels", [], dist_reduce_fx="cat")

    def update(self, novelty: Tensor, labels: Tensor) -> None:
        self.novelty.append(novelty.float())
        self.labels.append(labels)

    def compute(self) -> Scores:
        novelty, labels = dim_zero_cat(self.novelty), dim_zero_cat(self.labels)
        labelled = labels != UNLABELLED
        return functional.novelty_auroc(novelty[labelled], labels[labelled] >= self.seen)
