"""Shapes that the user defines, and the tables as which they are stored."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from inspect import signature
from typing import Any

import numpy as np
from pydantic import field_validator
from scipy.interpolate import PchipInterpolator

from unsculpt.errors import InputError
from unsculpt.splot.mass_fit.binning import BIN_EDGES
from unsculpt.splot.mass_fit.model import MIN_EXPECTATION, compute_jacobian
from unsculpt.splot.mass_fit.shapes import Parameter, Shape
from unsculpt.utils.options import Options


class _CustomParameters(Options):
    parameters: dict[str, tuple[float, float, float]]

    @field_validator("parameters")
    @classmethod
    def _check_limits(cls, parameters: dict[str, Any]) -> dict[str, Any]:
        for name, (initial, low, high) in parameters.items():
            if not name.isidentifier() or name == "yield":
                raise ValueError(f"a name must be a Python identifier, got {name!r}")
            if not (low <= initial <= high and low < high):
                raise ValueError(
                    f"{name} must be (initial value, lower limit, upper limit) with the value "
                    f"between the limits, got ({initial:g}, {low:g}, {high:g})"
                )
        return parameters


class CustomShape:
    """A density with named parameters, as a component of `fit_mass` or the shape of `SPlot.fit_density`.

    `save_fit` stores a table of the fitted density and of its derivatives, and no code.

    Parameters
    ----------
    density : callable
        `density(x, **parameters)` returns the non-negative density at the array `x`, which is in the unit
        of the fitted variable. It need not be normalized.
    parameters : mapping of str to (float, float, float), optional
        The initial value, the lower limit and the upper limit of each parameter, all finite.

    Raises
    ------
    InputError
        If `density` does not accept these parameters, or an initial value is outside its limits.
    """

    def __init__(
        self,
        density: Callable[..., Any],
        parameters: Mapping[str, tuple[float, float, float]] | None = None,
    ) -> None:
        self._density = density
        self._parameters = _CustomParameters.from_mapping({"parameters": parameters or {}}).parameters
        if not callable(density):
            raise InputError(f"density must be callable, got {type(density).__name__}")
        try:
            signature(density).bind(None, **self._parameters)
        except TypeError as error:
            call = ", ".join(["x", *(f"{name}=..." for name in self._parameters)])
            raise InputError(f"density must accept the call density({call}): {error}") from None
        except ValueError:
            pass  # A compiled function has no signature.

    def bind_to_range(self, low: float, high: float) -> Shape:
        """Return the shape for a fit in [low, high]. `fit_mass` calls this method."""
        units = {
            name: (initial, min(upper - lower, abs(initial) or np.inf))
            for name, (initial, lower, upper) in self._parameters.items()
        }
        limits = {name: limits for name, (_, *limits) in self._parameters.items()}
        shape = CallableShape(units, limits, self._density, low, high)
        densities = shape.call_density(BIN_EDGES, np.zeros(len(units)))
        invalid_mask = ~(np.isfinite(densities) & (densities >= 0))
        # A density may diverge at a limit of the range.
        invalid_mask[[0, -1]] = False
        if invalid_mask.any():
            index = invalid_mask.argmax()
            raise InputError(
                f"density must be finite and non-negative in [{low:g}, {high:g}], "
                f"got {densities[index]:g} at {low + (high - low) * BIN_EDGES[index]:g}"
            )
        if not densities[1:-1].any():
            raise InputError(f"density must be positive somewhere in [{low:g}, {high:g}], got only 0")
        return shape


@dataclass(frozen=True, eq=False)
class _ScaledShape(Shape):
    """A shape whose parameters have their own units, which make the fitted values of order 1 or less."""

    units: dict[str, tuple[float, float]]  # the offset and the scale of each parameter

    def compute_units(self, low: float, high: float) -> list[tuple[float, float]]:
        return list(self.units.values())


@dataclass(frozen=True, eq=False)
class TabulatedShape(_ScaledShape):
    """A density at the edges of the fine bins, to first order in its parameters around `reference_values`."""

    name = "custom"

    reference_values: list[float]
    densities: list[float]
    derivatives: list[list[float]]

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(Parameter(name, -np.inf, np.inf) for name in self.units)

    @cached_property
    def _splines(self) -> PchipInterpolator:
        # The harmonic mean of two tiny slopes overflows in its intermediate steps, and correctly gives 0.
        with np.errstate(over="ignore"):
            return PchipInterpolator(BIN_EDGES, [self.densities, *self.derivatives], axis=1)

    def evaluate_density(self, positions: np.ndarray, values: np.ndarray) -> np.ndarray:
        coefficients = np.concatenate([[1], values - self.reference_values])
        return np.maximum(coefficients @ self._splines(positions), MIN_EXPECTATION)


@dataclass(frozen=True, eq=False)
class CallableShape(_ScaledShape):
    """A `CustomShape` in the fit range [low, high]."""

    name = "custom"

    limits: dict[str, list[float]]  # in physical units
    density: Callable[..., Any]
    low: float
    high: float

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(
            Parameter(name, (self.limits[name][0] - offset) / scale, (self.limits[name][1] - offset) / scale)
            for name, (offset, scale) in self.units.items()
        )

    def call_density(self, positions: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the result of the user's function, shape (N,)."""
        arguments = {
            name: offset + scale * value
            for (name, (offset, scale)), value in zip(self.units.items(), values, strict=True)
        }
        with np.errstate(all="ignore"):
            result = self.density(self.low + (self.high - self.low) * positions, **arguments)
        densities = np.asarray(result, float)
        if densities.shape not in ((), positions.shape):
            raise InputError(
                f"density must return one value per element of x, shape {positions.shape}, "
                f"got shape {densities.shape}"
            )
        return np.broadcast_to(densities, positions.shape)

    def evaluate_density(self, positions: np.ndarray, values: np.ndarray) -> np.ndarray:
        densities = np.nan_to_num(self.call_density(positions, values), posinf=0)
        # The floor is relative, because the scale of an unnormalized density is arbitrary.
        return np.maximum(densities, max(1e-90 * densities.max(initial=0), np.finfo(float).tiny))

    def tabulate_density(self, values: np.ndarray) -> TabulatedShape:
        """Return the table that reproduces this shape and its derivatives at `values`."""
        densities = self.evaluate_density(BIN_EDGES, values)
        derivatives = compute_jacobian(lambda varied: self.evaluate_density(BIN_EDGES, varied), values)
        scale = densities.max()
        return TabulatedShape(
            self.units, values.tolist(), (densities / scale).tolist(), (derivatives / scale).tolist()
        )
