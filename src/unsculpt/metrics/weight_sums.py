"""Sums of weights in bins, which can be added over chunks of jets."""

from typing import Any, NamedTuple, Self

import numpy as np


def find_bin_indices(inner_edges: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the bin of each value; the outer of the B bins are open, and a non-finite value gets B."""
    indices = np.searchsorted(inner_edges, values, "right")
    indices[~np.isfinite(values)] = len(inner_edges) + 1
    return indices


class WeightSums(NamedTuple):
    """The sums of w, |w|, w^2 and w |w| over the jets of each bin, as arrays of one shape."""

    weights: np.ndarray
    magnitudes: np.ndarray
    squares: np.ndarray
    signed_squares: np.ndarray

    @classmethod
    def from_jets(cls, bin_indices: np.ndarray, weights: np.ndarray, bin_count: int) -> Self:
        """Sum `weights` by bin; indices from `bin_count` on are ignored."""

        def sum_terms(terms: np.ndarray) -> np.ndarray:
            return np.bincount(bin_indices, terms, bin_count)[:bin_count]

        sums, squares = sum_terms(weights), sum_terms(weights**2)
        if weights.min(initial=0) >= 0:
            return cls(sums, sums, squares, squares)
        magnitudes = np.abs(weights)
        return cls(sums, sum_terms(magnitudes), squares, sum_terms(weights * magnitudes))

    def sum_rows(self, rows: Any = slice(None)) -> Self:
        """Return the sum over `rows`, an index of the first axis."""
        return type(self)(*(sums[rows].sum(axis=0) for sums in self))

    def merge_bins(self, starts: np.ndarray) -> Self:
        return type(self)(*(np.add.reduceat(sums, starts) for sums in self))
