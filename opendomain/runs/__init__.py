"""A run's folder, its tracking, and the files that it leaves."""

from opendomain.runs.results import Results
from opendomain.runs.tracking import Tracker

__all__ = ["Results", "Tracker"]
