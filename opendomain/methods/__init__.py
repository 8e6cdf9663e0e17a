"""The methods, each a LightningModule."""

from opendomain.methods.base import Method
from opendomain.methods.baselines.source_only import SourceOnly
from opendomain.methods.checkpoints import load_method
from opendomain.methods.srosda import SROSDA

__all__ = ["SROSDA", "Method", "SourceOnly", "load_method"]
