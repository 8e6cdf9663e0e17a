"""Showing a run: the table that ends it, and its page."""
