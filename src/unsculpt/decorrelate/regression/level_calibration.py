"""A correction of the quantiles that a smooth model misses by a significant number of jets.

A second mode leaves a gap that moves through the levels, which no smooth quantile function can follow. The
fraction of jets above each fitted quantile is still a smooth function of the first axis. It is fitted level
by level, and the quantiles are then relabeled with their true levels.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from scipy.linalg import block_diag
from scipy.ndimage import binary_dilation, uniform_filter1d
from scipy.special import ndtr, xlogy

from unsculpt.decorrelate.regression.gaussian_process import CurvePrior, NormalEquations
from unsculpt.decorrelate.regression.quantile_model import compute_normal_density
from unsculpt.decorrelate.regression.splines import evaluate_uniform_splines

WINDOW_ROW_COUNTS = (5, 11, 23)
# A correction is fitted if any window is off by the first number of standard deviations. It covers the
# levels near those that are off by the second.
TRIGGER_SIGMAS = 4.2
SELECTION_SIGMAS = 3.0
NEIGHBOR_LEVEL_COUNT = 2
# Levels that are fitted together share a warp, at a cost that is cubic in their number.
MAX_JOINT_LEVEL_COUNT = 7
SPLINE_COUNT = 56
INITIAL_AMPLITUDE = 0.1
INITIAL_LOG_RATE = 1.5
MAX_STEP_SIGMAS = 0.5
STEP_COUNT = 8
EVALUATION_COUNTS = {3: 25, 5: 15}  # of the marginal likelihood, by the index of the step that they precede


@dataclass(frozen=True)
class LevelCalibration:
    """The true normal score of each fitted quantile, minus its level, as splines of the first axis."""

    levels: np.ndarray
    coefficients: np.ndarray  # (levels, splines)
    # The indices of each group of corrected levels, and its prior.
    groups: list[tuple[np.ndarray, CurvePrior]]

    @classmethod
    def fit(cls, levels: np.ndarray, row_positions: np.ndarray, cell_counts: np.ndarray) -> Self | None:
        """Fit `cell_counts`, shape (rows, levels + 1); return None if they agree with `levels`."""
        pulls = _compute_max_pulls(*_accumulate_counts(cell_counts), ndtr(levels))
        if pulls.max() < TRIGGER_SIGMAS:
            return None
        mask = binary_dilation(pulls > SELECTION_SIGMAS, iterations=NEIGHBOR_LEVEL_COUNT)
        index_groups = np.array_split(np.flatnonzero(mask), math.ceil(mask.sum() / MAX_JOINT_LEVEL_COUNT))
        groups = [(indices, _create_prior(len(indices))) for indices in index_groups]
        initial = cls(levels, np.zeros((len(levels), SPLINE_COUNT)), groups)
        return initial._fit_groups(row_positions, cell_counts, EVALUATION_COUNTS)

    def refit(self, row_positions: np.ndarray, cell_counts: np.ndarray) -> Self:
        """Fit other `cell_counts` of the same population, at the same levels and with the same priors."""
        return self._fit_groups(row_positions, cell_counts, evaluation_counts={})

    def draw_replica(
        self,
        row_positions: np.ndarray,
        cell_counts: np.ndarray,
        count_changes: np.ndarray,
        rng: np.random.Generator,
    ) -> Self:
        """Return a draw from the posterior, for the fluctuation `count_changes` of `cell_counts`."""
        totals = cell_counts.sum(axis=1, keepdims=True)
        changes_below, total_changes = _accumulate_counts(count_changes)
        splines = evaluate_uniform_splines(row_positions, SPLINE_COUNT)
        coefficients = self.coefficients.copy()
        for indices, prior in self.groups:
            scores = self.levels[indices] + splines @ self.coefficients[indices].T
            information = torch.from_numpy(_compute_information(scores, splines, totals))
            gradient = _compute_gradient(scores, splines, changes_below[:, indices], total_changes)
            coefficients[indices] += prior.draw_error(information, gradient, rng)
        return replace(self, coefficients=coefficients)

    def _fit_groups(
        self, row_positions: np.ndarray, cell_counts: np.ndarray, evaluation_counts: dict[int, int]
    ) -> Self:
        counts_below, totals = _accumulate_counts(cell_counts)
        splines = evaluate_uniform_splines(row_positions, SPLINE_COUNT)
        coefficients = np.zeros_like(self.coefficients)
        groups = []
        for indices, initial_prior in self.groups:
            coefficients[indices], prior = _fit_probit_curves(
                self.levels[indices],
                splines,
                counts_below[:, indices],
                totals,
                initial_prior,
                evaluation_counts,
            )
            groups.append((indices, prior))
        return replace(self, coefficients=coefficients, groups=groups)

    def correct_quantiles(self, quantiles: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Return the corrected `quantiles`, shape (points, levels), at `positions` on the first axis."""
        shifts = evaluate_uniform_splines(positions, SPLINE_COUNT) @ self.coefficients.T
        # The outermost levels stay, so that no level is left outside the true ones.
        true_levels = np.sort((self.levels + shifts).clip(self.levels[0], self.levels[-1]))
        true_levels[:, [0, -1]] = self.levels[[0, -1]] + [-1e-9, 1e-9]
        return np.array([np.interp(self.levels, *row) for row in zip(true_levels, quantiles, strict=True)])


