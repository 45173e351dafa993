"""Cubic B-splines on the condition grid, and penalized regression on them."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy.interpolate import BSpline

DEGREE = 3


def pad_knots(interior_knots: np.ndarray) -> np.ndarray:
    """Return the knot vector of splines that are clamped at 0 and 1."""
    return np.concatenate([np.zeros(DEGREE + 1), interior_knots, np.ones(DEGREE + 1)])


def evaluate_splines(interior_knots: np.ndarray, node_count: int) -> np.ndarray:
    """Return the splines of one axis at evenly spaced nodes, shape (node_count, splines)."""
    return BSpline.design_matrix(np.linspace(0, 1, node_count), pad_knots(interior_knots), DEGREE).toarray()


def evaluate_uniform_splines(positions: np.ndarray, spline_count: int) -> np.ndarray:
    """Return splines of equal shape at `positions` in [0, 1], shape (positions, spline_count)."""
    knots = np.arange(-DEGREE, spline_count + 1) / (spline_count - DEGREE)
    return BSpline.design_matrix(positions.clip(0, 1), knots, DEGREE).toarray()


@dataclass(frozen=True)
class SplineBasis:
    """The tensor product of the splines of each axis; a sum could not describe a peak that moves with pT."""

    axis_values: list[np.ndarray]  # one result of `evaluate_splines` per axis

    @cached_property
    def values(self) -> np.ndarray:
        """The basis functions at the nodes, shape (node_count, size)."""
        return reduce(np.kron, self.axis_values)

    @property
    def node_count(self) -> int:
        return self.values.shape[0]

    @property
    def size(self) -> int:
        """The number of basis functions."""
        return self.values.shape[1]

    @cached_property
    def roughness(self) -> np.ndarray:
        """The quadratic form that sums the squared differences of neighboring coefficients."""
        identities = [np.eye(values.shape[1]) for values in self.axis_values]
        total = np.zeros((self.size, self.size))
        for axis, identity in enumerate(identities):
            differences = np.diff(identity, axis=0)
            factors: list[np.ndarray] = list(identities)
            factors[axis] = differences.T @ differences
            total += reduce(np.kron, factors)
        return total

    def compute_gram_matrix(self, weights: np.ndarray) -> np.ndarray:
        """Return the sum over nodes of weight * B B^T, shape (..., size, size), for weights (..., nodes)."""
        axis_count = len(self.axis_values)
        total = weights.reshape(-1, *(len(values) for values in self.axis_values))
        for values in self.axis_values:
            total = np.tensordot(total, values[:, :, None] * values[:, None], (1, 0))
        order = [0, *range(1, 2 * axis_count, 2), *range(2, 2 * axis_count + 1, 2)]
        return total.transpose(order).reshape(*weights.shape[:-1], self.size, self.size)

    def fit_curves(self, sums: np.ndarray, weights: np.ndarray, smoothing_penalty: float) -> np.ndarray:
        """Return penalized least-squares curves through `sums` / `weights`; all have shape (..., nodes)."""
        normal_matrix = self.compute_gram_matrix(weights) + smoothing_penalty * self.roughness
        return np.linalg.solve(normal_matrix, (sums @ self.values)[..., None])[..., 0] @ self.values.T
