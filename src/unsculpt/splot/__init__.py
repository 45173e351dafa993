"""Mass fits, sWeights, and classifiers trained on them."""
