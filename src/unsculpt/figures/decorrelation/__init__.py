"""Figures of the sculpting and the separation of scores."""
