"""Figures of how a three-class map moves points."""
