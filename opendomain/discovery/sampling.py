"""Bounded samples of both domains in which no class, and no burst of copies, outweighs the rest."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from opendomain.clustering import Tree, class_means, distance_to_nearest, evenly_by_label, seed_centres
from opendomain.rows import Features

SAMPLE = 4096

_MOST_SAMPLE, _ROWS_A_CLASS = 12_288, 24
_CELLS, _FAR_CELLS = 160, 64
_CHUNK = 8192
#: Cosine distances, as shares of the usual one between two of the target's kinds.
_COPIES, _KINDS = 0.1, 0.5
_FEW = 4  # a cluster of this many counts half


class Distinct(NamedTuple):
    """The target's sample with each set of near-copies as one point.

    Attributes:
        points: Unit vectors.
        point_of: The point that stands for each row of the sample.
        centre: Their mean, with each kind of picture counted once, however common it is.
    """

    points: Tensor
    point_of: Tensor
    centre: Tensor


def source_rows(labels: Tensor, classes: int) -> Tensor:
    """The same number of each class, repeating those of a small one."""
    sizes = torch.bincount(labels, minlength=classes)
    each = min(int(sizes.max()), max(SAMPLE // classes, _ROWS_A_CLASS))
    return labels.argsort(stable=True)[sizes.cumsum(0) - sizes + torch.arange(each)[:, None] % sizes].flatten()


def target_rows(target: Features, classes: int) -> Tensor:
    """All of a small target. Of a large one, half are random, and half are spread over all that it holds.

    A rare class is unlikely to be among the random ones. It is far from them, though, and so gets a cell of its own.
    """
    size = min(max(SAMPLE, _ROWS_A_CLASS * classes), _MOST_SAMPLE)
    if len(target) <= size:
        return torch.arange(len(target))
    centres = seed_centres(normalize(target[: size // 2]), _CELLS)  # its first rows are a fair sample
    distance = torch.cat([distance_to_nearest(normalize(rows), centres) for rows in target.split(_CHUNK)])
    far = distance.topk(min(size // 2, len(target) // 20)).indices.sort().values
    centres = torch.cat([centres, seed_centres(normalize(target[far]), _FAR_CELLS)])
    cells = torch.cat([(rows @ centres.T).argmax(1) for rows in target.split(_CHUNK)])
    spread = size // 2 + evenly_by_label(cells[size // 2 :])[: size // 2]
    return torch.cat([torch.arange(size // 2), spread.sort().values])


def distinct(rows: Tensor, source_classes: Tensor) -> Distinct:
    """Of unit vectors. Where nearly all are of one kind, their own spread says little, and the source's stands in."""
    tree = Tree(rows)
    kinds = tree.cut(_KINDS * max(_spread(rows.mean(0)), _spread(source_classes.mean(0)) / 2))
    weights = sureness(torch.bincount(kinds))
    centre = weights @ class_means(rows, kinds, len(weights)) / weights.sum()
    # The mean of very few kinds says more about them than about their domain, so it leans on the source's.
    leaning = torch.lerp(centre, source_classes.mean(0), 1 / (1 + weights.sum().square() / 2))
    within = 1 - float(source_classes.square().sum(1).mean())  # 0 with one picture a class
    point_of = tree.cut(min(_COPIES * _spread(centre), within / 2 if within > 1e-4 else 1))
    return Distinct(normalize(class_means(rows, point_of, int(point_of.max()) + 1)), point_of, leaning)


def sureness(sizes: Tensor) -> Tensor:
    """How far a cluster's mean can be trusted, from 0 to 1."""
    return sizes / (sizes + _FEW)


def _spread(centre: Tensor) -> float:
    """The mean cosine distance between unit vectors that have this mean."""
    return max(1 - float(centre.square().sum()), 1e-5)
