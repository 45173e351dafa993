"""How far the pass rate of a cut is from constant across bins."""

import numpy as np

MIN_EXPECTED_COUNT = 5


def compute_pass_rate_chi2(
    pass_mask: np.ndarray, bin_indices: np.ndarray, weights: np.ndarray | None = None
) -> tuple[float, int]:
    """Return `compute_binned_chi2` of single jets; all arguments have shape (N,)."""
    weights = np.ones(len(pass_mask)) if weights is None else weights
    return compute_binned_chi2(
        *(np.bincount(bin_indices, terms) for terms in (weights * pass_mask, weights, weights**2))
    )


def compute_binned_chi2(passing: np.ndarray, total: np.ndarray, variances: np.ndarray) -> tuple[float, int]:
    """Return the chi-square against a constant pass rate, and its degrees of freedom.

    `variances` holds the sums of squared weights of `total`. Bins that expect fewer than five effective jets
    on either side of the cut are excluded; if fewer than two remain, the result is (NaN, 0).
    """
    rate = passing.sum() / total.sum()
    bin_mask = (total > 0) & (total**2 * min(rate, 1 - rate) >= MIN_EXPECTED_COUNT * variances)
    if bin_mask.sum() < 2:
        return np.nan, 0
    squared_pulls = (passing - rate * total)[bin_mask] ** 2 / (variances[bin_mask] * rate * (1 - rate))
    return float(squared_pulls.sum()), int(bin_mask.sum() - 1)


def compute_chi2_floor(ndf: float, test_to_fit_ratio: float) -> tuple[float, float]:
    """Return the highest mean chi2/ndf of an unbiased map, and its standard deviation.

    The fit sample's noise adds at most `test_to_fit_ratio`, the ratio of the two row counts. Cuts share their
    jets, so their average is taken to scatter as much as a single one with `ndf` degrees of freedom.
    """
    floor = 1 + test_to_fit_ratio
    return floor, float(floor * np.sqrt(2 / ndf))
