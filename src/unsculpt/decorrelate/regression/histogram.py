"""The histogram of one score against the conditions, which is all that its estimator sees of the jets.

A `Binning` is chosen from a sample. Histograms that it fills from any number of chunks can then be added.
"""

from copy import copy
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from scipy.special import ndtr, ndtri

from unsculpt.decorrelate.regression.normal_scores import NormalScoreMap, interpolate_linearly

BIN_COUNTS = {1: (192, 1), 2: (128, 12)}  # along both axes, by the number of conditions
SCORE_BIN_COUNT = 512
# Score bins are evenly spaced in asinh of the residual, up to this value of it.
MAX_ASINH_RESIDUAL = 4.0
# Bins of the first axis have a width proportional to the density of the jets to minus this power.
DENSITY_EXPONENT = 0.3
MIN_RELATIVE_DENSITY = 0.03
WARP_POINT_COUNT = 513
DENSITY_SMOOTHING_FRACTION = 0.04
PILOT_ROW_COUNT = 50_000
MAX_PILOT_GROUP_COUNT = 48
MIN_PILOT_SCALE = 1e-3
MIN_COUNT = 0.1  # keeps a cumulative distribution increasing, where weights are negative or absent
FILL_CHUNK_SIZE = 2**16


def _split_rows(row_count: int) -> list[slice]:
    return [slice(start, start + FILL_CHUNK_SIZE) for start in range(0, row_count, FILL_CHUNK_SIZE)]


def _compute_score_bin_coordinates(residuals: np.ndarray) -> np.ndarray:
    # PyTorch vectorizes this function, unlike NumPy.
    fractions = torch.from_numpy(residuals).asinh().numpy() / (2 * MAX_ASINH_RESIDUAL) + 0.5
    return (fractions * SCORE_BIN_COUNT).clip(0, SCORE_BIN_COUNT - 1e-6)


@dataclass(frozen=True)
class ConditionalHistogram:
    """Sums of weights in bins of the conditions, shape (first axis, second axis), and of the score."""

    counts: np.ndarray  # (..., score bins)
    variances: np.ndarray  # the sums of squared weights
    # (5, ...): sums, with absolute weights, of 1, both positions, and the score bins' center and scale
    sums: np.ndarray

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.counts + other.counts, self.variances + other.variances, self.sums + other.sums
        )

    def scale_weights(self, factor: float) -> Self:
        return type(self)(factor * self.counts, factor**2 * self.variances, self.sums)


class CumulativeHistogram:
    """The occupied bins of a histogram, in a list, for lookups of the weight below any normal score."""

    def __init__(self, histogram: ConditionalHistogram) -> None:
        totals = histogram.counts.sum(axis=-1)
        occupied_mask = totals > 0
        self.totals = totals[occupied_mask]
        sums = histogram.sums * occupied_mask
        self.second_positions, self._centers, self._scales = sums[2:, occupied_mask] / sums[0, occupied_mask]
        self.has_second_axis = totals.shape[1] > 1
        # Bins at one index of the first axis share a position, which makes the normal equations separable.
        row_totals, row_sums = sums[:2, occupied_mask.any(axis=1)].sum(axis=2)
        self.row_positions = row_sums / row_totals
        self.row_indices = np.unique(np.nonzero(occupied_mask)[0], return_inverse=True)[1]
        self._occupied_mask = occupied_mask
        self._cumulative = self._accumulate_counts(histogram.counts)

    def refill(self, counts: np.ndarray) -> Self:
        """Return the same bins with other `counts`, of either sign, in the shape of the histogram's."""
        refilled = copy(self)
        refilled._cumulative = self._accumulate_counts(counts)
        refilled.totals = refilled._cumulative[:, -1]
        return refilled

    def _accumulate_counts(self, counts: np.ndarray) -> np.ndarray:
        return np.pad(counts[self._occupied_mask].cumsum(axis=1), ((0, 0), (1, 0)))

    def refine_map(self, approximate: NormalScoreMap) -> NormalScoreMap:
        """Return the inclusive distribution of all bins, at the normal scores of the binning's own map."""
        scores = approximate.normal_scores
        counts = self.count_between(np.tile(scores, (len(self.totals), 1))).sum(axis=0).clip(min=MIN_COUNT)
        true_scores = ndtri(counts.cumsum()[:-1] / counts.sum())
        values = approximate.inverse_transform(interpolate_linearly(scores, true_scores, scores))
        return NormalScoreMap(values, scores)

    def count_between(self, edges: np.ndarray) -> np.ndarray:
        """Return the weight below, between and above the normal scores `edges`, shape (bins, edges)."""
        coordinates = _compute_score_bin_coordinates((edges - self._centers[:, None]) / self._scales[:, None])
        indices = coordinates.astype(np.intp)
        lower = np.take_along_axis(self._cumulative, indices, axis=1)
        upper = np.take_along_axis(self._cumulative, indices + 1, axis=1)
        below = lower + (coordinates - indices) * (upper - lower)
        return np.diff(below, axis=1, prepend=0, append=self.totals[:, None])


