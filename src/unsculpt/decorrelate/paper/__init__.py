"""The recipes of arXiv:2307.05187 as published, kept as the reference for the fast ones."""
