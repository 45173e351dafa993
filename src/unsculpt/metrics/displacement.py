"""The displacement field of a three-class map on the probability triangle, and its smoothness.

A point is the pair of signal probabilities; the background probability is 1 minus their sum.
"""

from collections.abc import Callable

import numpy as np

RELATIVE_PERTURBATION = 0.02
# Takes and returns class probabilities of shape (N, 3), background first.
ProbabilityMap = Callable[[np.ndarray], np.ndarray]


def build_triangle_grid(step_count: int) -> np.ndarray:
    """Return points of shape (N, 2) inside the triangle, spaced by 1 / `step_count`."""
    points = (np.indices((step_count, step_count)).reshape(2, -1).T + 1 / 3) / step_count
    return points[points.sum(axis=1) < 1]


def _to_probabilities(points: np.ndarray) -> np.ndarray:
    return np.column_stack([1 - points.sum(axis=1), points])


def compute_displacement(transform: ProbabilityMap, points: np.ndarray) -> np.ndarray:
    """Return the vectors by which `transform` moves `points`; both have shape (N, 2)."""
    return transform(_to_probabilities(points))[:, 1:] - points


def compute_displacement_change(transform: ProbabilityMap, points: np.ndarray) -> np.ndarray:
    """Return each point's largest change of displacement when one class probability changes by 2 %."""
    probabilities = _to_probabilities(points)
    displacement = compute_displacement(transform, points)
    changes = []
    for factors in 1 + RELATIVE_PERTURBATION * np.vstack([np.eye(3), -np.eye(3)]):
        perturbed = (probabilities * factors)[:, 1:] / (probabilities @ factors)[:, None]
        changes.append(np.linalg.norm(compute_displacement(transform, perturbed) - displacement, axis=1))
    return np.max(changes, axis=0)


def find_crossing_arrows(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return a mask of the arrows that cross another at an obtuse angle, from points of shape (N, 2)."""
    arrows = end - start

    def compute_cross_products(points: np.ndarray) -> np.ndarray:
        # The sign of element (i, j) is the side of arrow i on which point j lies.
        offsets = points - start[:, None]
        return arrows[:, :1] * offsets[..., 1] - arrows[:, 1:] * offsets[..., 0]

    straddle_mask = compute_cross_products(start) * compute_cross_products(end) < 0
    return (straddle_mask & straddle_mask.T & (arrows @ arrows.T < 0)).any(axis=1)
