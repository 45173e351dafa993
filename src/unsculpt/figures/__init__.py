"""Figures of results; nothing here computes a statistic."""
