"""Discover's steps: sampling both domains, weighing the cues of novelty, grouping what is novel, and naming it."""
