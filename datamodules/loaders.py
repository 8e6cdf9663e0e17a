"""Batches of features that stay on the device: no workers, no collation, no copies from the host."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from opendomain.contracts import PairedBatch, TargetBatch, TrainingSet

_USUAL_BATCH, _LEAST_BATCH, _LEAST_STEPS = 512, 8, 8


class PairedLoader:
    """Source and target batches side by side, in an order that is a function of seed, epoch and rank.

    An epoch is one pass over the larger domain. The smaller one is shuffled again whenever it runs out, and the last
    batch is filled the same way, so every batch has the same shape. A domain smaller than a batch comes whole.

    Args:
        data: The features and the source's labels.
        batch_size: Samples from each domain, for each rank. None is 512, or fewer where an epoch would otherwise
            have under eight steps, so that a schedule in epochs suits small data too.
        seed: The same on every rank.
        epoch: Gives the current epoch when a pass starts.
        rank: This process's share of each step's samples.
        world_size: The number of processes.
    """

    def __init__(
        self,
        data: TrainingSet,
        batch_size: int | None,
        seed: int,
        epoch: Callable[[], int],
        rank: int = 0,
        world_size: int = 1,
    ) -> None:
        self.data, self.seed, self.epoch = data, seed, epoch
        self.samples = max(len(data.source), len(data.target))
        usual = min(_USUAL_BATCH, max(_LEAST_BATCH, math.ceil(self.samples / (_LEAST_STEPS * world_size))))
        self.batch_size = batch_size or usual
        self.rank, self.world_size = rank, world_size

    def __len__(self) -> int:
        return math.ceil(self.samples / (self.batch_size * self.world_size))

    def __iter__(self) -> Iterator[PairedBatch]:
        source, labels, target = self.data
        for rows, others in zip(self._order(source, 0), self._order(target, 1), strict=True):
            yield PairedBatch(source.index_select(0, rows), labels[rows], rows, target.index_select(0, others), others)

    def _order(self, features: Tensor, domain: int) -> Tensor:
        size = min(self.batch_size, math.ceil(len(features) / self.world_size))
        needed = len(self) * self.world_size * size
        random = np.random.default_rng([self.seed, self.epoch(), domain])
        rows = np.concatenate([random.permutation(len(features)) for _ in range(math.ceil(needed / len(features)))])
        steps = torch.from_numpy(rows[:needed]).view(len(self), self.world_size, size)
        return steps[:, self.rank].to(features.device)


class TargetLoader:
    """Every target sample once, in the order of the user's files."""

    def __init__(self, features: Tensor, labels: Tensor, batch_size: int) -> None:
        self.features, self.labels, self.batch_size = features, labels, batch_size

    def __len__(self) -> int:
        return math.ceil(len(self.features) / self.batch_size)

    def __iter__(self) -> Iterator[TargetBatch]:
        return map(TargetBatch, self.features.split(self.batch_size), self.labels.split(self.batch_size))


def content_order(features: np.ndarray, labels: np.ndarray | None = None) -> np.ndarray:
    """An order of the rows that looks random and depends on their bytes alone, not on file names or their order."""
    weights = np.random.default_rng(0).integers(1 << 63, size=features.shape[1], dtype=np.uint64) * 2 + 1
    hashes = np.einsum("ij,j->i", features.view(np.uint32), weights, dtype=np.uint64, casting="safe")
    return np.argsort(hashes, kind="stable") if labels is None else np.lexsort((labels, hashes))
