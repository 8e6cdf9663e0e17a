"""Losses as pure functions. They select samples by masks, so shapes are fixed and nothing waits for the device."""

from opendomain.losses.alignment import partial_alignment
from opendomain.losses.classification import attribute_loss, joint_classification, masked_mean, soft_cross_entropy

__all__ = ["attribute_loss", "joint_classification", "masked_mean", "partial_alignment", "soft_cross_entropy"]
