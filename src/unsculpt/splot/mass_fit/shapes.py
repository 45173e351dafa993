"""The base class of the mass shapes, which are functions of the position in the fit range, from 0 to 1.

The densities are not normalized; `MassModel` integrates them over the range.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np


class Parameter(NamedTuple):
    """A shape parameter, with its default limits for a fit range of width 1."""

    name: str
    low: float
    high: float
    mass_power: int = 0  # the parameter's unit is the mass unit to this power
    is_position: bool = False  # a mass, as opposed to a mass difference
    is_positive: bool = False  # the shape is undefined for other values


class Shape(ABC):
    """The mass density of one component."""

    name: ClassVar[str]
    # If True, the fit starts from all of `get_initial_values` again after it has found the peaks.
    has_local_minima: ClassVar[bool] = False

    @property
    @abstractmethod
    def parameters(self) -> tuple[Parameter, ...]:
        """The parameters of the shape."""

    @abstractmethod
    def evaluate_density(self, positions: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the unnormalized density at `positions`, shape (N,), for the parameter `values`."""

    def get_initial_values(self, support: tuple[float, float]) -> list[list[float]]:
        """Return the parameter values to start from; `support` is the range of the observed positions."""
        return [[0.0] * len(self.parameters)]

    def get_default_limits(self, values: np.ndarray) -> list[tuple[float, float]]:
        """Return the limits of a minimization that starts from the parameter `values`."""
        return [(parameter.low, parameter.high) for parameter in self.parameters]

    def get_fixed_values(self) -> dict[str, float]:
        """Return the parameters that are fixed unless the user specifies them, in physical units."""
        return {}

    def get_peak_width(self, values: np.ndarray) -> float | None:
        """Return the width of a shape whose first two parameters move and widen a peak, else None."""
        return None

    def compute_units(self, low: float, high: float) -> list[tuple[float, float]]:
        """Return the offset and the scale that convert each parameter to physical units."""
        return [
            (low if parameter.is_position else 0, (high - low) ** parameter.mass_power)
            for parameter in self.parameters
        ]

    def bind_to_range(self, low: float, high: float) -> "Shape":
        """Return the shape for a fit of the masses in [low, high]."""
        return self
