"""Classifiers that train on sWeighted data."""
