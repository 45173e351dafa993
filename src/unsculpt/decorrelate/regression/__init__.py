"""Smooth functions of the conditions."""
