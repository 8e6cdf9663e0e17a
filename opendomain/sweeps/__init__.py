"""Sweeps: a file in W&B's format, the trials that it stands for, and where they run. None of it imports torch."""
