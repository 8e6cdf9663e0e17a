"""Taking the plainest part of a domain shift out of frozen features."""

import torch
from torch import Tensor

from opendomain.nn.fitted import Fitted

_CHUNK = 4096
_PRIOR_SAMPLES = 8  # the mean of a target this small says more about its classes than about its domain


def unit_rows(rows: Tensor) -> Tensor:
    """Each row at length 1, in the input's precision."""
    length = torch.linalg.vector_norm(rows, dim=-1, keepdim=True)
    return rows * length.clamp(min=1e-4).reciprocal().to(rows.dtype)


class DomainScaler(Fitted):
    """Square roots (of features that are never negative), unit length, less the domain's mean, unit length again."""

    centres: Tensor
    take_roots: Tensor

    def __init__(self) -> None:
        super().__init__("centres", "take_roots")

    def fit(self, source: Tensor, target: Tensor) -> None:
        self.take_roots = source.min() >= 0
        source_sum, target_sum = (sum(self._unit(rows).sum(0) for rows in x.split(_CHUNK)) for x in (source, target))
        source_mean = torch.as_tensor(source_sum / len(source))
        target_mean = (target_sum + _PRIOR_SAMPLES * source_mean) / (len(target) + _PRIOR_SAMPLES)
        self.centres = torch.stack([source_mean, target_mean])

    def forward(self, features: Tensor, in_target: bool, length: float = 1.0) -> Tensor:
        return _unit_rows_(self._unit(features).sub_(self.centres[int(in_target)]), length)

    def _unit(self, features: Tensor) -> Tensor:
        # Reading the flag on a GPU would stall every step, and `where` costs a CPU two more passes.
        if features.is_cpu:
            return _unit_rows_(features.clamp(min=0).sqrt_() if self.take_roots else features.clone())
        return _unit_rows_(torch.where(self.take_roots, features.clamp(min=0).sqrt(), features))


def _unit_rows_(rows: Tensor, length: float = 1.0) -> Tensor:
    return rows.mul_(length / torch.linalg.vector_norm(rows, dim=-1, keepdim=True).clamp_(min=1e-12))
