"""The choice of a `ConditionGrid`: the range that a sample supports, and the shear of two conditions."""

import numpy as np
import torch
from scipy.optimize import minimize_scalar

from unsculpt.decorrelate.regression.grid import ConditionGrid
from unsculpt.decorrelate.regression.normal_scores import NormalScoreMap
from unsculpt.decorrelate.regression.splines import evaluate_uniform_splines

GRID_SHAPES = {1: (513,), 2: (257, 17)}  # by the number of conditions
# The core of a sample excludes this fraction at either end, within these limits of the number of rows.
CORE_END_FRACTION = 0.007
CORE_END_RANKS = (2, 20)
# An outlier is further from the core than this fraction of its length.
OUTLIER_DISTANCE = 0.5
# The same for the rows that define the ends of the support.
SUPPORT_END_FRACTION = 7e-4
SUPPORT_END_RANKS = (2, 20)
MIN_RELATIVE_MARGIN = 0.03
# A logarithmic axis has its origin at least this fraction of the median below the support.
MIN_ORIGIN_DISTANCE = 0.1
# A linear axis is a logarithmic one whose origin is this many times its length away.
LINEAR_ORIGIN_DISTANCE = 1000
MIN_AXIS_RATIO = 1e-30  # for outliers below the origin
SHEAR_ROW_COUNT = 200_000
SHEAR_CELL_COUNT = 64
SHEAR_ANGLE_COUNT = 24
SHEAR_SPLINE_COUNTS = (20, 4)  # of the profile along the first axis, and of its slope along the second
# A shear must lower the chi-square by this much.
MIN_SHEAR_CHI2 = 25.0


def find_core(values: np.ndarray) -> np.ndarray:
    """Return the limits of `values` without the few most extreme ones, unless all others are equal."""
    rank = int(np.clip(CORE_END_FRACTION * len(values), *CORE_END_RANKS))
    limits = np.partition(values, [rank - 1, -rank])[[rank - 1, -rank]]
    return limits if np.ptp(limits) else np.array([values.min(), values.max()])


def find_support(values: np.ndarray) -> np.ndarray:
    """Return the lower and the upper limit of the range that `values` support.

    Each lies beyond the value of a small rank by at least its distance to that of twice the rank. So in a
    falling tail a few rows are outside, at a sharp end none is, and outliers have no effect.
    """
    core = find_core(values)
    values = values[np.abs(values - core.mean()) <= (0.5 + OUTLIER_DISTANCE) * np.ptp(core)]
    rank = int(np.clip(SUPPORT_END_FRACTION * len(values), *SUPPORT_END_RANKS))
    ranks = [rank - 1, 2 * rank - 1, -2 * rank, -rank]
    low, inner_low, inner_high, high = np.partition(values, ranks)[ranks]
    low, high = min(low, core[0]), max(high, core[1])
    min_margin = MIN_RELATIVE_MARGIN * (high - low)
    return np.array([low - max(inner_low - low, min_margin), high + max(high - inner_high, min_margin)])


def choose_grid(conditions: np.ndarray, coordinates: np.ndarray) -> tuple[ConditionGrid, np.ndarray]:
    """Return the grid of `conditions` (axes, rows), and the limits of each condition, shape (2, axes).

    `coordinates`, shape (dimensions, rows), are the scores, whose structure decides the shear.
    """
    origins, low, high = np.transpose([_choose_axis(values) for values in conditions])[..., None]
    logarithms = np.log((conditions.clip(low, high) - origins) / (low - origins))
    start = np.zeros_like(low)
    length = np.log((high - origins) / (low - origins))
    first_axis, shear = 0, 0.0
    if len(conditions) == 2:
        first_axis, shear = _choose_shear(logarithms[:, :SHEAR_ROW_COUNT], coordinates[:, :SHEAR_ROW_COUNT])
        length = np.roll(length, first_axis)
    if shear:
        limits = find_support(logarithms[first_axis] + shear * logarithms[1 - first_axis])
        start[0], length[0] = limits[0], np.ptp(limits)
    grid = ConditionGrid(
        low=torch.tensor(low),
        scale=torch.tensor(low - origins),
        start=torch.tensor(start),
        length=torch.tensor(length),
        first_axis=first_axis,
        shear=shear,
        shape=list(GRID_SHAPES[len(conditions)]),
    )
    return grid, np.hstack([low, high]).T


