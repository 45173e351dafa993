"""The parameters of a `QuantileModel` as functions of two grid axes.

Each parameter is a sum of curves: splines of the first axis, times a Legendre polynomial of the second.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.polynomial.legendre import legvander

from unsculpt.decorrelate.regression.gaussian_process import CurvePrior
from unsculpt.decorrelate.regression.splines import evaluate_uniform_splines

# The prior of a curve's constant term: for the location and the scale, and for the other parameters.
LOCATION_SCALE_STD = 2.0
SHAPE_STD = 0.2


@dataclass(frozen=True)
class CurveSet:
    """Which curves there are. Their coefficients have shape (curves, `spline_count`)."""

    parameter_indices: np.ndarray  # (curves,)
    degrees: np.ndarray
    spline_count: int

    @classmethod
    def create(cls, parameter_count: int, counts_by_degree: tuple[int, ...], spline_count: int) -> Self:
        """Give every parameter degree 0, and the first `counts_by_degree[i]` parameters degree i + 1."""
        counts = np.minimum([parameter_count, *counts_by_degree], parameter_count)
        degrees, parameter_indices = np.nonzero(np.arange(parameter_count) < counts[:, None])
        return cls(parameter_indices, degrees, spline_count)

    @property
    def spline_centers(self) -> np.ndarray:
        """The position of each spline's maximum on the first axis."""
        return (np.arange(self.spline_count) - 1) / (self.spline_count - 3)

    def create_coefficients(self) -> np.ndarray:
        """Return the coefficients of curves that are all zero."""
        return np.zeros((len(self.degrees), self.spline_count))

    def find_parents(self) -> np.ndarray:
        """Return for each curve but the first the index of the next coarser one."""
        curves = list(zip(self.parameter_indices, self.degrees, strict=True))
        return np.array(
            [curves.index((index - 1, degree) if index else (0, degree - 1)) for index, degree in curves[1:]]
        )

    def create_prior(self, spline_positions: np.ndarray) -> CurvePrior:
        """Return the initial prior, in which finer curves are smaller and resemble the next coarser one."""
        amplitudes = np.exp(-np.minimum(self.parameter_indices, 5) / 2 - 1.5 * np.sqrt(self.degrees))
        constant_stds = np.where(self.parameter_indices < 2, LOCATION_SCALE_STD, SHAPE_STD) * (
            self.degrees == 0
        )
        return CurvePrior.create(spline_positions, amplitudes, constant_stds, self.find_parents())


class CurveDesign:
    """A `CurveSet` at points that are grouped into rows, each with one position on the first axis."""

    def __init__(
        self,
        curves: CurveSet,
        row_positions: np.ndarray,
        row_indices: np.ndarray,
        second_positions: np.ndarray,
    ) -> None:
        self._parameter_indices = curves.parameter_indices
        self._row_indices = row_indices  # (points,), sorted
        self._row_starts = np.flatnonzero(np.diff(row_indices, prepend=-1))
        self._splines = evaluate_uniform_splines(row_positions, curves.spline_count)
        self._polynomials = legvander(2 * second_positions - 1, curves.degrees.max())[:, curves.degrees]

    @classmethod
    def from_points(cls, curves: CurveSet, first_positions: np.ndarray, second_positions: np.ndarray) -> Self:
        """Return the design in which each point is its own row."""
        return cls(curves, first_positions, np.arange(len(first_positions)), second_positions)

    def compute_parameters(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the parameters at the points, shape (points, parameters)."""
        values = (self._splines @ coefficients.T)[self._row_indices] * self._polynomials
        return values @ np.eye(self._parameter_indices.max() + 1)[self._parameter_indices]

    def sum_rows(self, values: np.ndarray) -> np.ndarray:
        """Sum `values`, shape (points, ...), over the points of each row."""
        return np.add.reduceat(values, self._row_starts)

    def project_gradients(self, gradients: np.ndarray) -> np.ndarray:
        """Convert gradients by the parameters, shape (points, parameters), to one by the coefficients."""
        by_curve = gradients[:, self._parameter_indices] * self._polynomials
        return (self.sum_rows(by_curve).T @ self._splines).ravel()

    def project_informations(self, informations: np.ndarray) -> np.ndarray:
        """Convert matrices of shape (points, parameters, parameters) to one matrix of the coefficients."""
        by_curve = informations.take(self._parameter_indices, axis=1).take(self._parameter_indices, axis=2)
        by_curve *= self._polynomials[:, None] * self._polynomials[..., None]
        spline_products = self._splines[:, :, None] * self._splines[:, None]
        total = np.tensordot(self.sum_rows(by_curve), spline_products, (0, 0))
        return total.transpose(0, 2, 1, 3).reshape(len(total) * self._splines.shape[1], -1)
