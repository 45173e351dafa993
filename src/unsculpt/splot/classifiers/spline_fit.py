"""A logistic model of smooth functions of each feature and of each pair of features.

The difference between simulation and data is mostly of this form, and sWeights leave too few effective
rows for a network to find that out. Each feature and each pair has a Gaussian prior on its coefficients,
whose variance maximizes the marginal likelihood (MacKay's automatic relevance determination). Terms that
the data do not support vanish.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from unsculpt.splot.classifiers.predictors import (
    SplineBasis,
    SplinePredictor,
    iterate_chunks,
    to_probabilities,
)
from unsculpt.splot.classifiers.spline_basis import FUNCTION_COUNT, build_spline_basis
from unsculpt.splot.classifiers.training_set import TrainingSet

# Rows from which the knots and the Hessian are estimated; the gradient uses all rows.
SAMPLE_SIZE = 2**15
CHUNK_SIZE = 2**12
MAX_PAIR_COEFFICIENT_COUNT = 450
MAX_FACTOR_COUNT = 8
MAX_ITERATION_COUNT = 10
HESSIAN_ITERATIONS = (0, 1, 3, 7)
PRIOR_ITERATION_COUNT = 5
INITIAL_PRIOR_VARIANCE = 1e-2
PRIOR_VARIANCE_RANGE = (1e-7, 4.0)
# A term survives if its squared significance exceeds about this value.
SPARSITY = 3.0
# Iteration stops when a step is smaller than this, as a squared distance in standard errors.
TOLERANCE = 1.0
MAX_HALVING_COUNT = 10
EPSILON = 1e-12


class _Design:
    """The layout of the P coefficients: the offset, each feature's functions, and each pair's products."""

    def __init__(self, basis: SplineBasis, smoothness: np.ndarray) -> None:
        self.basis = basis
        feature_count = len(smoothness)
        pair_count = max(math.comb(feature_count, 2), 1)
        factor_count = math.isqrt(MAX_PAIR_COEFFICIENT_COUNT // pair_count)
        self._factor_count = min(max(factor_count, 1), MAX_FACTOR_COUNT)
        owners = np.repeat(np.arange(feature_count), self._factor_count)
        self._pair_indices = np.nonzero(owners[:, None] < owners)
        first, second = self._pair_indices
        factor_smoothness = smoothness[:, : self._factor_count].ravel()
        self.relative_variances = np.concatenate(
            [[1], smoothness.ravel(), factor_smoothness[first] * factor_smoothness[second]]
        ).clip(min=1e-12)
        # Shifts and correlations, the terms linear in the normal scores, form groups of their own.
        is_curved = np.tile(np.arange(self._factor_count) > 0, feature_count)
        feature_groups = 2 * np.arange(feature_count)[:, None] + (np.arange(FUNCTION_COUNT) > 0)
        pair_groups = 2 * (feature_count * (1 + owners[first]) + owners[second]) + (
            is_curved[first] | is_curved[second]
        )
        groups = np.concatenate([[-1], feature_groups.ravel(), pair_groups])
        self.group_indices = np.unique(groups, return_inverse=True)[1]

    def build_predictor(self, coefficients: np.ndarray) -> SplinePredictor:
        feature_count = len(self.basis.starts)
        offset, singles, pairs = np.split(coefficients, [1, 1 + self.basis.intercepts.size])
        pair_matrix = np.zeros((feature_count * self._factor_count,) * 2, np.float32)
        pair_matrix[self._pair_indices] = pairs
        return SplinePredictor(
            offset,
            self.basis,
            singles.reshape(feature_count, -1).astype(np.float32),
            pair_matrix.reshape((feature_count, self._factor_count) * 2),
        )

    def build_matrix(self, functions: np.ndarray) -> np.ndarray:
        """Return the design matrix, shape (P, N), for the result of `basis.evaluate_functions`."""
        singles, factors = self._flatten_functions(functions)
        first, second = self._pair_indices
        return np.vstack([np.ones_like(singles[0]), singles, factors[first] * factors[second]])

    def multiply_matrix(self, functions: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return `build_matrix(functions) @ values`, without building the matrix."""
        singles, factors = self._flatten_functions(functions)
        pair_sums = ((factors * values) @ factors.T)[self._pair_indices]
        return np.concatenate([[values.sum()], singles @ values, pair_sums])

    def _flatten_functions(self, functions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        row_count = functions.shape[-1]
        return functions.reshape(-1, row_count), functions[:, : self._factor_count].reshape(-1, row_count)


class _Evaluation(NamedTuple):
    """The summed loss, with its gradient and that gradient's variance, each of shape (P,)."""

    loss: float
    gradient: np.ndarray
    gradient_variances: np.ndarray


def _iterate_predictions(
    rows: TrainingSet, design: _Design, coefficients: np.ndarray
) -> Iterator[tuple[TrainingSet, np.ndarray, np.ndarray]]:
    """Yield chunks of `rows`, with their basis functions and their logits, shape (N, 1)."""
    predictor = design.build_predictor(coefficients)
    for chunk in iterate_chunks(len(rows), CHUNK_SIZE):
        subset = rows.select_rows(chunk)
        functions = design.basis.evaluate_functions(subset.gather_features())
        yield subset, functions, predictor.combine_functions(functions)[:, None] + predictor.offset


def _evaluate_loss(rows: TrainingSet, design: _Design, coefficients: np.ndarray) -> _Evaluation:
    loss = 0.0
    gradient, variances = np.zeros((2, len(coefficients)))
    for subset, functions, logits in _iterate_predictions(rows, design, coefficients):
        slopes, _ = rows.loss.compute_derivatives(to_probabilities(logits), subset.gather_targets(), 0)
        slopes = (subset.gather_weights() * slopes).astype(np.float32)
        loss += subset.compute_losses(logits).sum()
        gradient += design.multiply_matrix(functions, slopes)
        variances += design.multiply_matrix(functions**2, slopes**2)
    return _Evaluation(loss, gradient, variances)


def _compute_hessian(rows: TrainingSet, design: _Design, coefficients: np.ndarray) -> np.ndarray:
    """Return the expected Hessian per row of class 0; unlike the observed one, it is never indefinite."""
    hessian = np.zeros((len(coefficients),) * 2)
    for subset, functions, logits in _iterate_predictions(rows, design, coefficients):
        probabilities = to_probabilities(logits)
        _, curvatures = rows.loss.compute_derivatives(probabilities, subset.gather_targets(), 0)
        # A row of class 0 stands for 1 / p(class 0) rows of both classes.
        curvatures *= np.abs(subset.gather_weights()) / probabilities[:, 1].clip(min=EPSILON)
        matrix = design.build_matrix(functions)
        matrix *= np.sqrt(curvatures).astype(np.float32)
        hessian += matrix @ matrix.T
    return hessian / len(rows)


def _update_prior_variances(
    design: _Design, variances: np.ndarray, hessian: np.ndarray, slopes: np.ndarray, dispersions: np.ndarray
) -> np.ndarray:
    """Update each group's variance, for the loss c @ `hessian` @ c / 2 - `slopes` @ c of coefficients c."""
    groups = design.group_indices
    for _ in range(PRIOR_ITERATION_COUNT):
        scales = np.sqrt(variances[groups] * design.relative_variances / dispersions)
        covariance = np.linalg.inv(hessian * np.outer(scales, scales) + np.eye(len(scales)))
        squared_means = (covariance @ (scales * slopes)) ** 2 / dispersions
        parameter_counts = np.bincount(groups, 1 - covariance.diagonal()).clip(min=1e-9)
        expected_sums = parameter_counts + (SPARSITY - 1) * parameter_counts.clip(max=1)
        variances = (variances * np.bincount(groups, squared_means) / expected_sums).clip(
            *PRIOR_VARIANCE_RANGE
        )
        variances[0] = PRIOR_VARIANCE_RANGE[1]
    return variances


def fit_splines(
    rows: TrainingSet, seed: int, max_iteration_count: int = MAX_ITERATION_COUNT
) -> SplinePredictor:
    """Minimize the penalized loss of `rows`, whose targets are 0 and 1, by Newton's method."""
    class0_indices = rows.row_indices[(rows.targets[:, 0] == 0)[rows.row_indices]]
    class0_count = len(class0_indices)
    np.random.default_rng(seed).shuffle(class0_indices)
    sample = rows.replace_rows(class0_indices[:SAMPLE_SIZE])
    design = _Design(*build_spline_basis(sample.gather_features()))
    variances = np.full(design.group_indices.max() + 1, INITIAL_PRIOR_VARIANCE)
    coefficients = np.zeros(len(design.group_indices))
    current = _evaluate_loss(rows, design, coefficients)
    for iteration in range(max_iteration_count):
        if iteration in HESSIAN_ITERATIONS:
            hessian = class0_count * _compute_hessian(sample, design, coefficients)
        # Weights make the gradient noisier than the Hessian implies, most of all where background dominates.
        dispersions = (current.gradient_variances + EPSILON) / (hessian.diagonal() + EPSILON)
        slopes = hessian @ coefficients - current.gradient
        variances = _update_prior_variances(design, variances, hessian, slopes, dispersions)
        penalties = dispersions / (variances[design.group_indices] * design.relative_variances)
        step = np.linalg.solve(hessian + np.diag(penalties), slopes) - coefficients
        objective = current.loss + penalties @ coefficients**2 / 2
        for _ in range(MAX_HALVING_COUNT):
            trial = _evaluate_loss(rows, design, coefficients + step)
            if trial.loss + penalties @ (coefficients + step) ** 2 / 2 <= objective:
                break
            step /= 2
        else:
            break
        coefficients += step
        current = trial
        if step @ hessian @ step / dispersions[0] < TOLERANCE:
            break
    return design.build_predictor(coefficients)
