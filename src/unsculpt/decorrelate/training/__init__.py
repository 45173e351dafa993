"""Optimization of the networks."""
