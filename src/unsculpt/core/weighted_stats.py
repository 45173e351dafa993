"""Statistics of samples whose weights may be negative."""

import numpy as np

BALANCED_LEVELS = np.linspace(0.001, 0.999, 500)
# With equal weights a cumulative sum can hit a level exactly; rounding must not decide the result.
LEVEL_FACTOR = 1 - 1e-9


def compute_effective_counts(weight_sums: np.ndarray, squared_weight_sums: np.ndarray) -> np.ndarray:
    """Return (sum w)^2 / sum w^2 for each bin; 0 where the sum of weights is not positive."""
    return weight_sums.clip(min=0) ** 2 / np.where(squared_weight_sums > 0, squared_weight_sums, 1)


def compute_effective_size(weights: np.ndarray) -> float:
    """Return the number of unweighted rows with the statistical precision of `weights`, shape (N,)."""
    return float(compute_effective_counts(weights.sum(), np.square(weights).sum()))


def compute_root_mean_square(deviations: np.ndarray) -> np.ndarray:
    """Return the root mean square along the first axis, such as that of replicas about their nominal map."""
    return np.sqrt(np.mean(np.square(deviations), axis=0))


def compute_monotone_cumsum(weights: np.ndarray) -> np.ndarray:
    """Return the cumulative maximum of the cumulative sum, shape (N + 1,), starting at 0."""
    return np.maximum.accumulate(np.concatenate([[0], np.cumsum(weights)]))


def compute_weighted_quantile(
    values: np.ndarray, level: float | np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Return the smallest of `values` at or below which a fraction `level` of the weight lies.

    `values` and `weights` have shape (N,); the result has the shape of `level`.
    """
    order = np.argsort(values)
    sorted_weights = np.ones(len(values)) if weights is None else weights[order]
    # The same sequential sum as the cumulative one, so that a level of 1 reaches its last element exactly.
    total = np.cumsum(sorted_weights)[-1]
    index = np.searchsorted(compute_monotone_cumsum(sorted_weights)[1:], np.multiply(level, total))
    return values[order[np.minimum(index, len(values) - 1)]]


def compute_stable_quantile(values: np.ndarray, level: float | np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return a `compute_weighted_quantile` that does not depend on the order in which weights were summed."""
    return compute_weighted_quantile(values, np.multiply(level, LEVEL_FACTOR), weights)


def compute_balanced_points(values: np.ndarray, point_count: int) -> np.ndarray:
    """Return points from the 0.1 % to the 99.9 % quantile of `values`.

    Their spacing is halfway between equal widths and equal populations, to resolve both bulk and tail.
    """
    quantiles = np.quantile(np.sort(values), BALANCED_LEVELS)
    coordinates = BALANCED_LEVELS + (quantiles - quantiles[0]) / (np.ptp(quantiles) or 1)
    return np.interp(np.linspace(0, 2, point_count), coordinates, quantiles)


def compute_equal_population_edges(values: np.ndarray, bin_count: int) -> np.ndarray:
    """Return the `bin_count` - 1 inner edges of bins that hold equal numbers of `values`."""
    return np.quantile(values, np.arange(1, bin_count) / bin_count)
