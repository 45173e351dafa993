"""The mean and covariance of the coordinates as smooth functions of the conditions.

`coordinates` has shape (dimensions, rows); `node_indices` and `weights` have shape (rows,).
"""

from dataclasses import dataclass

import numpy as np

from unsculpt.decorrelate.regression.splines import SplineBasis

# Penalties on the differences of neighboring spline coefficients, in jets; they matter where data are scarce.
MEAN_SMOOTHING_PENALTY = 0.1
VARIANCE_SMOOTHING_PENALTY = 2.0
CORRELATION_SMOOTHING_PENALTY = 10.0
OUTLIER_SIGMAS = 4.0
MIN_LOG_VARIANCE = -14.0
MIN_CORRELATION_EIGENVALUE = 1e-3
FISHER_SCORING_STEP_COUNT = 8


@dataclass(frozen=True)
class Moments:
    """The mean and the standard deviation of each coordinate at each node."""

    mean: np.ndarray  # (dimensions, nodes)
    std: np.ndarray

    def standardize_coordinates(self, coordinates: np.ndarray, node_indices: np.ndarray) -> np.ndarray:
        return (coordinates - self.mean.take(node_indices, axis=1)) / self.std.take(node_indices, axis=1)


def sum_by_node(
    values: np.ndarray, node_indices: np.ndarray, weights: np.ndarray, node_count: int
) -> np.ndarray:
    """Return the weighted sums of `values`, shape (K, rows), at each node: shape (K, node_count)."""
    return np.array([np.bincount(node_indices, weights * row, node_count) for row in values])


def fit_moments(
    coordinates: np.ndarray, node_indices: np.ndarray, weights: np.ndarray, basis: SplineBasis
) -> Moments:
    """Fit a Gaussian regression twice, with outliers clipped so that they cannot set the scale."""
    counts = np.bincount(node_indices, weights, basis.node_count)
    inclusive_mean = coordinates.mean(axis=1, keepdims=True)
    inclusive_std = coordinates.std(axis=1, keepdims=True)
    values = (coordinates - inclusive_mean) / inclusive_std
    mean = np.zeros((len(values), basis.node_count))
    log_variance = np.zeros_like(mean)
    for _ in range(2):
        limit = OUTLIER_SIGMAS * np.exp(log_variance / 2)
        lower = (mean - limit).take(node_indices, axis=1)
        upper = (mean + limit).take(node_indices, axis=1)
        clipped = values.clip(lower, upper)
        sums = sum_by_node(clipped, node_indices, weights, basis.node_count)
        squared_sums = sum_by_node(clipped**2, node_indices, weights, basis.node_count)
        for _ in range(FISHER_SCORING_STEP_COUNT):
            precision = np.exp(-log_variance)
            mean = basis.fit_curves(sums * precision, counts * precision, MEAN_SMOOTHING_PENALTY)
            excess = (squared_sums - 2 * mean * sums + mean**2 * counts) * precision - counts
            # Fisher scoring overshoots where the variance is far too small, hence the upper bound.
            response = counts * log_variance + np.minimum(excess, OUTLIER_SIGMAS**2 * counts)
            proposal = basis.fit_curves(response, counts, VARIANCE_SMOOTHING_PENALTY)
            log_variance = np.maximum(log_variance + (proposal - log_variance).clip(-1, 1), MIN_LOG_VARIANCE)
    return Moments(inclusive_mean + inclusive_std * mean, inclusive_std * np.exp(log_variance / 2))


def fit_covariance(
    coordinates: np.ndarray,
    node_indices: np.ndarray,
    weights: np.ndarray,
    basis: SplineBasis,
    moments: Moments,
) -> np.ndarray:
    """Return positive definite covariance matrices, shape (nodes, dimensions, dimensions)."""
    counts = np.bincount(node_indices, weights, basis.node_count)
    residuals = moments.standardize_coordinates(coordinates, node_indices)
    residuals = residuals.clip(-OUTLIER_SIGMAS, OUTLIER_SIGMAS)
    sums = np.array(
        [sum_by_node(residuals, node_indices, weights * row, basis.node_count) for row in residuals]
    )
    smoothed = basis.fit_curves(sums, counts, CORRELATION_SMOOTHING_PENALTY)
    eigenvalues, eigenvectors = np.linalg.eigh(smoothed.T)
    correlation = (eigenvectors * eigenvalues.clip(min=MIN_CORRELATION_EIGENVALUE)[:, None]) @ eigenvectors.mT
    return correlation * moments.std.T[:, :, None] * moments.std.T[:, None]
