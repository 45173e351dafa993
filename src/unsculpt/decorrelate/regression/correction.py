"""The distribution of a score in data, as a smooth correction of the one in simulation.

Data quantiles are the simulated ones plus a few increasing deformations of the score, whose amplitudes are
stiff curves of the conditions. The structure of the simulation therefore carries over into a blinded window.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from scipy.special import ndtr

from unsculpt.decorrelate.regression.bootstrap import BinnedScores, BootstrapReplica
from unsculpt.decorrelate.regression.curves import CurveDesign, CurveSet
from unsculpt.decorrelate.regression.gaussian_process import CurvePrior
from unsculpt.decorrelate.regression.grid import GridLocation
from unsculpt.decorrelate.regression.histogram import Binning, CumulativeHistogram
from unsculpt.decorrelate.regression.likelihood import CellLikelihood
from unsculpt.decorrelate.regression.node_quantiles import NodeQuantiles
from unsculpt.decorrelate.regression.normal_scores import NormalScoreMap, interpolate_linearly
from unsculpt.decorrelate.regression.quantile_model import MODE_COMPRESSION_SIGMAS, CellModel

# Few splines, so that the correction cannot follow the fluctuations of the simulation next to the window.
SPLINE_COUNT = 8
# The first cosine is a constant slope, which stretches the score.
COSINE_COUNT = 3
COUNTS_BY_DEGREE = (2, 2, 1)
EVALUATION_COUNTS = (30, 30)
MIN_SLOPE_RATIO = 1e-3
# The initial prior: of the shift and the stretch, and of the other cosines. Those have no constant term of
# their own, so they vanish unless the sidebands require them; their error would grow toward a resonance.
LINEAR_CONSTANT_STD = 2.0
LINEAR_AMPLITUDE = 0.08
NONLINEAR_AMPLITUDE = 0.02
INITIAL_LOG_RATE = -1.0


class CorrectionModel(CellModel):
    """The quantiles `base_values`, shape (points, levels), after a shift and deformations of the score."""

    parameter_count = 1 + COSINE_COUNT

    def __init__(self, levels: np.ndarray, base_values: np.ndarray, inclusive: NormalScoreMap) -> None:
        super().__init__(levels)
        self._base_values = base_values
        midpoints = (inclusive.normal_scores[1:] + inclusive.normal_scores[:-1]) / 2
        phases = np.pi / 2 * (1 + np.tanh(midpoints / MODE_COMPRESSION_SIGMAS))
        steps = np.cos(np.arange(COSINE_COUNT)[:, None] * phases) * np.diff(inclusive.values)
        integrals = np.pad(steps.cumsum(axis=1), ((0, 0), (1, 0)))
        integrals -= integrals[:, [integrals.shape[1] // 2]]
        deformations = [interpolate_linearly(base_values, inclusive.values, row) for row in integrals]
        shift = np.full_like(base_values, inclusive.compute_width())
        self._deformations = np.stack([shift, *deformations], axis=1)

    def compute_quantiles(self, parameters: np.ndarray) -> np.ndarray:
        values = self._base_values + (parameters[:, None] @ self._deformations)[:, 0]
        floor = MIN_SLOPE_RATIO * self._base_values
        return np.maximum.accumulate(values - floor, axis=1) + floor

    def _compute_derivatives(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.diff(self.compute_quantiles(parameters)) / np.diff(self.levels), self._deformations


@dataclass(frozen=True)
class _Geometry:
    """The points at which a correction is evaluated: the bins of the data, and the nodes of the base."""

    bins: CumulativeHistogram
    binning: Binning
    bin_location: GridLocation
    bin_design: CurveDesign
    node_design: CurveDesign

    def create_likelihood(self, base: NodeQuantiles) -> CellLikelihood:
        # The outermost levels of the base are extrapolated.
        values = self.bin_location.interpolate_table(torch.from_numpy(base.compute_values()[:, 1:-1]))
        model = CorrectionModel(base.levels[1:-1], values.numpy(), base.normal_score_map)
        return CellLikelihood(model, self.bin_design, self.bins, self.binning.normal_score_map.transform)

    def correct_quantiles(self, base: NodeQuantiles, coefficients: np.ndarray) -> NodeQuantiles:
        model = CorrectionModel(base.levels, base.compute_values(), base.normal_score_map)
        values = model.compute_quantiles(self.node_design.compute_parameters(coefficients))
        return replace(base, quantiles=base.normal_score_map.transform(values))


@dataclass(frozen=True)
class CorrectedDistribution:
    """A correction of `base`, fitted to data."""

    base: NodeQuantiles
    geometry: _Geometry
    prior: CurvePrior
    coefficients: np.ndarray
    weight_factor: float  # of the jets in the likelihood

    @classmethod
    def fit(cls, base: NodeQuantiles, nodes: GridLocation, scores: BinnedScores) -> Self:
        """Fit the data's `scores`; `base` is given at `nodes`."""
        # The base's fluctuations are noise too. One of its jets lies beyond its outermost fitted level.
        weight_factor = 1 / (1 + scores.histogram.counts.sum() * ndtr(base.levels[1]))
        binning = scores.binning
        bins = CumulativeHistogram(scores.histogram.scale_weights(weight_factor))
        counts_by_degree = COUNTS_BY_DEGREE if bins.has_second_axis else ()
        curves = CurveSet.create(CorrectionModel.parameter_count, counts_by_degree, SPLINE_COUNT)
        # The binning's own axis would shrink a gap, and so understate the distance to interpolate.
        row_positions = binning.unwarp_positions(bins.row_positions)
        bin_positions = np.array([row_positions[bins.row_indices], bins.second_positions])[: len(nodes.shape)]
        geometry = _Geometry(
            bins,
            binning,
            GridLocation(torch.from_numpy(bin_positions), nodes.shape),
            CurveDesign(curves, row_positions, bins.row_indices, bins.second_positions),
            CurveDesign.from_points(curves, nodes.positions.numpy()[0], nodes.positions.numpy()[-1]),
        )
        prior, coefficients = geometry.create_likelihood(base).fit_with_prior(
            _create_prior(curves), curves.create_coefficients(), EVALUATION_COUNTS
        )
        return cls(base, geometry, prior, coefficients, weight_factor)

    def compute_quantiles(self) -> NodeQuantiles:
        """Return the quantiles of the data, at the nodes and levels of `base`."""
        return self.geometry.correct_quantiles(self.base, self.coefficients)

    def create_sampler(
        self, scores: BinnedScores
    ) -> Callable[[BootstrapReplica, NodeQuantiles], NodeQuantiles]:
        """Return the function from replicas of the fitted jets and of `base` to one of the quantiles."""
        geometry = self.geometry
        likelihood = geometry.create_likelihood(self.base)
        edges = likelihood.compute_edges(self.coefficients)
        nominal_counts = geometry.bins.count_between(edges)
        draw_coefficients = likelihood.create_sampler(self.prior, self.coefficients)

        def draw_quantiles(replica: BootstrapReplica, base: NodeQuantiles) -> NodeQuantiles:
            # The correction absorbs the smooth part of the base's error, as a refit would.
            changes = geometry.create_likelihood(base).count_in_cells(self.coefficients) - nominal_counts
            changes += geometry.bins.refill(self.weight_factor * scores.draw_changes(replica)).count_between(
                edges
            )
            return geometry.correct_quantiles(base, draw_coefficients(changes, replica.rng))

        return draw_quantiles


def _create_prior(curves: CurveSet) -> CurvePrior:
    is_linear = curves.parameter_indices < 2
    return CurvePrior.create(
        curves.spline_centers,
        np.where(is_linear, LINEAR_AMPLITUDE, NONLINEAR_AMPLITUDE) / (1 + curves.degrees),
        LINEAR_CONSTANT_STD * (is_linear & (curves.degrees == 0)),
        curves.find_parents(),
        INITIAL_LOG_RATE,
    )
