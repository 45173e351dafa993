"""Smooth functions of each feature, ordered from the smoothest: the Demmler-Reinsch basis.

Smoothness is measured in the feature's normal score, so it depends neither on the unit nor on long tails.
"""

import numpy as np
from scipy.linalg import eigh
from scipy.special import ndtr, ndtri

from unsculpt.splot.classifiers.predictors import SplineBasis

SEGMENT_COUNT = 26
MAX_NORMAL_SCORE = 3.25
FUNCTION_COUNT = 16


def build_spline_basis(features: np.ndarray) -> tuple[SplineBasis, np.ndarray]:
    """Return functions that are orthonormal on `features`, shape (N, F), and their smoothness, shape (F, M).

    The first function is the normal score. The smoothness is the inverse of the integrated squared second
    derivative, and 1 for the first two functions. It is 0 for the padding of a feature with few values.
    """
    feature_count = features.shape[1]
    basis = SplineBasis(
        starts=np.zeros((feature_count, SEGMENT_COUNT)),
        widths=np.ones((feature_count, SEGMENT_COUNT)),
        increments=np.zeros((feature_count, FUNCTION_COUNT, SEGMENT_COUNT), np.float32),
        intercepts=np.zeros((feature_count, FUNCTION_COUNT), np.float32),
    )
    smoothness = np.zeros((feature_count, FUNCTION_COUNT))
    levels = ndtr(np.linspace(-MAX_NORMAL_SCORE, MAX_NORMAL_SCORE, SEGMENT_COUNT + 1))
    for index, column in enumerate(features.T):
        column = np.sort(column).astype(float)
        knots = np.unique(np.quantile(column, levels, method="nearest"))
        segment_count = len(knots) - 1
        if segment_count == 0:
            continue
        values, column_smoothness = _compute_knot_values(column, knots)
        basis.starts[index, :segment_count] = knots[:-1]
        basis.widths[index, :segment_count] = np.diff(knots)
        basis.increments[index, : len(values), :segment_count] = np.diff(values)
        basis.intercepts[index, : len(values)] = values[:, 0]
        smoothness[index, : len(values)] = column_smoothness
    return basis, smoothness


def _compute_knot_values(sorted_column: np.ndarray, knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each function at the `knots`, shape (functions, knots), and its smoothness."""
    rank_sums = np.searchsorted(sorted_column, knots) + np.searchsorted(sorted_column, knots, side="right")
    scores = ndtri(rank_sums / (2 * len(sorted_column)))
    identity = np.eye(len(knots))
    hat_functions = np.array([np.interp(sorted_column, knots, values) for values in identity])
    gram = hat_functions @ hat_functions.T / len(sorted_column)
    slopes = np.diff(identity, axis=0) / np.diff(scores)[:, None]
    curvatures = np.diff(slopes, axis=0) / np.sqrt((scores[2:] - scores[:-2]) / 2)[:, None]
    roughness, eigenvectors = eigh(curvatures.T @ curvatures, gram)
    # The first two eigenvectors are an arbitrary basis of the constant and the normal score.
    scores -= gram.sum(axis=0) @ scores
    values = np.vstack([scores / np.sqrt(scores @ gram @ scores), eigenvectors.T[2:]])
    smoothness = np.append(1, roughness[2:3] / roughness[2:])
    return values[:FUNCTION_COUNT], smoothness[:FUNCTION_COUNT]
