"""The pass and fail mass histograms of one sample, which add up over its files."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from unsculpt.core.results import FloatArray
from unsculpt.search.cuts import Cut

REGIONS = ("pass", "fail")
PASS, FAIL = range(2)
NOMINAL = 0


@dataclass(frozen=True)
class SampleTemplates:
    """Sums of weights in B mass bins, for V variations after the nominal histograms, and R replicas."""

    sums: FloatArray  # (1 + V, 2, B); the second axis is `REGIONS`
    squared_sums: FloatArray  # (1 + V, 2, B)
    unscored_sums: FloatArray  # (B,); a part of the nominal fail histogram
    replica_shifts: FloatArray  # (R, B); the change of the pass histogram, filled only for the background

    @classmethod
    def create_empty(cls, variation_count: int, replica_count: int, bin_count: int) -> Self:
        shape = (1 + variation_count, len(REGIONS), bin_count)
        return cls(
            np.zeros(shape), np.zeros(shape), np.zeros(bin_count), np.zeros((replica_count, bin_count))
        )

    def __add__(self, other: Self) -> Self:
        return type(self)(**{name: values + getattr(other, name) for name, values in vars(self).items()})

    def scale_weights(self, scale: float) -> Self:
        """Return the templates with every weight multiplied by `scale`."""
        return type(self)(
            scale * self.sums,
            scale**2 * self.squared_sums,
            scale * self.unscored_sums,
            scale * self.replica_shifts,
        )

    def fill_variation(
        self, variation_index: int, bin_indices: np.ndarray, values: np.ndarray, weights: np.ndarray, cut: Cut
    ) -> None:
        """Add jets, each array of shape (N,); one whose discriminant in `values` is NaN fails."""
        bin_count = len(self.unscored_sums)
        indices = bin_indices + bin_count * np.where(values > cut.value, PASS, FAIL)
        for histograms, terms in ((self.sums, weights), (self.squared_sums, weights**2)):
            histograms[variation_index] += np.bincount(indices, terms, 2 * bin_count).reshape(2, bin_count)
        if variation_index == NOMINAL:
            self.unscored_sums[:] += np.bincount(bin_indices, weights * np.isnan(values), bin_count)
