"""The extended binned likelihood of a mass model, the limits of its values, and one run of Minuit."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from iminuit import Minuit

from unsculpt.splot.mass_fit.binning import BIN_CENTERS, BIN_COUNT
from unsculpt.splot.mass_fit.model import MIN_EXPECTATION, MassModel
from unsculpt.splot.mass_fit.parameters import YIELD, Parameterization
from unsculpt.splot.mass_fit.peak_shapes import SIGMA, Peak

# In units of the width of the fit range.
MAX_HINT_DISTANCE = 0.05
# The default limits of a constrained value extend at least this number of errors from its mean.
CONSTRAINT_ERROR_COUNT = 5
MIN_POSITIVE_VALUE = 1e-6
# A negative yield can cancel at most this fraction of the other components' density at any mass.
MAX_CANCELED_FRACTION = 0.9
# A value within this relative distance of a limit counts as being at the limit.
LIMIT_TOLERANCE = 1e-4
# Minuit's tolerance before the final run; it stops at a distance of 0.001 times this from the minimum.
SEARCH_TOLERANCE = 10
# Replaces a cost that is not finite, so that Minuit steps back.
INVALID_COST = 1e30


class Minimum(NamedTuple):
    """The result of one run of Minuit."""

    cost: float
    values: np.ndarray
    edm: float  # Minuit's estimated distance to the minimum, in units of the log-likelihood
    limits: np.ndarray  # (P, 2)

    @property
    def at_limit_mask(self) -> np.ndarray:
        """True for each value that is at one of its limits, shape (P,)."""
        tolerances = LIMIT_TOLERANCE * (np.abs(self.limits) + 1e-3)
        return (np.abs(self.values[:, None] - self.limits) < tolerances).any(axis=1)


class BinnedLikelihood:
    """The negative log-likelihood of `model`, for the fractions `observed` of the weight in the fine bins.

    `active_mask` selects the components of a partial model; the others are omitted from the expectation.
    """

    def __init__(
        self,
        model: MassModel,
        parameterization: Parameterization,
        observed: np.ndarray,
        effective_size: float,
        min_sigma: float,
    ) -> None:
        self.model = model
        self.parameterization = parameterization
        self.observed = observed
        self.effective_size = effective_size
        self.min_sigma = min_sigma  # a narrower peak would only fit the rounding of the masses
        self._filled_indices = np.flatnonzero(observed)
        self._filled_values = observed[self._filled_indices]
        self._inverse_filled_values = 1 / np.abs(self._filled_values)
        self.support = (BIN_CENTERS[self._filled_indices[0]], BIN_CENTERS[self._filled_indices[-1]])
        # Minuit varies one value at a time, so most shapes are unchanged between two evaluations.
        self._get_shape_probabilities = lru_cache(maxsize=16 * len(model.shapes))(
            lambda index, buffer: model.compute_shape_probabilities(index, np.frombuffer(buffer))
        )

    def compute_bin_probabilities(self, values: np.ndarray, active_mask: np.ndarray) -> np.ndarray:
        """Return p(bin | component) for the A active components, shape (A, BIN_COUNT)."""
        slices = self.model.parameter_slices
        rows = [
            self._get_shape_probabilities(index, values[slices[index]].tobytes())
            for index, is_active in enumerate(active_mask.tolist())
            if is_active
        ]
        return np.array(rows).reshape(-1, BIN_COUNT)

    def compute_expectation(self, values: np.ndarray, active_mask: np.ndarray) -> np.ndarray:
        """Return the expected fraction of the total weight in each bin, shape (BIN_COUNT,)."""
        fractions = self.model.get_fractions(values)[active_mask]
        return np.maximum(fractions @ self.compute_bin_probabilities(values, active_mask), MIN_EXPECTATION)

    def compute_cost(self, values: np.ndarray, active_mask: np.ndarray) -> float:
        """Return the cost of `values`, whose fixed and tied entries are ignored."""
        values = self.parameterization.complete_values(values)
        with np.errstate(all="ignore"):
            expectation = self.compute_expectation(values, active_mask)
            # Relative to the saturated model, so that large samples do not lose precision.
            log_ratios = np.log(expectation[self._filled_indices] * self._inverse_filled_values)
        cost = self.effective_size * (expectation.sum() - 1 - self._filled_values @ log_ratios)
        pulls = self.parameterization.compute_constraint_pulls(values)
        cost += pulls @ pulls / 2
        return cost if np.isfinite(cost) else INVALID_COST

    def get_floating_mask(self, active_mask: np.ndarray) -> np.ndarray:
        """Return True for each free value on which an active component depends, shape (P,)."""
        return self.parameterization.dependency_matrix[active_mask[self.model.component_indices]].any(axis=0)

    def compute_limits(self, values: np.ndarray, allow_negative_yields: bool = False) -> np.ndarray:
        """Return the limits of a minimization that starts from `values`, shape (P, 2)."""
        parameterization = self.parameterization
        limits = self._compute_default_limits(values)
        if allow_negative_yields:
            limits[: len(self.model.shapes), 0] = self._compute_min_fractions(values)
        for index in np.flatnonzero(parameterization.constrained_mask).tolist():
            mean = parameterization.constraint_means[index]
            half_width = CONSTRAINT_ERROR_COUNT * parameterization.constraint_errors[index]
            if not limits[index, 0] < mean < limits[index, 1]:
                limits[index] = mean - half_width, mean + half_width
        for index, (low, high) in parameterization.limits.items():
            # An infinite limit keeps the default one, if that is compatible with the other limit.
            default_low, default_high = limits[index]
            width = default_high - default_low
            limits[index, 0] = low if np.isfinite(low) else min(default_low, high - width)
            limits[index, 1] = high if np.isfinite(high) else max(default_high, low + width)
        positive_mask = np.array([parameter.is_positive for parameter in parameterization.parameters])
        limits[positive_mask, 0] = limits[positive_mask, 0].clip(min=MIN_POSITIVE_VALUE)
        return limits

    def minimize_cost(self, values: np.ndarray, active_mask: np.ndarray, is_final: bool = False) -> Minimum:
        """Run Minuit from `values`. The final run is more accurate, and allows negative yields."""
        limits = self.compute_limits(values, allow_negative_yields=is_final)
        floating_mask = self.get_floating_mask(active_mask)
        values = values.copy()
        edm = 0.0

        def compute_floating_cost(floating_values: np.ndarray) -> float:
            values[floating_mask] = floating_values
            return self.compute_cost(values, active_mask)

        if floating_mask.any():
            low, high = limits[floating_mask].T
            margin = 1e-7 * np.minimum(high - low, 1)
            initial_values = values[floating_mask].clip(low + margin, high - margin)
            minuit = Minuit(compute_floating_cost, initial_values)
            minuit.errordef = Minuit.LIKELIHOOD
            minuit.limits = limits[floating_mask]
            steps = (np.abs(initial_values) + 0.01) * min(0.03, 3 * self.effective_size**-0.5)
            minuit.errors = np.minimum(steps, self.parameterization.constraint_errors[floating_mask])
            minuit.strategy = int(is_final)
            if is_final:
                minuit.migrad(5000, iterate=3)
            else:
                minuit.tol = SEARCH_TOLERANCE
                minuit.migrad(600, iterate=1)
            assert minuit.fmin is not None
            values[floating_mask] = minuit.values
            edm = minuit.fmin.edm
        values = self.parameterization.complete_values(values)
        return Minimum(self.compute_cost(values, active_mask), values, edm, limits)

    def _compute_default_limits(self, values: np.ndarray) -> np.ndarray:
        limits = [(YIELD.low, YIELD.high)] * len(self.model.shapes)
        for shape, parameters in zip(self.model.shapes, self.model.split_parameters(values), strict=True):
            shape_limits = shape.get_default_limits(parameters)
            if isinstance(shape, Peak):
                shape_limits[1] = (self.min_sigma, SIGMA.high)
                if shape.mass_hint is not None:
                    offset = self.parameterization.offsets[len(limits)]
                    hint = (shape.mass_hint - offset) / self.parameterization.scales[len(limits)]
                    shape_limits[0] = (max(hint - MAX_HINT_DISTANCE, 0), min(hint + MAX_HINT_DISTANCE, 1))
            limits += shape_limits
        return np.array(limits, float)

    def _compute_min_fractions(self, values: np.ndarray) -> np.ndarray:
        """Return the lowest fraction of each component for which the total density stays positive."""
        probabilities = self.model.compute_bin_probabilities(values)[:, self.model.quadrature.widths > 0]
        other_fractions = self.model.get_fractions(values).clip(min=0) * (1 - np.eye(len(probabilities)))
        ratios = other_fractions @ probabilities / np.maximum(probabilities, MIN_EXPECTATION)
        return -MAX_CANCELED_FRACTION * np.nan_to_num(ratios).min(axis=1)
