"""Gaussian-process priors on curves, with smoothness chosen by the marginal likelihood.

Each curve is a vector of spline coefficients. Its prior is a polynomial trend, which extrapolates, plus a
Matern 5/2 process with an amplitude and a length scale of its own. All curves share a warp of the axis, so
that they can be flexible near a resonance and stiff elsewhere.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.polynomial.legendre import legvander
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from torch import Tensor

from unsculpt.decorrelate.regression.splines import evaluate_uniform_splines

WARP_SPLINE_COUNT = 10
# The inverse length scale, per length of the axis, that the hyperprior is centered on.
TYPICAL_RATE = 5.0
# A direction is fitted if the ratio of its prior variance to that of its measurement exceeds this.
MIN_INFORMATION = 0.1
TREND_STDS = (1.0, 1.0, 0.3, 0.05)  # by degree
MAX_LOG_VALUE = 9.0
# Standard deviations of the hyperprior, in logarithms: of values, and of steps between neighbors.
RATE_STD = 2.0
RATE_STEP_STD = 0.3
AMPLITUDE_STEP_STD = 1.0
WARP_STD = 5.0
WARP_STEP_STD = 0.3


@dataclass(frozen=True)
class NormalEquations:
    """The quadratic approximation of a log-likelihood around `coefficients`, flattened over the curves."""

    coefficients: Tensor
    gradient: Tensor
    information: Tensor


class _Posterior(NamedTuple):
    step: Tensor  # from the coefficients to the mode
    whitened_mode: Tensor
    factor: Tensor  # the Cholesky factor of the whitened precision
    half_whitened: Tensor  # the information, with whitened rows


@dataclass(frozen=True)
class CurvePrior:
    """The prior of several curves."""

    warp_basis: Tensor  # (splines, warp splines)
    trend_covariance: Tensor  # (splines, splines), for a unit amplitude
    constant_variances: Tensor  # (curves,)
    # For each curve but the first, the index of a curve whose hyperparameters are expected to be similar.
    parent_indices: Tensor
    # Logarithms: of each curve's amplitude, trend amplitude and rate, and of the warp's slope.
    hyperparameters: np.ndarray

    @classmethod
    def create(
        cls,
        spline_positions: np.ndarray,
        amplitudes: np.ndarray,
        constant_stds: np.ndarray,
        parent_indices: np.ndarray,
        log_rate: float = 0.0,
    ) -> Self:
        """Return the initial prior; the trend is a polynomial of the `spline_positions`, in about [0, 1]."""
        warp_basis = evaluate_uniform_splines(np.linspace(0, 1, len(spline_positions)), WARP_SPLINE_COUNT)
        trends = legvander(2 * spline_positions - 1, len(TREND_STDS) - 1) * TREND_STDS
        log_amplitudes = np.log(amplitudes)
        return cls(
            warp_basis=torch.tensor(warp_basis),
            trend_covariance=torch.tensor(trends @ trends.T),
            constant_variances=torch.tensor(constant_stds**2),
            parent_indices=torch.tensor(parent_indices),
            hyperparameters=np.r_[
                log_amplitudes,
                log_amplitudes,
                np.full(len(amplitudes), log_rate),
                np.zeros(WARP_SPLINE_COUNT),
            ],
        )

    def solve_newton_step(self, equations: NormalEquations) -> Tensor:
        """Return the step from `equations.coefficients` to the mode of the posterior."""
        return _compute_posterior(
            equations, self._compute_covariances(torch.tensor(self.hyperparameters))
        ).step

    def draw_error(
        self, information: Tensor, gradient: np.ndarray, rng: np.random.Generator, factors: ArrayLike = 1.0
    ) -> np.ndarray:
        """Draw an error of the mode, shape (curves, splines), for the fluctuation `gradient` of the data.

        The other part of the error is the bias of smoothing: that which the fit would miss of curves drawn
        from the prior, times `factors`. With factors of 1 the sum follows Laplace's approximation.
        """
        covariances = self._compute_covariances(torch.tensor(self.hyperparameters))
        roots = _compute_roots(covariances)
        draws = rng.standard_normal(roots.shape[:2]) * np.reshape(factors, (-1, 1))
        curves = torch.from_numpy(draws)[:, None] @ roots
        equations = NormalEquations(-curves.flatten(), torch.from_numpy(gradient), information)
        return _compute_posterior(equations, covariances).step.view(roots.shape[:2]).numpy()

    def maximize_evidence(self, equations: NormalEquations, evaluation_count: int) -> Self:
        """Return the prior whose hyperparameters maximize their posterior, in Laplace's approximation."""

        def compute_loss(values: np.ndarray) -> tuple[float, np.ndarray]:
            hyperparameters = torch.tensor(values, requires_grad=True)
            covariances = self._compute_covariances(hyperparameters)
            loss, covariance_gradients = _compute_evidence_loss(equations, covariances.detach())
            penalty = self._compute_hyperprior_loss(hyperparameters)
            ((covariances * covariance_gradients).sum() + penalty).backward()
            assert hyperparameters.grad is not None
            return loss + penalty.item(), hyperparameters.grad.numpy()

        options = {"maxfun": evaluation_count}
        result = minimize(compute_loss, self.hyperparameters, jac=True, method="L-BFGS-B", options=options)
        return replace(self, hyperparameters=result.x)

    def _split_hyperparameters(self, hyperparameters: Tensor) -> tuple[Tensor, ...]:
        curve_count = len(self.constant_variances)
        return hyperparameters.split([curve_count, curve_count, curve_count, WARP_SPLINE_COUNT])

    def _compute_covariances(self, hyperparameters: Tensor) -> Tensor:
        """Return the prior covariance of each curve, shape (curves, splines, splines)."""
        log_amplitudes, log_trends, log_rates, warp = self._split_hyperparameters(
            hyperparameters.clamp(-MAX_LOG_VALUE, MAX_LOG_VALUE)
        )
        slopes = (self.warp_basis @ warp).exp() * (TYPICAL_RATE / len(self.warp_basis))
        warped = slopes.cumsum(dim=0) - slopes / 2
        distances = (warped[:, None] - warped).abs() * (5**0.5 * log_rates.exp())[:, None, None]
        correlations = (1 + distances + distances.square() / 3) * (-distances.clamp(max=50)).exp()
        variances, trend_variances = (2 * torch.stack([log_amplitudes, log_trends])).exp()[..., None, None]
        return (
            variances * (correlations + 1)
            + trend_variances * self.trend_covariance
            + self.constant_variances[:, None, None]
        )

    def _compute_hyperprior_loss(self, hyperparameters: Tensor) -> Tensor:
        log_amplitudes, log_trends, log_rates, warp = self._split_hyperparameters(hyperparameters)
        pulls = [
            (log_amplitudes[1:] - log_amplitudes[self.parent_indices]) / AMPLITUDE_STEP_STD,
            (log_trends[1:] - log_trends[self.parent_indices]) / AMPLITUDE_STEP_STD,
            (log_rates[1:] - log_rates[self.parent_indices]) / RATE_STEP_STD,
            log_rates[:1] / RATE_STD,
            warp.diff() / WARP_STEP_STD,
            warp / WARP_STD,
        ]
        return torch.cat(pulls).square().sum() / 2


