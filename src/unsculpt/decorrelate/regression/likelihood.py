"""The likelihood of a histogram's counts between the quantiles of a model, and its use with a prior."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike

from unsculpt.decorrelate.regression.curves import CurveDesign
from unsculpt.decorrelate.regression.gaussian_process import CurvePrior, NormalEquations
from unsculpt.decorrelate.regression.histogram import CumulativeHistogram
from unsculpt.decorrelate.regression.quantile_model import CellModel

MAX_STEP_COUNT = 12
# Limits of a step's change of the log-probabilities: of its RMS in any bin, and in any cell.
MAX_RMS_STEP = 1.0
MAX_CELL_STEP = 5.0
MAX_STEP_FRACTION = 0.9
# The fit has converged when a step gains less log-likelihood than this.
GAIN_TOLERANCE = 1.0


@dataclass(frozen=True)
class CellLikelihood:
    """The multinomial likelihood of the cells of `model`, in the occupied bins of a histogram."""

    model: CellModel
    design: CurveDesign  # at `bins`
    bins: CumulativeHistogram
    to_bin_scores: Callable[[np.ndarray], np.ndarray]  # from the model's quantiles to the histogram's axis

    def compute_edges(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the edges of the cells on the histogram's axis, shape (bins, levels)."""
        return self.to_bin_scores(self.model.compute_quantiles(self.design.compute_parameters(coefficients)))

    def count_in_cells(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the weight in each cell, shape (bins, cells)."""
        return self.bins.count_between(self.compute_edges(coefficients))

    def linearize(self, coefficients: np.ndarray) -> tuple[NormalEquations, np.ndarray]:
        """Return the equations of Fisher scoring at `coefficients`, and the model's scores there."""
        scores = self.model.compute_scores(self.design.compute_parameters(coefficients))
        informations = (scores * self.model.cell_probabilities) @ scores.mT * self.bins.totals[:, None, None]
        arrays = (
            coefficients.ravel(),
            self.compute_gradient(scores, self.count_in_cells(coefficients)),
            self.design.project_informations(informations),
        )
        return NormalEquations(*map(torch.from_numpy, arrays)), scores

    def compute_gradient(self, scores: np.ndarray, cell_counts: np.ndarray) -> np.ndarray:
        """Return the gradient by the coefficients, which is linear in `cell_counts`."""
        return self.design.project_gradients((scores @ cell_counts[..., None])[..., 0])

    def find_mode(self, prior: CurvePrior, coefficients: np.ndarray) -> tuple[np.ndarray, NormalEquations]:
        """Return the mode of the posterior, starting at `coefficients`, and the last step's equations."""
        for _ in range(MAX_STEP_COUNT):
            equations, scores = self.linearize(coefficients)
            step = prior.solve_newton_step(equations)
            direction = step.numpy().reshape(coefficients.shape)
            changes = (self.design.compute_parameters(direction)[:, None] @ scores)[:, 0]
            rms_change = np.sqrt((changes**2 @ self.model.cell_probabilities).max())
            excess = max(
                rms_change / MAX_RMS_STEP, np.abs(changes).max() / MAX_CELL_STEP, 1 / MAX_STEP_FRACTION
            )
            coefficients = coefficients + direction / excess
            if step @ equations.information @ step / 2 < GAIN_TOLERANCE:
                break
        return coefficients, equations

    def fit_with_prior(
        self, prior: CurvePrior, coefficients: np.ndarray, evaluation_counts: tuple[int, ...]
    ) -> tuple[CurvePrior, np.ndarray]:
        """Fit the coefficients and the prior in turn, with one round for each of `evaluation_counts`."""
        coefficients, equations = self.find_mode(prior, coefficients)
        for evaluation_count in evaluation_counts:
            prior = prior.maximize_evidence(equations, evaluation_count)
            coefficients, equations = self.find_mode(prior, coefficients)
        return prior, coefficients

    def create_sampler(
        self, prior: CurvePrior, coefficients: np.ndarray, bias_factors: ArrayLike = 1.0
    ) -> Callable[[np.ndarray, np.random.Generator], np.ndarray]:
        """Return the function from a fluctuation of the cell counts to a draw around `coefficients`."""
        equations, scores = self.linearize(coefficients)

        def draw_coefficients(count_changes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
            gradient = self.compute_gradient(scores, count_changes)
            return coefficients + prior.draw_error(equations.information, gradient, rng, bias_factors)

        return draw_coefficients
