"""Exact statistics of values that arrive in chunks; they do not depend on the chunks' sizes or order."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from unsculpt.core.sentinels import ValueCounts

# The first pass of `compute_quantiles` keeps one in this many values.
MARKER_STRIDE = 128


def add_value_counts(previous: ValueCounts, column: np.ndarray) -> ValueCounts:
    """Return `previous` with the finite values of `column`, shape (N,), counted too."""
    added = ValueCounts.from_column(column)
    if not len(previous):
        return added
    values, indices = np.unique(np.concatenate([previous.values, added.values]), return_inverse=True)
    counts = np.bincount(indices, np.concatenate([previous.counts, added.counts]))
    return ValueCounts(values, counts.astype(np.int64))


def compute_quantiles(
    iterate_values: Callable[[], Iterable[np.ndarray]], levels: Sequence[float]
) -> np.ndarray:
    """Return `np.quantile(values, levels, method="lower")` of finite values in two passes; NaN for none.

    The first pass keeps markers from each sorted chunk, two of which enclose a quantile. The second one
    collects the few values between these two.
    """
    marker_parts = []
    value_count = 0
    for values in iterate_values():
        marker_parts.append(np.sort(values)[MARKER_STRIDE - 1 :: MARKER_STRIDE].copy())
        value_count += len(values)
    if not value_count:
        return np.full(len(levels), np.nan)
    markers = np.sort(np.concatenate([[-np.inf, np.inf], *marker_parts]))
    ranks = np.floor(np.multiply(levels, value_count - 1)).astype(np.int64)
    # A marker stands for MARKER_STRIDE values up to it, and each chunk has fewer than that many others.
    high_indices = ranks // MARKER_STRIDE + 1
    lows = markers[(high_indices - len(marker_parts)).clip(min=0)]
    highs = markers[high_indices.clip(max=len(markers) - 1)]

    enclosed_parts: list[list[np.ndarray]] = [[] for _ in levels]
    for values in iterate_values():
        values = np.sort(values)
        starts = np.searchsorted(values, lows, side="right")
        ranks -= starts
        for parts, start, stop in zip(enclosed_parts, starts, np.searchsorted(values, highs), strict=True):
            parts.append(values[start:stop].copy())
    quantiles = []
    for low, high, parts, rank in zip(lows, highs, enclosed_parts, ranks, strict=True):
        candidates = np.sort(np.concatenate([[low, high], *parts]))
        quantiles.append(candidates[np.clip(rank + 1, 0, len(candidates) - 1)])
    return np.array(quantiles)