def _accumulate_counts(cell_counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the counts below each level, shape (rows, levels), and the totals, shape (rows, 1)."""
    return cell_counts.cumsum(axis=1)[:, :-1], cell_counts.sum(axis=1, keepdims=True)


def _compute_max_pulls(counts_below: np.ndarray, totals: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """Return for each level the largest root of the binomial deviance in any window of rows."""
    deviances = []
    for size in WINDOW_ROW_COUNTS:
        below, above = (
            size * uniform_filter1d(counts, size, axis=0, mode="constant").clip(min=0)
            for counts in (counts_below, totals - counts_below)
        )
        total = below + above + 1e-9
        deviances.append(
            2 * (xlogy(below, below / total / fractions) + xlogy(above, above / total / (1 - fractions)))
        )
    return np.sqrt(np.max(deviances, axis=(0, 1)).clip(min=0))


def _create_prior(level_count: int) -> CurvePrior:
    # Equal positions leave the prior without a trend.
    return CurvePrior.create(
        np.full(SPLINE_COUNT, 0.5),
        np.full(level_count, INITIAL_AMPLITUDE),
        np.zeros(level_count),
        np.arange(level_count - 1),
        INITIAL_LOG_RATE,
    )


def _compute_gradient(
    scores: np.ndarray, splines: np.ndarray, counts_below: np.ndarray, totals: np.ndarray
) -> np.ndarray:
    """Return the gradient of the binomial log-likelihood of the fractions ndtr(`scores`), (rows, levels)."""
    factors = compute_normal_density(scores) / (ndtr(scores) * ndtr(-scores))
    return np.ravel((factors * (counts_below - totals * ndtr(scores))).T @ splines)


def _compute_information(scores: np.ndarray, splines: np.ndarray, totals: np.ndarray) -> np.ndarray:
    weights = totals * compute_normal_density(scores) ** 2 / (ndtr(scores) * ndtr(-scores))
    return np.asarray(block_diag(*(splines.T * level_weights @ splines for level_weights in weights.T)))


def _fit_probit_curves(
    levels: np.ndarray,
    splines: np.ndarray,
    counts_below: np.ndarray,
    totals: np.ndarray,
    prior: CurvePrior,
    evaluation_counts: dict[int, int],
) -> tuple[np.ndarray, CurvePrior]:
    """Return the coefficients of the shifts of `levels` and their prior; `counts_below`: (rows, levels)."""
    coefficients = np.zeros((len(levels), SPLINE_COUNT))
    for step_index in range(STEP_COUNT):
        scores = levels + splines @ coefficients.T
        arrays = (
            coefficients.ravel(),
            _compute_gradient(scores, splines, counts_below, totals),
            _compute_information(scores, splines, totals),
        )
        equations = NormalEquations(*map(torch.from_numpy, arrays))
        if step_index in evaluation_counts:
            prior = prior.maximize_evidence(equations, evaluation_counts[step_index])
        step = prior.solve_newton_step(equations).numpy().reshape(coefficients.shape)
        coefficients = coefficients + step.clip(-MAX_STEP_SIGMAS, MAX_STEP_SIGMAS)
    return coefficients, prior
