"""Parametric shapes without a peak."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.polynomial.chebyshev import chebval

from unsculpt.errors import InputError
from unsculpt.splot.mass_fit.binning import BIN_COUNT
from unsculpt.splot.mass_fit.shapes import Parameter, Shape

MAX_DEGREE = 10
SLOPE = Parameter("slope", -300, 300, mass_power=-1)
POWER = Parameter("power", 0.05, 10, is_positive=True)
# Part of the stored format. A kinematic limit is smoothed over this distance, so that the likelihood is
# differentiable in its position.
EDGE_WIDTH = 0.25 / BIN_COUNT
# The initial distance of a kinematic limit from the nearest candidate.
EDGE_MARGIN = 0.002
ARGUS_POWER = 0.5


@dataclass(frozen=True)
class Exponential(Shape):
    """The function exp(slope * mass)."""

    name = "exponential"
    parameters = (SLOPE,)

    def evaluate_density(self, positions: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.exp(values[0] * (positions - 0.5))

    def get_initial_values(self, support: tuple[float, float]) -> list[list[float]]:
        return [[-1.0], [-10.0]]


@dataclass(frozen=True)
class Polynomial(Shape):
    """The Chebyshev series 1 + c1 T1 + c2 T2 + ... over the fit range, clipped where it is negative."""

    name = "polynomial"
    degree: int = 2

    def __post_init__(self) -> None:
        if self.degree not in range(MAX_DEGREE + 1):
            raise InputError(
                f"the degree of a polynomial must be an integer from 0 to {MAX_DEGREE}, got {self.degree}"
            )

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(Parameter(f"c{order + 1}", -5, 5) for order in range(int(self.degree)))

    def evaluate_density(self, positions: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.maximum(chebval(2 * positions - 1, [1, *values]), 1e-12)


@dataclass(frozen=True)
class Argus(Shape):
    """The function mass * u^power * exp(curvature * u), with u = 1 - (mass / endpoint)^2 > 0."""

    name = "argus"
    has_local_minima = True

    fixed_endpoint: float | None = None
    origin: float = 0  # the position of zero mass

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        # The range of u, and with it the natural scale of the curvature, is about 1 / (1 - origin).
        max_curvature = 100 * (1 - self.origin)
        endpoint = Parameter("endpoint", 0.01, 2, mass_power=1, is_position=True)
        return endpoint, Parameter("curvature", -max_curvature, max_curvature), POWER

    def evaluate_density(self, positions: np.ndarray, values: np.ndarray) -> np.ndarray:
        endpoint, curvature, power = values
        relative_distance = _compute_edge_distance(endpoint - positions) / (endpoint - self.origin)
        u = relative_distance * (2 - relative_distance)
        return (positions - self.origin + 1e-12) * _evaluate_gamma(u.clip(min=1e-300), power, curvature)

    def get_initial_values(self, support: tuple[float, float]) -> list[list[float]]:
        endpoints = (support[1] + EDGE_MARGIN, 0.6, 0.4, 0.2)
        return [[endpoint, self.origin / 2 - 1, ARGUS_POWER] for endpoint in endpoints]

    def get_fixed_values(self) -> dict[str, float]:
        endpoint = {} if self.fixed_endpoint is None else {"endpoint": self.fixed_endpoint}
        return endpoint | {"power": ARGUS_POWER}

    def bind_to_range(self, low: float, high: float) -> Self:
        if low < 0:
            raise InputError(f"an argus requires a fit range of non-negative masses, got [{low:g}, {high:g}]")
        return replace(self, origin=-low / (high - low))


@dataclass(frozen=True)
class Threshold(Shape):
    """The function d^power * exp(slope * d), with d = mass - threshold > 0, as for m(D*) - m(D0)."""

    name = "threshold"
    parameters = (Parameter("threshold", -1, 0.99, mass_power=1, is_position=True), POWER, SLOPE)

    fixed_threshold: float | None = None

    def evaluate_density(self, positions: np.ndarray, values: np.ndarray) -> np.ndarray:
        threshold, power, slope = values
        return _evaluate_gamma(_compute_edge_distance(positions - threshold), power, slope)

    def get_initial_values(self, support: tuple[float, float]) -> list[list[float]]:
        return [[support[0] - EDGE_MARGIN, 0.5, -0.5]]

    def get_fixed_values(self) -> dict[str, float]:
        return {} if self.fixed_threshold is None else {"threshold": self.fixed_threshold}


@dataclass(frozen=True)
class CurvedShape(Shape):
    """Another shape times exp(c * T2), which tests how a fit depends on the background's curvature."""

    name = "curved"

    base: Shape

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return *self.base.parameters, Parameter("added curvature", -5, 5)

    def evaluate_density(self, positions: np.ndarray, values: np.ndarray) -> np.ndarray:
        factors = np.exp(chebval(2 * positions - 1, [0, 0, values[-1]]))
        return self.base.evaluate_density(positions, values[:-1]) * factors

    def compute_units(self, low: float, high: float) -> list[tuple[float, float]]:
        return [*self.base.compute_units(low, high), (0, 1)]


def _compute_edge_distance(signed_distance: np.ndarray) -> np.ndarray:
    """Return a softplus of `signed_distance`: itself beyond a few fine bins, and almost 0 if negative."""
    return EDGE_WIDTH * np.logaddexp(0, np.maximum(signed_distance / EDGE_WIDTH, -200))


def _evaluate_gamma(distance: np.ndarray, power: float, slope: float) -> np.ndarray:
    return np.exp((power * np.log(distance) + slope * distance).clip(-600, 600))