def _compute_roots(covariances: Tensor) -> Tensor:
    """Return the scaled eigenvectors of each curve's covariance, shape (curves, directions, splines)."""
    eigenvalues, eigenvectors = torch.linalg.eigh(covariances)
    roots: Tensor = eigenvectors.mT * eigenvalues.clamp(min=0).sqrt()[..., None]
    return roots


def _compute_posterior(equations: NormalEquations, covariances: Tensor) -> _Posterior:
    """Combine `equations` with the prior `covariances`, shape (curves, splines, splines).

    In coordinates whitened by the prior, the precision has no eigenvalue below 1 however stiff a curve is.
    Most of those coordinates are too small for the data to measure, and stay out of the factorization.
    """
    roots = _compute_roots(covariances)
    shape = roots.shape[:2]
    measured_mask = (roots @ _get_diagonal_blocks(equations.information, shape) * roots).sum(
        dim=2
    ) > MIN_INFORMATION
    measured_roots = [root[mask] for root, mask in zip(roots, measured_mask, strict=True)]

    def whiten_rows(matrix: Tensor) -> Tensor:
        return torch.cat(
            [root @ rows for root, rows in zip(measured_roots, matrix.split(shape[1]), strict=True)]
        )

    half_whitened = whiten_rows(equations.information)
    precision = whiten_rows(half_whitened.T)
    precision.diagonal().add_(1)
    factor = torch.linalg.cholesky(precision)
    response = equations.gradient + equations.information @ equations.coefficients
    whitened_mode = torch.cholesky_solve(whiten_rows(response[:, None]), factor)[:, 0]
    mode = (roots.new_zeros(shape).masked_scatter(measured_mask, whitened_mode)[:, None] @ roots).flatten()
    return _Posterior(mode - equations.coefficients, whitened_mode, factor, half_whitened)


def _compute_evidence_loss(equations: NormalEquations, covariances: Tensor) -> tuple[float, Tensor]:
    """Return minus the log marginal likelihood, and its gradient with respect to `covariances`."""
    step, whitened_mode, factor, half_whitened = _compute_posterior(equations, covariances)
    shape = covariances.shape[:2]
    final_gradient = equations.gradient - equations.information @ step
    gain = step @ (equations.gradient + final_gradient) / 2
    loss = factor.diagonal().log().sum() + whitened_mode.square().sum() / 2 - gain
    explained = torch.linalg.solve_triangular(factor, half_whitened, upper=False).T.unflatten(0, shape)
    residual_information = _get_diagonal_blocks(equations.information, shape) - explained @ explained.mT
    by_curve = final_gradient.view(*shape, 1)
    return loss.item(), (residual_information - by_curve * by_curve.mT) / 2


def _get_diagonal_blocks(matrix: Tensor, shape: torch.Size) -> Tensor:
    """Return the block of each curve, for `shape` (curves, splines)."""
    return matrix.view(*shape, *shape).diagonal(dim1=0, dim2=2).permute(2, 0, 1)
