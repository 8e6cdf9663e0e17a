"""Graphs over samples, and propagation along them."""
