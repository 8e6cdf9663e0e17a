"""Sparse nearest-neighbour graphs."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize


class NeighbourGraph(NamedTuple):
    """Edges grouped by the node that they lead from; each node's weights sum to 1."""

    neighbours: Tensor
    offsets: Tensor
    weights: Tensor

    def smooth(self, values: Tensor, share: float | Tensor, rounds: int = 6) -> Tensor:
        """Diffuse `values`, with `share` of each result coming from the neighbours (personalised PageRank)."""
        result = values
        for _ in range(rounds):
            around = embedding_bag(self.neighbours, result, self.offsets, mode="sum", per_sample_weights=self.weights)
            result = torch.lerp(values, around, share)
        return result


def neighbour_graph(points: Tensor, count: int, mutual: float = 0.0, power: float = 1.0) -> NeighbourGraph:
    """Join each unit vector to its `count` nearest, by their cosine to this `power`.

    An edge that only one end chose loses `mutual` of its weight.
    """
    similarity = (points @ points.T).fill_diagonal_(-2)
    weights, nearest = similarity.topk(max(1, min(count, len(points) - 1)))
    own = torch.arange(len(points), device=points.device)[:, None].expand_as(nearest)
    returned = (nearest[nearest] == own[..., None]).any(2)
    weights = (weights.clamp(min=0) ** power).clamp(min=1e-6) * torch.where(returned, 1.0, (1 - mutual) / 2)
    # A one-sided edge is added in the other direction too.
    starts = torch.cat([own.flatten(), nearest[~returned]])
    ends = torch.cat([nearest.flatten(), own[~returned]])
    weights = torch.cat([weights.flatten(), weights[~returned]])
    weights = weights / weights.new_zeros(len(points)).index_add_(0, starts, weights)[starts]
    order = starts.argsort(stable=True)
    return NeighbourGraph(ends[order], torch.searchsorted(starts[order], own[:, 0].contiguous()), weights[order])


def laplacian(points: Tensor, count: int) -> Tensor:
    """D − A, sparse and in float64, for the symmetric part A of the neighbour graph. Degrees are 1 on average."""
    graph, size = neighbour_graph(normalize(points), count, mutual=0.5), len(points)
    starts = torch.searchsorted(graph.offsets, torch.arange(len(graph.neighbours)), right=True) - 1
    ends, halves = graph.neighbours, graph.weights.double() / 2
    places = torch.stack([torch.cat([starts, ends, starts, ends]), torch.cat([starts, ends, ends, starts])])
    entries = torch.cat([halves, halves, -halves, -halves])
    return torch.sparse_coo_tensor(places, entries, (size, size), check_invariants=False).coalesce()
