"""A histogram of a discriminant that can be merged, and gives quantiles without a predefined range.

The bins are the leading bits of an integer key that preserves the order of the values. Trailing bits are
dropped until at most `MAX_BIN_COUNT` bins are filled, so the bins depend only on the set of values: not on
their order, nor on how they were split into parts.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from unsculpt.core.weighted_stats import compute_stable_quantile

MAX_BIN_COUNT = 2**17


def _compute_keys(values: np.ndarray) -> np.ndarray:
    """Return int64 keys that are logarithmic in the distance to 0 and to +-1, where probabilities cluster."""
    magnitudes = np.abs(values)
    is_large = magnitudes >= 1
    with np.errstate(divide="ignore", invalid="ignore"):
        stretched = np.where(is_large, magnitudes - 1, magnitudes / (1 - magnitudes))
    keys = (stretched.view(np.int64) >> 1) | (is_large.astype(np.int64) << 62)
    return np.where(values < 0, ~keys, keys)


@dataclass(frozen=True)
class ScoreHistogram:
    """The filled bins in ascending order; a new histogram is empty."""

    maxima: np.ndarray = field(default_factory=lambda: np.empty(0))  # the largest value in each bin
    weights: np.ndarray = field(default_factory=lambda: np.empty(0))
    dropped_bit_count: int = 0

    def add_values(self, values: np.ndarray, weights: np.ndarray) -> Self:
        """Return the histogram with further `values`, shape (N,), among which NaN counts as -inf."""
        if not len(values):
            return self
        values = np.concatenate([self.maxima, np.where(np.isnan(values), -np.inf, values)])
        order = np.argsort(values)
        values, weights = values[order], np.concatenate([self.weights, weights])[order]
        keys = _compute_keys(values)
        # Two neighbors share a bin once all bits in which their keys differ are dropped.
        differences = (keys[1:] ^ keys[:-1]).view(np.uint64)
        bit_count = self.dropped_bit_count
        if len(differences) >= MAX_BIN_COUNT:
            largest_merged = np.partition(differences, -MAX_BIN_COUNT)[-MAX_BIN_COUNT]
            bit_count = max(bit_count, int(largest_merged).bit_length())
        starts = np.flatnonzero(np.concatenate([[1], differences >> np.uint64(bit_count) != 0]))
        maxima = values[np.append(starts[1:], len(values)) - 1]
        return type(self)(maxima, np.add.reduceat(weights, starts), bit_count)

    def add_histogram(self, other: Self, scale: float = 1) -> Self:
        """Return the sum of this histogram and `scale` times `other`."""
        coarse = replace(self, dropped_bit_count=max(self.dropped_bit_count, other.dropped_bit_count))
        return coarse.add_values(other.maxima, scale * other.weights)

    def compute_quantile(self, level: float) -> float:
        """Return the smallest bin maximum at or below which a fraction `level` of the weight lies."""
        return float(compute_stable_quantile(self.maxima, level, self.weights))