def find_condition_limits(values: np.ndarray) -> tuple[float, float]:
    """Return the limits that `choose_grid` gives to a condition with `values`."""
    return _choose_axis(values)[1:]


def _choose_axis(values: np.ndarray) -> tuple[float, float, float]:
    """Return the origin of the axis' logarithm, and the limits of its support.

    A mass or a momentum gets its own logarithm, and a signed variable such as rho a linear axis. The
    logarithm of the mass is then a linear combination of the axes of rho and pT.
    """
    low, high = find_core(values)
    median = np.median(values)
    if median > 0 and low > -MIN_ORIGIN_DISTANCE * median:
        origin = min(0, low - MIN_ORIGIN_DISTANCE * median)
    else:
        origin = low - LINEAR_ORIGIN_DISTANCE * (high - low)
    ratios = np.maximum((values - origin) / (low - origin), MIN_AXIS_RATIO)
    low, high = origin + (low - origin) * np.exp(find_support(np.log(ratios)))
    return origin, low, high


def _choose_shear(axes: np.ndarray, coordinates: np.ndarray) -> tuple[int, float]:
    """Return the index i and the factor s for which axes[i] + s axes[1 - i] best describes `coordinates`.

    A tagger's structure follows the mass. In (rho, pT) it runs diagonally, where smooth functions of the
    second axis could not follow it.
    """
    stds = axes.std(axis=1)
    cell_indices = np.ravel_multi_index(
        [(_rescale_to_unit(row) * (SHEAR_CELL_COUNT - 1e-6)).astype(np.intp) for row in axes],
        (SHEAR_CELL_COUNT,) * 2,
    )
    _, cell_indices, counts = np.unique(cell_indices, return_inverse=True, return_counts=True)
    scores = np.array([NormalScoreMap.fit(row).transform(row) for row in coordinates]).clip(-4, 4)
    # The location of the scores, and the size of their upper tail.
    features = np.vstack([scores, np.maximum(scores - 1, 0)])
    points, means = (
        np.array([np.bincount(cell_indices, row) for row in rows]) / counts
        for rows in (axes / stds[:, None], features)
    )
    weights = np.sqrt(counts)[:, None]
    responses = weights * means.T / (features.std(axis=1) + 1e-12)

    def compute_chi2(angle: float) -> float:
        direction = np.array([np.cos(angle), np.sin(angle)])
        first = _rescale_to_unit(direction @ points)
        profile, slope = (evaluate_uniform_splines(first, count) for count in SHEAR_SPLINE_COUNTS)
        design = weights * np.hstack([profile, slope * points[np.abs(direction).argmin(), :, None]])
        normal_matrix = design.T @ design + 1e-6 * np.eye(design.shape[1])
        return float(
            np.square(responses - design @ np.linalg.solve(normal_matrix, design.T @ responses)).sum()
        )

    spacing = np.pi / SHEAR_ANGLE_COUNT
    chi2_values = np.array([compute_chi2(spacing * index) for index in range(SHEAR_ANGLE_COUNT)])
    bounds = spacing * (chi2_values.argmin() + np.array([-1, 1]))
    best = minimize_scalar(compute_chi2, bounds=bounds, options={"xatol": 1e-3})
    unsheared_chi2 = chi2_values[[0, SHEAR_ANGLE_COUNT // 2]]
    if unsheared_chi2.min() < best.fun + MIN_SHEAR_CHI2:
        return int(unsheared_chi2[0] > unsheared_chi2[1] + MIN_SHEAR_CHI2), 0.0
    direction = np.array([np.cos(best.x), np.sin(best.x)])
    first_axis = int(np.abs(direction).argmax())
    factors = direction / stds
    return first_axis, float(factors[1 - first_axis] / factors[first_axis])


def _rescale_to_unit(values: np.ndarray) -> np.ndarray:
    return (values - values.min()) / (np.ptp(values) or 1)
