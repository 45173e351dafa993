"""The increasing map that gives a sample a standard normal distribution."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import ndtr, ndtri

KNOT_SPACING_SIGMAS = 0.05
# Rows beyond the outermost knots, which outliers therefore cannot move.
TAIL_ROW_COUNT = 20
MAX_TAIL_FRACTION = 0.03
# The linear tails have the mean slope of the outermost interval of this width.
TAIL_WIDTH_SIGMAS = 0.6
# These keep the knots distinct where rows are tied.
MIN_RELATIVE_KNOT_GAP = 1e-14
MIN_KNOT_GAP = 1e-60


def space_levels(limit: float, spacing: float) -> np.ndarray:
    """Return normal scores from -`limit` to `limit`, including 0, that are about `spacing` apart."""
    return np.linspace(-limit, limit, 2 * round(limit / spacing) + 1)


def interpolate_linearly(x: np.ndarray, knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Interpolate as `np.interp` does, but continue the first and the last segment."""
    first_slope, last_slope = (np.diff(values) / np.diff(knots))[[0, -1]]
    excess = x - x.clip(knots[0], knots[-1])
    return np.interp(x, knots, values) + excess * np.where(excess < 0, first_slope, last_slope)


@dataclass(frozen=True)
class NormalScoreMap:
    """A piecewise linear map through the points (`values`, `normal_scores`), with linear tails."""

    values: np.ndarray
    normal_scores: np.ndarray

    @classmethod
    def fit(cls, sample: np.ndarray) -> Self:
        """Fit to the quantiles of `sample`, shape (rows,)."""
        limit = -ndtri(min(TAIL_ROW_COUNT / len(sample), MAX_TAIL_FRACTION))
        scores = space_levels(limit, KNOT_SPACING_SIGMAS)
        quantiles = np.sort(sample)[(ndtr(scores) * len(sample)).astype(int)]
        quantiles += np.cumsum(MIN_RELATIVE_KNOT_GAP * np.abs(quantiles) + MIN_KNOT_GAP)
        inner_quantiles = np.interp([TAIL_WIDTH_SIGMAS - limit, limit - TAIL_WIDTH_SIGMAS], scores, quantiles)
        first, last = 2 * quantiles[[0, -1]] - inner_quantiles
        outer_limit = limit + TAIL_WIDTH_SIGMAS
        return cls(np.r_[first, quantiles, last], np.r_[-outer_limit, scores, outer_limit])

    def smooth_knots(self, spacing: float) -> Self:
        """Return a map without the features that are narrower than `spacing` standard deviations."""
        scores = space_levels(self.normal_scores[-2], spacing)
        inner_values = PchipInterpolator(scores, self.inverse_transform(scores))(self.normal_scores[1:-1])
        return replace(self, values=np.r_[self.values[0], inner_values, self.values[-1]])

    def compute_width(self) -> float:
        """Return the standard deviation of a Gaussian with the same central 95 % interval."""
        return float(np.ptp(self.inverse_transform(np.array([-2.0, 2.0])))) / 4

    def transform(self, values: np.ndarray) -> np.ndarray:
        return interpolate_linearly(values, self.values, self.normal_scores)

    def inverse_transform(self, normal_scores: np.ndarray) -> np.ndarray:
        return interpolate_linearly(normal_scores, self.normal_scores, self.values)
