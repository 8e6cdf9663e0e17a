"""Small trained heads."""

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from opendomain.nn.dropout import Dropout

_SLOPE = 0.2


def two_layers(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.LeakyReLU(_SLOPE, inplace=True), nn.Linear(hidden, outputs))


def normalised_layers(inputs: int, hidden: int) -> nn.Sequential:
    """Two layers, each with batch norm and dropout."""
    layers = (
        (nn.Linear(size, hidden), nn.BatchNorm1d(hidden), nn.ReLU(inplace=True), Dropout()) for size in (inputs, hidden)
    )
    return nn.Sequential(*(part for layer in layers for part in layer))


class JointHead(nn.Module):
    """Two layers on a joint representation z ⊕ a.

    The first layer is kept as its two halves, so that z is multiplied once however many kinds of a it is joined to.
    """

    def __init__(self, visual: int, semantic: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.visual = nn.Linear(visual, hidden)
        self.semantic = nn.Linear(semantic, hidden, bias=False) if semantic else None
        self.output = nn.Linear(hidden, outputs)
        if self.semantic is not None:
            with torch.no_grad():  # start as one layer over the joined input would
                self.semantic.weight *= (semantic / (visual + semantic)) ** 0.5
                self.visual.weight *= (visual / (visual + semantic)) ** 0.5

    def forward(self, visual: Tensor, semantic: Tensor | None) -> Tensor:
        """From (samples, visual) and (kinds, samples, semantic) to (kinds, samples, outputs); one kind without a."""
        hidden = self.visual(visual)[None]
        if self.semantic is not None:
            hidden = hidden + self.semantic(semantic)
        return self.output(leaky_relu(hidden, _SLOPE))
