"""SR-OSDA's attribute propagation over a dense graph of visual similarity."""

import math

import torch
from torch import Tensor

from opendomain.graph.distances import distances, distances_within
from opendomain.hardware import in_compute_dtype

_TOLERANCE, _HALF_TOLERANCE = 1e-4, 1e-2


@torch.no_grad()
def visual_graph(embeddings: Tensor) -> tuple[Tensor, Tensor]:
    """S = D^-½ A D^-½, for A = exp(-d / σ) without self-loops; and σ, the deviation of the distances d."""
    distance = distances_within(embeddings)
    mean_square = torch.linalg.vector_norm(distance).square() / distance.numel()  # `std` is several times slower
    scale = (mean_square - distance.mean().square()).clamp(min=1e-12).sqrt()
    affinity = distance.mul_(-1 / scale).clamp_(min=-60).exp_().fill_diagonal_(0)
    inverse_root = affinity.sum(1).clamp(min=1e-30).rsqrt()
    return affinity.mul_(inverse_root[:, None]).mul_(inverse_root), scale


def propagate(graph: Tensor, values: Tensor, beta: float) -> Tensor:
    """(I - βS)⁻¹ · values, with the operator's rows scaled to sum to 1, so that values in [0, 1] stay there.

    ‖βS‖ ≤ β, so the inverse is its power series, cut where the terms fall below 1e-4, or in half precision
    below the products' own rounding.
    """
    graph = in_compute_dtype(graph)
    tolerance = _TOLERANCE if graph.dtype.itemsize > 2 else _HALF_TOLERANCE
    start = torch.cat([values, torch.ones_like(values[:, :1])], 1)
    total = start
    for _ in range(math.ceil(math.log(tolerance) / math.log(beta)) - 1 if beta else 0):
        total = torch.add(start, graph @ total, alpha=beta)
    return (total[:, :-1] / total[:, -1:]).clamp(0, 1)


def propagate_from(
    embeddings: Tensor, values: Tensor, references: Tensor, reference_values: Tensor, scale: Tensor, beta: float
) -> Tensor:
    """The same smoothing for samples outside the graph: each leans on fixed references, never on its batch."""
    closeness = distances(embeddings, references) * (-1 / scale)
    return torch.lerp(values, (closeness.softmax(1) @ reference_values).float(), beta).clamp(0, 1)
