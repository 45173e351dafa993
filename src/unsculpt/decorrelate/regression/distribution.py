"""The distribution of one score as a smooth function of the conditions: the estimator of every method.

The parameters of a `QuantileModel` are curves with a `CurvePrior`. Fisher scoring fits them to a histogram,
in turn with the prior's hyperparameters, so all smoothing is chosen from the data.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from unsculpt.decorrelate.regression.bootstrap import BinnedScores, BootstrapReplica
from unsculpt.decorrelate.regression.curves import CurveDesign, CurveSet
from unsculpt.decorrelate.regression.gaussian_process import CurvePrior
from unsculpt.decorrelate.regression.histogram import Binning, ConditionalHistogram, CumulativeHistogram
from unsculpt.decorrelate.regression.level_calibration import LevelCalibration
from unsculpt.decorrelate.regression.likelihood import CellLikelihood
from unsculpt.decorrelate.regression.normal_scores import KNOT_SPACING_SIGMAS, NormalScoreMap
from unsculpt.decorrelate.regression.quantile_model import LOCATION_LEVEL, QuantileModel


class Resolution(NamedTuple):
    """The size of a model for `REFERENCE_SIZE` jets, which grows slowly with the sample, and of its fit."""

    mode_count: int
    spline_count: int
    normal_score_spacing: float = 0.5
    # For each degree of the second axis from 1, the number of leading parameters that have a curve of it.
    counts_by_degree: tuple[int, ...] = (12, 8, 5, 3, 2, 1)
    # Evaluations of the marginal likelihood in each round; the coefficients are refitted after each.
    evaluation_counts: tuple[int, ...] = (20, 15)
    fallback: "Resolution | None" = None  # tried if the fit leaves significant residuals


REFERENCE_SIZE = 500_000
SIZE_EXPONENT = 0.1
# Fewer jets constrain the hyperparameters too little for a second round to change them.
SMALL_SAMPLE_SIZE = 10_000
# For sharp features in the score, such as a gap between two modes or the steps of a discrete score.
FINE_RESOLUTION = Resolution(
    mode_count=24, spline_count=40, normal_score_spacing=KNOT_SPACING_SIGMAS, evaluation_counts=(20,)
)
DEFAULT_RESOLUTION = Resolution(mode_count=16, spline_count=40, fallback=FINE_RESOLUTION)
# For a score that earlier maps have made nearly flat.
RESIDUAL_RESOLUTION = Resolution(
    mode_count=14, spline_count=24, counts_by_degree=(6, 4, 2, 1), evaluation_counts=(20,)
)
# Parameter indices, and the factor of their prior's amplitude in replicas. The marginal likelihood shrinks
# shapes that few jets measure, so with factors of 1 the spread at 99.9 % is 1.3 to 1.5 times too small.
BIAS_FACTORS = ((1, 4), (1.0, 2.3))
MISFIT_GROUP_COUNT = 16
MISFIT_CELL_STRIDE = 2
MIN_MISFIT_COUNT = 5
MAX_MISFIT_SIGMAS = 3.0


@dataclass(frozen=True)
class ConditionalDistribution:
    """A fitted distribution of the scores, after `normal_score_map`."""

    binning: Binning
    normal_score_map: NormalScoreMap
    model: QuantileModel
    curves: CurveSet
    prior: CurvePrior
    coefficients: np.ndarray
    calibration: LevelCalibration | None = None

    @classmethod
    def fit(
        cls,
        binning: Binning,
        histogram: ConditionalHistogram,
        resolution: Resolution = DEFAULT_RESOLUTION,
        is_streamed: bool = False,
    ) -> Self:
        """Fit `histogram`, which `binning` has filled; `is_streamed` if a subsample chose that."""
        bins = CumulativeHistogram(histogram)
        # The model would have to undo the subsample's fluctuations, at a cost in precision.
        inclusive = bins.refine_map(binning.normal_score_map) if is_streamed else binning.normal_score_map
        distribution = cls._initialize(binning, bins, inclusive, resolution)
        round_count = 1 if bins.totals.sum() < SMALL_SAMPLE_SIZE else None
        prior, coefficients = distribution._create_likelihood(bins).fit_with_prior(
            distribution.prior, distribution.coefficients, resolution.evaluation_counts[:round_count]
        )
        distribution = replace(distribution, prior=prior, coefficients=coefficients)
        if resolution.fallback and (misfit := distribution._compute_misfit(bins)) > MAX_MISFIT_SIGMAS:
            refined = cls.fit(binning, histogram, resolution.fallback, is_streamed)
            if refined._compute_misfit(bins) < misfit:
                return refined
        return distribution._calibrate_levels(bins)

    def refit(self, histogram: ConditionalHistogram) -> Self:
        """Fit another histogram of the same population and binning, with the same prior."""
        bins = CumulativeHistogram(histogram)
        coefficients, _ = self._create_likelihood(bins).find_mode(self.prior, self.coefficients)
        return replace(self, coefficients=coefficients)._calibrate_levels(bins)

    def create_sampler(self, scores: BinnedScores) -> Callable[[BootstrapReplica], "ConditionalDistribution"]:
        """Return the function from a replica of the fitted `scores` to a draw from the posterior."""
        bins = CumulativeHistogram(scores.histogram)
        likelihood = self._create_likelihood(bins)
        edges = likelihood.compute_edges(self.coefficients)
        cell_counts = bins.count_between(edges)
        bias_factors = np.interp(self.curves.parameter_indices, *BIAS_FACTORS)
        draw_coefficients = likelihood.create_sampler(self.prior, self.coefficients, bias_factors)

        def draw_distribution(replica: BootstrapReplica) -> ConditionalDistribution:
            count_changes = bins.refill(scores.draw_changes(replica)).count_between(edges)
            coefficients = draw_coefficients(count_changes, replica.rng)
            if self.calibration is None:
                return replace(self, coefficients=coefficients)
            # The calibration sees only what the drawn model leaves of the fluctuation.
            count_changes += likelihood.count_in_cells(coefficients) - cell_counts
            row_counts, row_changes = map(likelihood.design.sum_rows, (cell_counts, count_changes))
            calibration = self.calibration.draw_replica(
                bins.row_positions, row_counts, row_changes, replica.rng
            )
            return replace(self, coefficients=coefficients, calibration=calibration)

        return draw_distribution

    def compute_quantiles(self, positions: np.ndarray) -> np.ndarray:
        """Return the quantiles at `model.levels` and grid `positions` (axes, points): (points, levels)."""
        row_positions = self.binning.warp_positions(positions[0])
        design = CurveDesign.from_points(self.curves, row_positions, positions[-1])
        quantiles = self.model.compute_quantiles(design.compute_parameters(self.coefficients))
        return self.calibration.correct_quantiles(quantiles, row_positions) if self.calibration else quantiles

    @classmethod
    def _initialize(
        cls, binning: Binning, bins: CumulativeHistogram, inclusive: NormalScoreMap, resolution: Resolution
    ) -> Self:
        """Return Gaussians with the center and the scale of the score bins."""
        size_factor = (bins.totals.sum() / REFERENCE_SIZE) ** SIZE_EXPONENT
        model = QuantileModel(bins.totals.sum(), round(resolution.mode_count * size_factor))
        spline_count = round(resolution.spline_count * size_factor)
        counts_by_degree = resolution.counts_by_degree if bins.has_second_axis else ()
        curves = CurveSet.create(model.parameter_count, counts_by_degree, spline_count)
        spline_centers = curves.spline_centers
        centers = np.interp(spline_centers, binning.warped_positions, binning.centers)
        scales = np.interp(spline_centers, binning.warped_positions, binning.scales)
        coefficients = curves.create_coefficients()
        coefficients[:2] = centers + LOCATION_LEVEL * scales, np.log(scales)
        normal_score_map = inclusive.smooth_knots(resolution.normal_score_spacing)
        return cls(
            binning,
            normal_score_map,
            model,
            curves,
            curves.create_prior(binning.unwarp_positions(spline_centers)),
            coefficients,
        )

    def _create_likelihood(self, bins: CumulativeHistogram) -> CellLikelihood:
        def to_bin_scores(quantiles: np.ndarray) -> np.ndarray:
            return self.binning.normal_score_map.transform(self.normal_score_map.inverse_transform(quantiles))

        design = CurveDesign(self.curves, bins.row_positions, bins.row_indices, bins.second_positions)
        return CellLikelihood(self.model, design, bins, to_bin_scores)

    def _count_in_rows(self, bins: CumulativeHistogram) -> np.ndarray:
        """Return the weight in the fitted cells, summed over the second axis: shape (rows, cells)."""
        likelihood = self._create_likelihood(bins)
        return likelihood.design.sum_rows(likelihood.count_in_cells(self.coefficients))

    def _calibrate_levels(self, bins: CumulativeHistogram) -> Self:
        cell_counts = self._count_in_rows(bins)
        calibration = (
            self.calibration.refit(bins.row_positions, cell_counts)
            if self.calibration
            else LevelCalibration.fit(self.model.levels, bins.row_positions, cell_counts)
        )
        return replace(self, calibration=calibration)

    def _compute_misfit(self, bins: CumulativeHistogram) -> float:
        """Return the excess of the chi-square in coarse cells, in standard deviations."""
        cell_counts = self._count_in_rows(bins)
        groups = (bins.row_positions * MISFIT_GROUP_COUNT).astype(int)
        group_starts = np.flatnonzero(np.diff(groups, prepend=-1))
        cell_starts = np.arange(0, cell_counts.shape[1], MISFIT_CELL_STRIDE)
        observed, expected = (
            np.add.reduceat(np.add.reduceat(counts, group_starts), cell_starts, axis=1)
            for counts in (
                cell_counts,
                self.model.cell_probabilities * cell_counts.sum(axis=1, keepdims=True),
            )
        )
        used_mask = np.maximum(observed, expected) >= MIN_MISFIT_COUNT
        # Square roots of counts have a constant variance, so a cell with a tiny expectation cannot dominate.
        chi2 = 4 * np.square(np.sqrt(observed.clip(min=0)) - np.sqrt(expected))[used_mask].sum()
        return float((chi2 - used_mask.sum()) / np.sqrt(2 * max(used_mask.sum(), 1)))
