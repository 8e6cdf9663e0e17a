"""The first pseudo labels: which target samples belong to which seen class, and which to novel groups."""

from opendomain.separation.pseudo_labels import PseudoLabels

__all__ = ["PseudoLabels"]
