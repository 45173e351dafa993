"""An optimizer for pyhf that minimizes the likelihood as a least-squares problem.

pyhf's own optimizers learn the curvature from many numerical gradients, and stop early if the bins hold
millions of events. Up to a constant, twice the negative log-likelihood is the sum of the squared deviance
residuals, for which a Gauss-Newton method needs a few steps at any scale.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pyhf
from scipy.optimize import least_squares

from unsculpt.errors import FitError
from unsculpt.search.names import BACKGROUND_SHAPE

# Of the change in the chi-square, relative to its value.
TOLERANCE = 1e-7
# Of the numerical derivatives, in units of each parameter's initial value.
STEP_SIZE = 1e-7
# The cosine between the data and the signal above which the signal may dominate.
MIN_SIGNAL_SIMILARITY = 0.9


def _compute_deviance_residuals(expected: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Return the signed roots of the Poisson deviances, without cancellation where the two are close.

    A negative expectation is penalized in an empty bin, and gives NaN in any other, which rejects the step.
    """
    excess = expected - observed
    is_filled = observed > 0
    with np.errstate(invalid="ignore", divide="ignore"):
        deviances = 2 * np.where(is_filled, excess - observed * np.log1p(excess / observed), excess)
    return np.sign(excess) * np.sqrt(np.abs(deviances))


class LeastSquaresOptimizer:
    """For the models of `build_workspace`, whose constraints are all unit Gaussians."""

    name = "least_squares"

    def __init__(self) -> None:
        # Every hypothesis test repeats the fits that do not depend on the tested value.
        self._fit_by_key: dict[Any, tuple[np.ndarray, np.ndarray]] = {}

    def minimize(
        self,
        objective: Callable[..., Any],
        data: Sequence[float],
        pdf: Any,
        init_pars: Sequence[float],
        par_bounds: Sequence[Sequence[float]],
        fixed_vals: Sequence[tuple[int, float]],
        return_fitted_val: bool = False,
        return_uncertainties: bool = False,
    ) -> Any:
        """Follow `pyhf.optimize.mixins.OptimizerMixin.minimize`, for the `objective` of `pyhf.infer.mle`."""
        key = (pdf, tuple(data), tuple(map(tuple, par_bounds)), tuple(fixed_vals))
        if key not in self._fit_by_key:
            fit_model = partial(_fit_model, pdf, np.array(data), bounds=np.array(par_bounds))
            initial, fixed, poi_index = np.array(init_pars), dict(fixed_vals), pdf.config.poi_index
            fits = [fit_model(initial, fixed=fixed)]
            # If the signal dominates even the fail region, a fit from mu = 0 can end in a local minimum.
            if poi_index not in fixed and (mu := _estimate_dominant_signal(pdf, np.array(data), initial)):
                start, _ = fit_model(initial, fixed=fixed | {poi_index: mu})
                fits.append(fit_model(start, fixed=fixed))
            self._fit_by_key[key] = min(fits, key=lambda fit: objective(fit[0], data, pdf)[0])
        values, errors = self._fit_by_key[key]
        result = np.column_stack([values, errors]) if return_uncertainties else values
        return (result, objective(values, data, pdf)[0]) if return_fitted_val else result


def _estimate_dominant_signal(model: Any, data: np.ndarray, initial: np.ndarray) -> float | None:
    """Return the mu at which the signal alone best describes the data; None if their shapes differ."""
    step = model.config.suggested_init()[model.config.poi_index]
    shifted = initial + step * (np.arange(len(initial)) == model.config.poi_index)
    signal = (model.expected_actualdata(shifted) - model.expected_actualdata(initial)) / step
    counts = data[: len(signal)]
    is_similar = counts @ signal > MIN_SIGNAL_SIMILARITY * np.linalg.norm(counts) * np.linalg.norm(signal)
    return float(counts @ signal / (signal @ signal)) if is_similar else None


def _fit_model(
    model: Any, data: np.ndarray, initial: np.ndarray, bounds: np.ndarray, fixed: dict[int, float]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the fitted parameters and their errors."""
    config = model.config
    free_indices = np.array([index for index in range(config.npars) if index not in fixed])
    # The workspace starts mu at its expected error, so all scaled parameters are of order 1.
    scales = np.array([value or 1.0 for value in config.suggested_init()])[free_indices]
    is_shape = np.isin(free_indices, range(config.npars)[config.par_slice(BACKGROUND_SHAPE)])
    main_indices = np.arange(config.nmaindata)
    shape_columns = np.flatnonzero(is_shape)[main_indices % is_shape.sum()]
    values, errors = initial.astype(float), np.zeros(config.npars)
    values[list(fixed)] = list(fixed.values())

    def compute_residuals(point: np.ndarray) -> np.ndarray:
        values[free_indices] = scales * point
        expected = model.expected_data(values)
        residuals = expected - data
        residuals[main_indices] = _compute_deviance_residuals(expected[main_indices], data[main_indices])
        return residuals

    def compute_jacobian(point: np.ndarray) -> np.ndarray:
        residuals = compute_residuals(point)
        jacobian = np.zeros((len(data), len(point)))
        for column in np.flatnonzero(~is_shape):
            shifted = point + STEP_SIZE * (np.arange(len(point)) == column)
            jacobian[:, column] = compute_residuals(shifted) - residuals
        # Each shape factor changes only its own bin of both regions, so one evaluation gives them all.
        differences = compute_residuals(point + STEP_SIZE * is_shape) - residuals
        jacobian[main_indices, shape_columns] = differences[main_indices]
        return jacobian / STEP_SIZE

    solution = least_squares(
        compute_residuals,
        values[free_indices] / scales,
        compute_jacobian,
        bounds=tuple(bounds[free_indices].T / scales),
        x_scale="jac",
        ftol=TOLERANCE,
    )
    if not solution.success:
        raise FitError(f"the fit of the workspace did not converge: {solution.message}")
    values[free_indices] = scales * solution.x
    errors[free_indices] = scales * np.linalg.norm(np.linalg.pinv(solution.jac), axis=1)
    return values, errors


@contextmanager
def use_least_squares() -> Iterator[None]:
    """Select NumPy and a `LeastSquaresOptimizer` in pyhf, whose backend is a global setting."""
    previous_backend = pyhf.get_backend()
    pyhf.set_backend("numpy", LeastSquaresOptimizer())
    try:
        yield
    finally:
        pyhf.set_backend(*previous_backend)
