"""An estimate of the bias of an sWeighted mean.

COWs of degree d stay unbiased if the last component's feature distribution varies with the mass as a
polynomial of that degree. So the change of the mean with a higher degree estimates its bias (a Hausman test).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from unsculpt.core.estimate import Estimate
from unsculpt.splot.mass_fit.binning import BIN_COUNT
from unsculpt.splot.mass_fit.result import MassFit
from unsculpt.splot.options import WeightingOptions
from unsculpt.splot.weight_functions import WeightFunctions

ADDED_DEGREES = (1, 2)
SIGNIFICANT_P_VALUE = 1e-3
# In units of the error of the mean.
MAX_BIAS = 1


class Bias(NamedTuple):
    """The estimated bias of a mean, and the standard error of that mean."""

    estimate: Estimate
    mean_error: float

    @property
    def is_significant(self) -> bool:
        """Whether the estimate differs from 0, with a Bonferroni correction for `ADDED_DEGREES`."""
        value, error = self.estimate
        return bool(error > 0 and 2 * len(ADDED_DEGREES) * ndtr(-abs(value) / error) < SIGNIFICANT_P_VALUE)

    @property
    def matters(self) -> bool:
        """Whether the bias is both significant and larger than the error of the mean."""
        return self.is_significant and abs(self.estimate.value) > MAX_BIAS * self.mean_error


class _Mean(NamedTuple):
    value: float
    bin_weights: np.ndarray  # normalized, so that they sum to 1 over the candidates


def sum_moments(bin_indices: np.ndarray, feature: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the sums of w, w x, w^2, w^2 x and w^2 x^2 in the fine bins, shape (5, BIN_COUNT).

    The `feature` x must be centered, to avoid cancellation in the variances.
    """
    weighted = weights * feature
    terms = (weights, weighted, weights**2, weights * weighted, weighted**2)
    return np.array([np.bincount(bin_indices, values, BIN_COUNT) for values in terms])


class MeanComparison:
    """One component's mean of a finite feature for COWs of any degree, from sums in the fine mass bins."""

    def __init__(self, fit: MassFit, component_index: int, moments: np.ndarray) -> None:
        """`moments` is the total of `sum_moments` over all candidates."""
        self._fit = fit
        self._component_index = component_index
        self._weight_sums, self._feature_sums, *self._squared_weight_moments = moments

    def estimate_bias(self, degree: int) -> Bias:
        """Return the bias for COWs of `degree`, where 0 stands for the classic sWeights."""
        mean = self._compute_mean(degree)
        linear, quadratic = (
            self._compare_means(mean, self._compute_mean(degree + added)) for added in ADDED_DEGREES
        )
        # The quadratic reference is valid in more cases, and the linear one has the smaller error.
        return linear if linear.matters and not quadratic.matters else quadratic

    def _compute_mean(self, degree: int) -> _Mean:
        # Without validation, because a reference can exceed the highest degree that users can choose.
        functions = WeightFunctions(self._fit, WeightingOptions.model_construct(method="cows", degree=degree))
        bin_weights = functions.compute_bin_weights(self._fit.values)[self._component_index]
        bin_weights /= bin_weights @ self._weight_sums
        return _Mean(float(bin_weights @ self._feature_sums), bin_weights)

    def _compare_means(self, mean: _Mean, reference: _Mean) -> Bias:
        difference_error = self._compute_error(
            mean.bin_weights - reference.bin_weights,
            mean.bin_weights * mean.value - reference.bin_weights * reference.value,
        )
        mean_error = self._compute_error(mean.bin_weights, mean.bin_weights * mean.value)
        return Bias(Estimate(mean.value - reference.value, difference_error), mean_error)

    def _compute_error(self, slopes: np.ndarray, offsets: np.ndarray) -> float:
        """Return the error of the weighted sum of slope * feature - offset, given both per fine bin."""
        moments = self._squared_weight_moments
        variance = slopes**2 @ moments[2] - 2 * (slopes * offsets) @ moments[1] + offsets**2 @ moments[0]
        return float(np.sqrt(max(variance, 0)))
