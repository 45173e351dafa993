"""The area under the ROC curve, with support for ties and negative weights."""

import numpy as np
from numpy.typing import ArrayLike

from unsculpt.core.estimate import Estimate
from unsculpt.errors import InputError
from unsculpt.metrics.weight_sums import WeightSums
from unsculpt.utils.validation import as_vector, as_weights


def _compute_auc_and_residuals(
    signal_sums: np.ndarray, background_sums: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the AUC of sums of weights by increasing score, and its derivatives by each class's weights."""
    signal_total, background_total = signal_sums.sum(), background_sums.sum()
    background_below = (np.cumsum(background_sums) - background_sums / 2) / background_total
    signal_above = 1 - (np.cumsum(signal_sums) - signal_sums / 2) / signal_total
    auc = float(signal_sums @ background_below / signal_total)
    return auc, (background_below - auc) / signal_total, (signal_above - auc) / background_total


def compute_auc_and_influence(
    score: np.ndarray, signal_weights: np.ndarray, background_weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the weighted fraction of correctly ordered signal-background pairs, and each row's influence.

    All arrays have shape (N,). Counting pairs avoids the ROC curve, which is not monotone with negative
    weights. The sum of the squared influences is DeLong's variance.
    """
    tie_indices = np.unique(score, return_inverse=True)[1]
    auc, signal_residuals, background_residuals = _compute_auc_and_residuals(
        np.bincount(tie_indices, signal_weights), np.bincount(tie_indices, background_weights)
    )
    influence = signal_weights * signal_residuals[tie_indices]
    return auc, influence + background_weights * background_residuals[tie_indices]


def estimate_binned_auc(signal: WeightSums, background: WeightSums) -> Estimate:
    """Estimate the AUC from two histograms of the score; jets in one bin count as tied."""
    auc, signal_residuals, background_residuals = _compute_auc_and_residuals(
        signal.weights, background.weights
    )
    variance = signal.squares @ signal_residuals**2 + background.squares @ background_residuals**2
    return Estimate(auc, float(np.sqrt(variance)))


def sweighted_auc(score: ArrayLike, signal_weight: ArrayLike, background_weight: ArrayLike) -> Estimate:
    """Estimate the AUC when every row counts as signal with one weight and as background with another.

    Parameters
    ----------
    score : array_like of shape (N,)
        Classifier output; higher is more signal-like. Tied pairs count as one half.
    signal_weight, background_weight : array_like of shape (N,)
        Weights of each row in the two classes, such as its sWeights. They may be negative.

    Returns
    -------
    Estimate
        The AUC and its standard error, by DeLong's method.

    Raises
    ------
    InputError
        If the lengths differ, a score is NaN, a weight is not finite, or the weights of either class
        do not have a positive sum.
    """
    score = as_vector(score, "score")
    signal_weights = _as_class_weights(signal_weight, "signal_weight", len(score))
    background_weights = _as_class_weights(background_weight, "background_weight", len(score))
    if nan_count := np.count_nonzero(np.isnan(score)):
        raise InputError(f"score must not be NaN, got {nan_count} NaN values")
    if invalid_count := np.count_nonzero(~np.isfinite(signal_weights + background_weights)):
        raise InputError(f"the AUC requires finite weights, got NaN or infinity in {invalid_count} rows")
    if signal_weights.sum() <= 0 or background_weights.sum() <= 0:
        raise InputError(
            "the AUC requires signal and background weights with positive sums, "
            f"got {signal_weights.sum():g} and {background_weights.sum():g}"
        )
    auc, influence = compute_auc_and_influence(score, signal_weights, background_weights)
    return Estimate(auc, float(np.linalg.norm(influence)))


def _as_class_weights(weights: ArrayLike | None, name: str, row_count: int) -> np.ndarray:
    """Convert the parameter `name` to shape (row_count,); None gives ones."""
    vector = np.ones(row_count) if weights is None else as_vector(weights, name)
    if len(vector) != row_count:
        raise InputError(f"score has {row_count} rows but {name} has {len(vector)}")
    return vector


def weighted_auc(labels: ArrayLike, score: ArrayLike, sample_weight: ArrayLike | None = None) -> Estimate:
    """Estimate the AUC of label 1 against label 0.

    Parameters
    ----------
    labels : array_like of shape (N,)
        1 for signal and 0 for background.
    score : array_like of shape (N,)
        Classifier output; higher is more signal-like. Tied pairs count as one half.
    sample_weight : array_like of shape (N,), optional
        Event weights, which may be negative. By default all are 1.

    Returns
    -------
    Estimate
        The AUC and its standard error, by DeLong's method.

    Raises
    ------
    InputError
        If the lengths differ, a label is neither 0 nor 1, a score is NaN, a weight is not finite, or
        the weights of either class do not have a positive sum.
    """
    labels = as_vector(labels, "labels")
    score = as_vector(score, "score")
    if len(score) != len(labels):
        raise InputError(f"labels has {len(labels)} rows but score has {len(score)}")
    invalid_labels = labels[~np.isin(labels, (0, 1))]
    if len(invalid_labels):
        raise InputError(f"labels must be 0 or 1, got {invalid_labels[0]:g}")
    weights = as_weights(sample_weight, len(labels), "labels")
    return sweighted_auc(score, weights * labels, weights * (1 - labels))
