"""Experiment configs. A `--config` path that starts with `experiments/` is looked up here."""
