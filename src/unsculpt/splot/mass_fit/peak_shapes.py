"""Parametric peaks.

The default limits of their tail parameters cover detector resolutions and radiative tails. Beyond them a
tail becomes a second background.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.special import voigt_profile

from unsculpt.errors import InputError
from unsculpt.splot.mass_fit.shapes import Parameter, Shape

MEAN = Parameter("mean", 0, 1, mass_power=1, is_position=True)
SIGMA = Parameter("sigma", 0, 2, mass_power=1, is_positive=True)
MIN_ALPHA = 0.5
MAX_ALPHA = 8
EXPONENT_LIMITS = (1.01, 100)
# The mean and sigma of a peak until the search has replaced them.
PLACEHOLDER_VALUES = (0.5, 0.05)


@dataclass(frozen=True)
class Peak(Shape):
    """A shape whose first two parameters are a mean and a sigma.

    The fit searches for the peak. `mass_hint` restricts its mean to that mass +- 5 % of the range.
    """

    initial_tails: ClassVar[tuple[tuple[float, ...], ...]] = ((),)

    mass_hint: float | None = None

    def get_initial_values(self, support: tuple[float, float]) -> list[list[float]]:
        return [[*PLACEHOLDER_VALUES, *tail_values] for tail_values in self.initial_tails]

    def get_peak_width(self, values: np.ndarray) -> float:
        return float(values[1])

    def bind_to_range(self, low: float, high: float) -> Self:
        if self.mass_hint is not None and not low <= self.mass_hint <= high:
            raise InputError(
                f"the position of a {self.name} must be in the fit range [{low:g}, {high:g}], "
                f"got {self.mass_hint:g}"
            )
        return self


class Gaussian(Peak):
    """A normal distribution."""

    name = "gaussian"
    parameters = (MEAN, SIGMA)

    def evaluate_density(self, positions: np.ndarray, values: np.ndarray) -> np.ndarray:
        mean, sigma = values
        return _evaluate_gaussian((positions - mean) / sigma)


class DoubleGaussian(Peak):
    """A core and a wider Gaussian with a common mean; `core_share` is the core's fraction of the integral."""

    name = "double_gaussian"
    parameters = (
        MEAN,
        SIGMA,
        Parameter("width_ratio", 1.1, 3.5, is_positive=True),
        Parameter("core_share", 0.2, 1),
    )
    initial_tails = ((1.8, 0.7),)

    def evaluate_density(self, positions: np.ndarray, values: np.ndarray) -> np.ndarray:
        mean, sigma, width_ratio, core_fraction = values
        z = (positions - mean) / sigma
        core = core_fraction * _evaluate_gaussian(z)
        return core + (1 - core_fraction) / width_ratio * _evaluate_gaussian(z / width_ratio)


class CrystalBall(Peak):
    """A Gaussian with a power-law tail from `alpha` sigmas below its mean, or above it if alpha < 0."""

    name = "crystal_ball"
    parameters = (
        MEAN,
        SIGMA,
        Parameter("alpha", -MAX_ALPHA, MAX_ALPHA),
        Parameter("n", *EXPONENT_LIMITS, is_positive=True),
    )
    initial_tails = ((1.5, 5), (-1.5, 5))

    def evaluate_density(self, positions: np.ndarray, values: np.ndarray) -> np.ndarray:
        mean, sigma, alpha, n = values
        return _evaluate_crystal_ball(np.copysign(1, alpha) * (mean - positions) / sigma, abs(alpha), n)

    def get_default_limits(self, values: np.ndarray) -> list[tuple[float, float]]:
        limits = super().get_default_limits(values)
        limits[2] = (MIN_ALPHA, MAX_ALPHA) if values[2] > 0 else (-MAX_ALPHA, -MIN_ALPHA)
        return limits


class DoubleCrystalBall(Peak):
    """A Gaussian with power-law tails from `alpha_low` sigmas below and `alpha_high` above its mean."""

    name = "double_crystal_ball"
    parameters = (
        MEAN,
        SIGMA,
        Parameter("alpha_low", MIN_ALPHA, MAX_ALPHA, is_positive=True),
        Parameter("n_low", *EXPONENT_LIMITS, is_positive=True),
        Parameter("alpha_high", MIN_ALPHA, MAX_ALPHA, is_positive=True),
        Parameter("n_high", *EXPONENT_LIMITS, is_positive=True),
    )
    initial_tails = ((1.5, 5, 1.5, 5),)

    def evaluate_density(self, positions: np.ndarray, values: np.ndarray) -> np.ndarray:
        mean, sigma, alpha_low, n_low, alpha_high, n_high = map(float, values)
        z = (positions - mean) / sigma
        low_mask = z < 0
        alpha = np.where(low_mask, alpha_low, alpha_high)
        return _evaluate_crystal_ball(np.abs(z), alpha, np.where(low_mask, n_low, n_high))


class JohnsonSU(Peak):
    """SciPy's `johnsonsu(gamma, delta, loc=mean, scale=sigma)`; `gamma` sets the skew, `delta` the tails."""

    name = "johnson_su"
    parameters = (MEAN, SIGMA, Parameter("gamma", -3, 3), Parameter("delta", 0.5, 10, is_positive=True))
    initial_tails = ((0, 1.3),)

    def evaluate_density(self, positions: np.ndarray, values: np.ndarray) -> np.ndarray:
        mean, sigma, gamma, delta = values
        z = (positions - mean) / sigma
        return _evaluate_gaussian(gamma + delta * np.arcsinh(z)) / np.sqrt(1 + z * z)

    def get_peak_width(self, values: np.ndarray) -> float:
        return float(values[1] / values[3])


class Voigtian(Peak):
    """A Breit-Wigner of full width `width`, convolved with a Gaussian."""

    name = "voigtian"
    parameters = (MEAN, SIGMA, Parameter("width", 0, 2, mass_power=1))
    initial_tails = ((0.01,),)

    def evaluate_density(self, positions: np.ndarray, values: np.ndarray) -> np.ndarray:
        mean, sigma, width = values
        return voigt_profile(positions - mean, sigma, abs(width) / 2)

    def get_peak_width(self, values: np.ndarray) -> float:
        return float(np.hypot(values[1], values[2] / 2))


def _evaluate_gaussian(z: np.ndarray) -> np.ndarray:
    # The clipping avoids underflow, which is slow, and keeps every candidate's density positive.
    exponents = np.minimum(z * z, 400)
    exponents *= -0.5
    return np.exp(exponents, out=exponents)


def _evaluate_crystal_ball(z: np.ndarray, alpha: np.ndarray, n: np.ndarray) -> np.ndarray:
    """Evaluate a Gaussian that continues as a power law for z > `alpha`."""
    tail_distance = np.maximum(z - alpha, 0)
    return _evaluate_gaussian(z - tail_distance) * (1 + alpha * tail_distance / n) ** -n
