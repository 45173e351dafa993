"""sWeighted sums over chunks of candidates, with covariances that include the mass fit's uncertainty."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unsculpt.core.estimate import Estimate
from unsculpt.splot.mass_fit.binning import BIN_COUNT, compute_bin_indices
from unsculpt.splot.weight_functions import WeightFunctions


class WeightedRows(NamedTuple):
    """The rows in the fit range that have a finite feature, with the sWeights of one component."""

    feature: np.ndarray
    sweights: np.ndarray  # including the event weights
    event_weights: np.ndarray
    mass_bin_indices: np.ndarray


@dataclass(frozen=True)
class ComponentSums:
    """The sums with one component's sWeights."""

    functions: WeightFunctions
    component_index: int
    is_independent: bool  # whether the rows are independent of the fitted sample

    def select_rows(self, positions: np.ndarray, feature: np.ndarray, weights: np.ndarray) -> WeightedRows:
        """Return the rows whose position in the fit range, feature and event weight are finite."""
        valid_mask = np.isfinite(positions) & np.isfinite(feature) & np.isfinite(weights)
        positions = positions[valid_mask]
        weights = weights[valid_mask]
        sweights = self.functions.compute_weights(positions, weights)[self.component_index]
        return WeightedRows(feature[valid_mask], sweights, weights, compute_bin_indices(positions))

    def compute_mean(self, iterate_rows: Callable[[], Iterable[WeightedRows]]) -> Estimate:
        """Return the mean of the feature, in two passes."""
        total, feature_sum = np.sum(
            [(rows.sweights.sum(), rows.sweights @ rows.feature) for rows in iterate_rows()], axis=0
        )
        mean = feature_sum / total
        covariance = self.compute_covariance((rows, (rows.feature - mean)[None]) for rows in iterate_rows())
        return Estimate(float(mean), float(np.sqrt(covariance[0, 0]) / abs(total)))

    def compute_covariance(self, chunks: Iterable[tuple[WeightedRows, np.ndarray]]) -> np.ndarray:
        """Return the (Q, Q) covariance of the sWeighted sums of terms; each chunk has them as (Q, N)."""
        direct_covariance = term_sums = np.zeros(())
        for rows, terms in chunks:
            weighted_terms = terms * rows.sweights
            direct_covariance = direct_covariance + weighted_terms @ weighted_terms.T
            term_sums = term_sums + [
                [np.bincount(rows.mass_bin_indices, row * weights, BIN_COUNT) for row in terms]
                for weights in (rows.event_weights, rows.event_weights**2)
            ]
        return direct_covariance + self._compute_fit_covariance(term_sums)

    def compute_histogram(
        self, chunks: Iterable[WeightedRows], edges: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the sum of the sWeights in each of B bins, and the (B, B) covariance of the sums."""
        bin_count = len(edges) - 1
        direct_sums = np.zeros((2, bin_count))
        cell_sums = np.zeros((2, bin_count * BIN_COUNT))
        for rows in chunks:
            in_range_mask = (rows.feature >= edges[0]) & (rows.feature <= edges[-1])
            bin_indices = np.searchsorted(edges[1:-1], rows.feature, side="right")
            cell_indices = bin_indices * BIN_COUNT + rows.mass_bin_indices
            for index, power in enumerate((1, 2)):
                direct_sums[index] += np.bincount(
                    bin_indices, in_range_mask * rows.sweights**power, bin_count
                )
                cell_sums[index] += np.bincount(
                    cell_indices, in_range_mask * rows.event_weights**power, bin_count * BIN_COUNT
                )
        counts, direct_variances = direct_sums
        fit_covariance = self._compute_fit_covariance(cell_sums.reshape(2, bin_count, BIN_COUNT))
        return counts, np.diag(direct_variances) + fit_covariance

    def _compute_fit_covariance(self, term_sums: np.ndarray) -> np.ndarray:
        """`term_sums`, shape (2, Q, BIN_COUNT), are weighted with the event weights and their squares."""
        return self.functions.compute_fit_covariance(
            self.component_index, term_sums[0], term_sums[1], self.is_independent
        )
