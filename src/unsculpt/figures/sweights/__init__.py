"""Figures of mass fits, sWeights and classifiers trained on them."""