@dataclass(frozen=True)
class Binning:
    """The edges of a `ConditionalHistogram`.

    Scores are converted to inclusive normal scores, so that the fit is the same for any monotone function
    of them. The score bins follow a rough estimate of the median and the width along the first axis, so
    that they resolve narrow distributions.
    """

    normal_score_map: NormalScoreMap
    # On evenly spaced grid positions of the first axis:
    warped_positions: np.ndarray
    centers: np.ndarray
    scales: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray, positions: np.ndarray) -> Self:
        """Choose bins for `values`, shape (rows,), at grid `positions` (axes, rows), in random order."""
        normal_score_map = NormalScoreMap.fit(values)
        pilot_scores = normal_score_map.transform(values[:PILOT_ROW_COUNT])
        pilot_positions = positions[0, :PILOT_ROW_COUNT]
        density = np.histogram(pilot_positions, WARP_POINT_COUNT - 1, (0, 1))[0].astype(float)
        density = gaussian_filter1d(density, DENSITY_SMOOTHING_FRACTION * len(density), mode="nearest")
        warp = np.r_[0, np.cumsum((density + MIN_RELATIVE_DENSITY * density.mean()) ** DENSITY_EXPONENT)]

        group_count = int(np.clip(len(pilot_scores) ** 0.5 / 4, 3, MAX_PILOT_GROUP_COUNT))
        groups = np.array_split(np.argsort(pilot_positions), group_count)
        low, median, high = np.transpose(
            [np.quantile(pilot_scores[rows], ndtr([-1, 0, 1])) for rows in groups]
        )
        group_positions = [pilot_positions[rows].mean() for rows in groups]
        points = np.linspace(0, 1, WARP_POINT_COUNT)
        centers, scales = (
            gaussian_filter1d(np.interp(points, group_positions, curve), 4, mode="nearest")
            for curve in (median, np.maximum((high - low) / 2, MIN_PILOT_SCALE))
        )
        return cls(normal_score_map, warp / warp[-1], centers, scales)

    def warp_positions(self, first_positions: np.ndarray) -> np.ndarray:
        """Map grid positions of the first axis to the coordinate in [0, 1] in which the bins are even."""
        return np.interp(first_positions, np.linspace(0, 1, WARP_POINT_COUNT), self.warped_positions)

    def unwarp_positions(self, warped_positions: np.ndarray) -> np.ndarray:
        """Invert `warp_positions`, also beyond [0, 1]."""
        return interpolate_linearly(
            warped_positions, self.warped_positions, np.linspace(0, 1, WARP_POINT_COUNT)
        )

    def fill_histogram(
        self, values: np.ndarray, positions: np.ndarray, weights: np.ndarray
    ) -> ConditionalHistogram:
        """Histogram `values` and `weights`, shape (rows,), at grid `positions`, shape (axes, rows)."""
        chunks = _split_rows(len(values))
        histograms = (self._fill_chunk(values[rows], positions[:, rows], weights[rows]) for rows in chunks)
        return sum(histograms, start=next(histograms))

    def compute_cell_indices(self, values: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Return each row's index in the flattened `counts` of `fill_histogram`."""
        chunks = _split_rows(len(values))
        return np.concatenate([self._locate_chunk(values[rows], positions[:, rows])[0] for rows in chunks])

    def _fill_chunk(
        self, values: np.ndarray, positions: np.ndarray, weights: np.ndarray
    ) -> ConditionalHistogram:
        shape = BIN_COUNTS[len(positions)]
        bin_count = shape[0] * shape[1]
        cell_indices, bin_indices, summands = self._locate_chunk(values, positions)
        counts, variances = (
            np.bincount(cell_indices, item, bin_count * SCORE_BIN_COUNT).reshape(*shape, -1)
            for item in (weights, weights**2)
        )
        sums = [np.bincount(bin_indices, np.abs(weights) * row, bin_count) for row in (1, *summands)]
        return ConditionalHistogram(counts, variances, np.reshape(sums, (-1, *shape)))

    def _locate_chunk(
        self, values: np.ndarray, positions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """Return the cell indices, the bin indices, and the values of `ConditionalHistogram.sums`."""
        shape = BIN_COUNTS[len(positions)]
        coordinates = positions[0] * (WARP_POINT_COUNT - 1)
        indices = coordinates.astype(np.intp).clip(max=WARP_POINT_COUNT - 2)
        warped, centers, scales = (
            table[indices] + (coordinates - indices) * np.diff(table)[indices]
            for table in (self.warped_positions, self.centers, self.scales)
        )
        first, second = (
            (axis * size).astype(np.intp).clip(max=size - 1)
            for axis, size in zip((warped, positions[-1]), shape, strict=True)
        )
        bin_indices = first * shape[1] + second
        residuals = (self.normal_score_map.transform(values) - centers) / scales
        score_indices = _compute_score_bin_coordinates(residuals).astype(np.intp)
        cell_indices = bin_indices * SCORE_BIN_COUNT + score_indices
        return cell_indices, bin_indices, [warped, positions[-1], centers, scales]
