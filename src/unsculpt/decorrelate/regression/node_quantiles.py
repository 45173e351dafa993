"""A fitted conditional distribution as a table of quantiles at the nodes of a grid."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import PchipInterpolator
from scipy.special import ndtr, ndtri

from unsculpt.decorrelate.regression.distribution import ConditionalDistribution
from unsculpt.decorrelate.regression.normal_scores import NormalScoreMap

# The outermost quantiles are continued linearly by this many standard deviations.
EXTRAPOLATION_SIGMAS = 1.0
INCLUSIVE_KNOT_COUNT = 385
MIN_QUANTILE_GAP = 1e-7

# Part of the stored format: the outputs of stored models depend on this, so it must never change.
REFINED_LEVEL_COUNT = 301


@dataclass(frozen=True)
class NodeQuantiles:
    """The quantiles of the scores after `normal_score_map`, between which the distribution is Gaussian."""

    normal_score_map: NormalScoreMap
    quantiles: np.ndarray  # (nodes, levels)
    levels: np.ndarray  # (levels,), as normal scores

    @classmethod
    def from_distribution(cls, distribution: ConditionalDistribution, node_positions: np.ndarray) -> Self:
        """Tabulate `distribution` at `node_positions`, shape (axes, nodes)."""
        quantiles = distribution.compute_quantiles(node_positions)
        levels = distribution.model.levels
        offsets = np.array([-EXTRAPOLATION_SIGMAS, EXTRAPOLATION_SIGMAS])
        outermost = quantiles[:, [0, -1]] + offsets * np.diff(quantiles)[:, [0, -1]] / (levels[1] - levels[0])
        quantiles = np.hstack([outermost[:, :1], quantiles, outermost[:, 1:]])
        levels = np.r_[levels[0] + offsets[0], levels, levels[-1] + offsets[1]]
        return cls(distribution.normal_score_map, quantiles + MIN_QUANTILE_GAP * levels, levels)

    def compute_values(self) -> np.ndarray:
        """Return the quantiles as scores, shape (nodes, levels)."""
        return self.normal_score_map.inverse_transform(self.quantiles)

    def compute_moments(self) -> np.ndarray:
        """Return the mean and the standard deviation of the scores, shape (2, nodes)."""
        values = self.compute_values()
        level_weights = np.gradient(ndtr(self.levels))
        mean = np.average(values, axis=1, weights=level_weights)
        variance = np.average((values - mean[:, None]) ** 2, axis=1, weights=level_weights)
        return np.array([mean, np.sqrt(variance)])

    def compute_cut(self, level: float) -> np.ndarray:
        """Return the score below which the fraction `level` of the jets lies, shape (nodes,)."""
        return self.normal_score_map.inverse_transform(self.interpolate_levels(ndtri(level)))

    def compute_normal_scores(self, values: np.ndarray) -> np.ndarray:
        """Return the conditional normal scores of `values`, shape (nodes, points), clamped to `levels`."""
        # Linear interpolation between the stored levels would be off by several thousandths of a sigma.
        levels = np.linspace(self.levels[0], self.levels[-1], REFINED_LEVEL_COUNT)
        quantiles = self.interpolate_levels(levels)
        rows = zip(self.normal_score_map.transform(values), quantiles, strict=True)
        return np.array([np.interp(points, row_quantiles, levels) for points, row_quantiles in rows])

    def compute_mixture(self, node_weights: np.ndarray) -> NormalScoreMap:
        """Return the inclusive distribution of jets with `node_weights`, according to these quantiles.

        With this target, errors that all nodes share cancel, so independent scores are left unchanged.
        """
        occupied_mask = node_weights > 0
        occupied = replace(self, quantiles=self.quantiles[occupied_mask])
        fractions = node_weights[occupied_mask] / node_weights.sum()
        knots = np.linspace(occupied.quantiles.min(), occupied.quantiles.max(), INCLUSIVE_KNOT_COUNT)
        values = self.normal_score_map.inverse_transform(knots)
        scores = occupied.compute_normal_scores(np.broadcast_to(values, (len(fractions), len(values))))
        mixed_scores = ndtri(fractions @ ndtr(scores))
        return NormalScoreMap(values, mixed_scores + MIN_QUANTILE_GAP * np.arange(len(values)))

    def interpolate_levels(self, levels: ArrayLike) -> np.ndarray:
        """Return the quantiles at other `levels`, shape (nodes, levels)."""
        return PchipInterpolator(self.levels, self.quantiles, axis=1)(levels)
