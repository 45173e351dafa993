"""A score's histogram, and its statistical fluctuations by the wild bootstrap.

Each jet's weight is multiplied by a standard normal number. That gives the sum of squared weights as the
variance of any count, also for signed weights, and correlates the histograms of one sample's coordinates.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

import numpy as np

from unsculpt.decorrelate.regression.histogram import Binning, ConditionalHistogram


class BootstrapReplica:
    """The random numbers of one replica, which do not depend on the number of replicas."""

    def __init__(self, weights: np.ndarray, seed: int, index: int) -> None:
        self.index = index
        # The row count keeps the replicas of different samples independent.
        self.rng = np.random.default_rng([seed, len(weights), index])
        self._weights = weights

    @cached_property
    def weight_changes(self) -> np.ndarray:
        """The fluctuation of each row's weight, shape (rows,)."""
        return self._weights * self.rng.standard_normal(len(self._weights), np.float32)


@dataclass(frozen=True)
class BinnedScores:
    """A histogram, and the function that gives a replica's change of its counts."""

    binning: Binning
    histogram: ConditionalHistogram
    draw_changes: Callable[[BootstrapReplica], np.ndarray]

    @classmethod
    def from_rows(
        cls, binning: Binning, values: np.ndarray, positions: np.ndarray, weights: np.ndarray
    ) -> Self:
        """Bin the rows that the replicas' weights belong to."""
        histogram = binning.fill_histogram(values, positions, weights)
        get_cell_indices = cache(lambda: binning.compute_cell_indices(values, positions))

        def draw_changes(replica: BootstrapReplica) -> np.ndarray:
            changes = np.bincount(get_cell_indices(), replica.weight_changes, histogram.counts.size)
            return changes.reshape(histogram.counts.shape)

        return cls(binning, histogram, draw_changes)

    @classmethod
    def from_histogram(cls, binning: Binning, histogram: ConditionalHistogram) -> Self:
        """Use a histogram whose rows are gone; its fluctuations are independent of those of any other."""
        errors = np.sqrt(histogram.variances)
        return cls(binning, histogram, lambda replica: errors * replica.rng.standard_normal(errors.shape))
