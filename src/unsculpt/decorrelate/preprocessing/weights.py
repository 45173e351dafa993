"""Conversion of event weights for a likelihood: non-negative, and in units of effective jets."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from unsculpt.core.weighted_stats import compute_equal_population_edges, compute_monotone_cumsum
from unsculpt.errors import InputError

ROWS_PER_REGION = 500
MAX_REGION_COUNT = 100


@dataclass(frozen=True)
class WeightScale:
    """The factor that converts event weights to effective jets, in equal-population regions of the grid.

    A factor that depends only on the conditions leaves the distributions at fixed conditions unchanged, so
    it is chosen to make the weights sum to the effective number of jets in every region. A region that
    the weights suppress by orders of magnitude is then fitted as precisely as its jets allow.
    """

    max_weight: float  # weights are divided by it first, so that their squares are finite
    edges: list[np.ndarray]  # the inner ones of each axis
    factors: np.ndarray  # (regions,)

    @classmethod
    def fit(cls, event_weights: np.ndarray, positions: np.ndarray) -> Self:
        """Fit to `event_weights`, shape (rows,), at `positions`, shape (axes, rows)."""
        max_weight = float(np.abs(event_weights).max())
        if event_weights.min() == max_weight:
            return cls(max_weight, [np.empty(0)] * len(positions), np.ones(1))
        weights = event_weights / max_weight
        net_fraction = weights.sum() / np.abs(weights).sum()
        if net_fraction <= 0:
            raise InputError(
                f"sample_weight must have a positive sum, got {event_weights.sum():g} over the fitted rows"
            )
        bin_count = int(np.clip(len(weights) / ROWS_PER_REGION, 1, MAX_REGION_COUNT) ** (1 / len(positions)))
        edges = [compute_equal_population_edges(row, bin_count) for row in positions]
        region_indices = _assign_regions(positions, edges)
        absolute_sums, squared_sums = (
            np.bincount(region_indices, item, bin_count ** len(positions))
            for item in (np.abs(weights), weights**2)
        )
        # The jets of a stream can lie in a region that is empty here.
        factors = np.divide(absolute_sums, squared_sums, np.ones(len(squared_sums)), where=squared_sums > 0)
        return cls(max_weight, edges, net_fraction * factors)

    def convert_weights(self, event_weights: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Return `event_weights` in effective jets, with their signs."""
        return event_weights / self.max_weight * self._get_factors(positions)

    def compute_fit_weights(
        self, event_weights: np.ndarray, coordinates: np.ndarray, positions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the `weights`, `inclusive_weights` and `signed_weights` of `FitData`."""
        weights = signed = self.convert_weights(event_weights, positions)
        if signed.min() < 0:
            weights = _cancel_negative_weights(signed, np.vstack([coordinates, positions]))
        return weights, weights if len(self.factors) == 1 else weights / self._get_factors(positions), signed

    def _get_factors(self, positions: np.ndarray) -> np.ndarray:
        return (
            self.factors if len(self.factors) == 1 else self.factors[_assign_regions(positions, self.edges)]
        )


def _assign_regions(positions: np.ndarray, edges: list[np.ndarray]) -> np.ndarray:
    bin_indices = [np.searchsorted(axis_edges, row) for axis_edges, row in zip(edges, positions, strict=True)]
    return np.asarray(np.ravel_multi_index(bin_indices, [len(axis_edges) + 1 for axis_edges in edges]))


def _cancel_negative_weights(weights: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Subtract each negative weight from the positive ones that follow it in the order of a k-d tree.

    Those are its close neighbors, so sums over any much larger region are preserved.
    """
    order = KDTree((points / points.std(axis=1, keepdims=True)).T, leafsize=4).indices
    result = np.empty_like(weights)
    result[order] = np.diff(compute_monotone_cumsum(weights[order]))
    return result


def resample_indices(weights: np.ndarray, draw_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return shuffled row indices by systematic resampling: each count is within 1 of its expectation."""
    cumulative = np.cumsum(weights)
    cumulative_counts = np.floor(cumulative / cumulative[-1] * draw_count + rng.random()).astype(np.int64)
    return rng.permutation(np.repeat(np.arange(len(weights)), np.diff(cumulative_counts, prepend=0)))
