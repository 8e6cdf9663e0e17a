"""SR-OSDA's attribute propagation over a dense graph of visual similarity."""

import math

import torch
from torch import Tensor

_TOLERANCE = 1e-3


def squared_distances(rows: Tensor, columns: Tensor) -> Tensor:
    """In float32. Both sides are centred first, so that a half-precision product doesn't cancel away the result."""
    centre = columns.detach().mean(0)
    rows, columns = rows - centre, columns - centre
    lengths = [torch.linalg.vector_norm(side, dim=1, dtype=torch.float32).square() for side in (rows, columns)]
    return (lengths[0][:, None] + lengths[1]).sub_(rows @ columns.T, alpha=2)


@torch.no_grad()
def visual_graph(embeddings: Tensor) -> tuple[Tensor, Tensor]:
    """S = D^-½ A D^-½, for A = exp(-d / σ) without self-loops; and σ, the deviation of the distances d."""
    distance = squared_distances(embeddings, embeddings).clamp_(min=0).sqrt_().fill_diagonal_(0)
    scale = distance.std(correction=0).clamp(min=1e-6)
    affinity = distance.div_(-scale).clamp_(min=-60).exp_().fill_diagonal_(0)
    inverse_root = affinity.sum(1).clamp(min=1e-30).rsqrt()
    return affinity.mul_(inverse_root[:, None]).mul_(inverse_root), scale


def propagate(graph: Tensor, values: Tensor, beta: float) -> Tensor:
    """(I - βS)⁻¹ · values, with the operator's rows scaled to sum to 1, so that values in [0, 1] stay there.

    ‖βS‖ ≤ β, so the inverse is its power series, cut where the terms fall below a thousandth.
    """
    if torch.is_autocast_enabled(graph.device.type):
        graph = graph.to(torch.get_autocast_dtype(graph.device.type))  # once, not for each term
    start = torch.cat([values, torch.ones_like(values[:, :1])], 1)
    total = start
    for _ in range(math.ceil(math.log(_TOLERANCE) / math.log(beta)) - 1 if beta else 0):
        total = torch.add(start, graph @ total, alpha=beta)
    return (total[:, :-1] / total[:, -1:]).clamp(0, 1)


def propagate_from(
    embeddings: Tensor, values: Tensor, references: Tensor, reference_values: Tensor, scale: Tensor, beta: float
) -> Tensor:
    """The same smoothing for samples outside the graph: each leans on fixed references, never on its batch."""
    closeness = squared_distances(embeddings, references).clamp_(min=0).sqrt_().div_(-scale)
    return torch.lerp(values, (closeness.softmax(1) @ reference_values).float(), beta).clamp(0, 1)
