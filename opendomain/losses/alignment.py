"""Losses that bring the two domains together."""

from torch import Tensor

from opendomain.graph.distances import distances


def partial_alignment(embeddings: Tensor, labels: Tensor, prototypes: Tensor, repulsion: float = 1.0) -> Tensor:
    """SR-OSDA's L_R for each sample: the distance to its own prototype, less `repulsion` × the mean to the others."""
    distance = distances(embeddings, prototypes)
    own = distance.gather(1, labels[:, None])[:, 0]
    return own - repulsion * (distance.sum(1) - own) / max(len(prototypes) - 1, 1)
