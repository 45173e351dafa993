"""The metrics of raw and flat scores, and of a fitted map, computed from arrays."""
