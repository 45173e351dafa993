"""How well a map preserves the order of jets at fixed conditions, in any number of dimensions."""

import numpy as np

from unsculpt.core.estimate import Estimate


def estimate_reversed_fraction(before: np.ndarray, after: np.ndarray) -> Estimate:
    """Estimate the fraction of pairs with <T(x) - T(x'), x - x'> < 0, from arrays of shape (D, N).

    It is 0 for a monotone map, such as the gradient of a convex function, and 1 for a reflection
    through a point. In several dimensions it depends on the coordinates.
    """
    products = sum((x[:, None] - x) * (y[:, None] - y) for x, y in zip(before, after, strict=True))
    fractions = np.less(products, 0).sum(axis=1) / (before.shape[1] - 1)
    # Pairs have points in common, so the error is that of a U-statistic.
    return Estimate(float(fractions.mean()), float(2 * fractions.std() / np.sqrt(len(fractions))))


def _compute_ranks(values: np.ndarray) -> np.ndarray:
    """Return the mean rank of each value's ties; importing scipy.stats takes longer than an evaluation."""
    _, tie_indices, tie_counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(tie_counts) - tie_counts / 2)[tie_indices]


def compute_rank_correlation(before: np.ndarray, after: np.ndarray) -> float:
    """Return Spearman's correlation of two arrays of shape (N,); NaN if either is constant."""
    with np.errstate(invalid="ignore"):
        return float(np.corrcoef(_compute_ranks(before), _compute_ranks(after))[0, 1])
