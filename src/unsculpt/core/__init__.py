"""NumPy code that several packages share."""
