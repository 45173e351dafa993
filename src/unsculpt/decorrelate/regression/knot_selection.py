"""Selection of spline knots by backward elimination.

Each superfluous knot adds variance to the fit and each missing one adds bias. So quantiles of the scores
are first fitted with too many knots, and the insignificant knots are removed one at a time.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.interpolate import BSpline

from unsculpt.core.weighted_stats import compute_weighted_quantile
from unsculpt.decorrelate.regression.moments import fit_moments, sum_by_node
from unsculpt.decorrelate.regression.splines import DEGREE, SplineBasis, evaluate_splines, pad_knots

PILOT_LEVELS = np.array([0.03, 0.2, 0.5, 0.8, 0.95, 0.99])
PILOT_ROW_COUNT = 100_000
MAX_KNOT_COUNT = 64
# Bounds the cost of two conditions, whose basis is a product.
MAX_BASIS_SIZE = 140
# A knot is retained if removing it raises the chi-square of the average quantile curve by more than this.
MIN_KNOT_CHI2 = 2.0


class KnotSet(NamedTuple):
    """The interior knots of one axis, and the chi-square of the least significant one."""

    knots: np.ndarray
    min_chi2: float


def choose_basis(
    coordinates: np.ndarray, positions: np.ndarray, weights: np.ndarray, grid_shape: list[int]
) -> SplineBasis:
    """Choose the basis for `coordinates` (dimensions, rows) at grid `positions` (axes, rows)."""
    knot_sequences = [
        _eliminate_knots(coordinates, row, weights, node_count)
        for row, node_count in zip(positions, grid_shape, strict=True)
    ]
    knot_sets = [next(sequence) for sequence in knot_sequences]
    while True:
        axis = min(range(len(knot_sets)), key=lambda index: knot_sets[index].min_chi2)
        basis_size = math.prod(len(knot_set.knots) + DEGREE + 1 for knot_set in knot_sets)
        if knot_sets[axis].min_chi2 > MIN_KNOT_CHI2 and basis_size <= MAX_BASIS_SIZE:
            axes = zip(knot_sets, grid_shape, strict=True)
            return SplineBasis(
                [evaluate_splines(knot_set.knots, node_count) for knot_set, node_count in axes]
            )
        knot_sets[axis] = next(knot_sequences[axis])


def _eliminate_knots(
    coordinates: np.ndarray, positions: np.ndarray, weights: np.ndarray, node_count: int
) -> Iterator[KnotSet]:
    """Yield the knots of one axis, each time without the least significant one, until none is left."""
    node_indices = np.rint(positions * (node_count - 1)).astype(np.intp)
    knots = _generate_candidate_knots(np.bincount(node_indices, weights, node_count))
    basis = SplineBasis([evaluate_splines(knots, node_count)])
    curves, precisions = _estimate_pilot_quantiles(coordinates, node_indices, weights, basis)
    coefficient_covariance = np.linalg.inv(basis.compute_gram_matrix(precisions) + 1e-3 * basis.roughness)
    coefficients = np.einsum("cij,cj->ci", coefficient_covariance, (curves * precisions) @ basis.values)

    # A knot has no effect exactly when the third derivative is continuous there.
    edges = np.concatenate([[0], knots, [1]])
    splines = BSpline(pad_knots(knots), np.eye(basis.size), DEGREE)
    jump_matrix = np.diff(splines((edges[:-1] + edges[1:]) / 2, nu=DEGREE), axis=0)
    jumps = coefficients @ jump_matrix.T
    covariance = jump_matrix @ coefficient_covariance @ jump_matrix.T
    while len(knots):
        chi2 = (jumps**2 / np.diagonal(covariance, axis1=1, axis2=2)).mean(axis=0)
        index = chi2.argmin()
        yield KnotSet(knots, chi2[index])
        # Condition the other jumps on this one being zero.
        gain = covariance[:, index] / covariance[:, index, index, None]
        jumps = jumps - gain * jumps[:, index, None]
        covariance = covariance - gain[:, :, None] * covariance[:, None, index]
        remaining_mask = np.arange(len(knots)) != index
        knots = knots[remaining_mask]
        jumps = jumps[:, remaining_mask]
        covariance = covariance[:, remaining_mask][:, :, remaining_mask]
    yield KnotSet(knots, np.inf)


def _generate_candidate_knots(counts: np.ndarray) -> np.ndarray:
    """Return knots halfway between even spacing and equal populations, and at least two nodes apart."""
    node_count = len(counts)
    total = counts.sum()
    knot_count = int(min(2.5 * total**0.25, MAX_KNOT_COUNT, node_count / 2))
    cumulative = (np.cumsum(counts) / total + np.linspace(0, 1, node_count)) / 2
    node_indices = np.searchsorted(cumulative, np.arange(1, knot_count + 1) / (knot_count + 1))
    return np.unique((node_indices // 2 * 2).clip(2, node_count - 3)) / (node_count - 1)


def _estimate_pilot_quantiles(
    coordinates: np.ndarray, node_indices: np.ndarray, weights: np.ndarray, basis: SplineBasis
) -> tuple[np.ndarray, np.ndarray]:
    """Return first-order quantiles and their inverse variances, shape (dimensions * levels, nodes)."""
    counts = np.bincount(node_indices, weights, basis.node_count)
    moments = fit_moments(coordinates, node_indices, weights, basis)
    residuals = moments.standardize_coordinates(coordinates, node_indices)
    window = np.minimum(PILOT_LEVELS, 1 - PILOT_LEVELS) / 2
    window_levels = PILOT_LEVELS + window * np.array([[-1], [0], [1]])
    levels = PILOT_LEVELS[:, None]
    curves = []
    precisions = []
    for residual, mean, std in zip(residuals, moments.mean, moments.std, strict=True):
        low, cuts, high = compute_weighted_quantile(
            residual[:PILOT_ROW_COUNT], window_levels, weights[:PILOT_ROW_COUNT]
        )
        density = (2 * window / np.maximum(high - low, 1e-3))[:, None]
        weights_below = sum_by_node(residual <= cuts[:, None], node_indices, weights, basis.node_count)
        fractions_below = weights_below / np.maximum(counts, 1e-30)
        quantiles = cuts[:, None] + (levels - fractions_below) / density
        scale = std.mean()
        curves.append((mean - mean.mean() + std * quantiles) / scale)
        precisions.append(counts * (density * scale / std) ** 2 / (levels * (1 - levels)))
    return np.concatenate(curves), np.concatenate(precisions)
