"""Pass and fail mass histograms, the pyhf workspace that is built from them, and its limits."""
