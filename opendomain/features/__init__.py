"""Frozen image and text encoders, and the cache of their outputs."""
