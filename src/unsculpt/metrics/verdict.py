"""The flatness test that the fit, `evaluate` and the workflow share.

Each cut is tested twice against each variable: by the chi-square of its pass rate, and by a scan for a
spurious signal. The smallest p-value is multiplied by the number of tests, as in Bonferroni's method.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import chdtrc, ndtr, owens_t

from unsculpt.core.verdict import FALSE_REJECTION_RATE, CutTest, Verdict
from unsculpt.core.weighted_stats import (
    compute_balanced_points,
    compute_root_mean_square,
    compute_weighted_quantile,
)
from unsculpt.metrics.bump_hunt import compute_bump_widths
from unsculpt.metrics.flatness import MIN_EXPECTED_COUNT
from unsculpt.metrics.weight_sums import WeightSums, find_bin_indices

BIN_COUNT = 50
# The error of a map that will usually pass: a bias of this many standard errors in the scan.
TOLERATED_SCAN_BIAS = 2


@dataclass(frozen=True)
class BinnedVariable:
    """F non-empty bins of one variable, which each cut merges as it needs."""

    name: str
    inner_edges: np.ndarray  # (F - 1,), for `find_bin_indices`
    positions: np.ndarray  # (F,), the mean in each bin
    gap_index: int | None  # of the first bin above a gap

    @classmethod
    def from_values(cls, name: str, values: np.ndarray, gap_position: float | None) -> Self | None:
        """Bin `values`, with an edge at `gap_position`; return None unless at least two bins are filled."""
        values = values[np.isfinite(values)]
        if not len(values):
            return None
        edges = compute_balanced_points(values, BIN_COUNT + 1)
        values, edges = values.clip(edges[0], edges[-1]), edges[1:-1]
        if gap_position is not None:
            edges = np.sort(np.append(edges, gap_position))
        edges = np.nextafter(edges, np.inf)  # a value on an edge belongs to the lower bin
        indices = find_bin_indices(edges, values)
        jet_counts = np.bincount(indices)
        filled_indices = np.flatnonzero(jet_counts)
        if len(filled_indices) < 2:
            return None
        positions = np.bincount(indices, values)[filled_indices] / jet_counts[filled_indices]
        gap_index = None if gap_position is None else int(np.searchsorted(positions, gap_position))
        return cls(name, edges[filled_indices[:-1]], positions, gap_index)

    def find_merged_starts(self, totals: WeightSums, tail_fraction: float) -> np.ndarray:
        """Return the first bin of each group that expects enough jets in a tail of `tail_fraction`."""
        starts: list[int] = []
        weight_sum = square_sum = 0.0
        # From the top, where a falling spectrum is sparse.
        for start in reversed(range(len(self.positions))):
            weight_sum += totals.weights[start]
            square_sum += totals.squares[start]
            if weight_sum > 0 and tail_fraction * weight_sum**2 >= MIN_EXPECTED_COUNT * square_sum:
                starts.append(start)
            elif starts and start == self.gap_index:
                starts[-1] = start  # the remainder joins the group on its own side of the gap
            else:
                continue
            weight_sum = square_sum = 0.0
        return np.array([0, *reversed(starts[:-1])])


class CutSums(NamedTuple):
    """The background in the F bins of one variable, without and with one cut."""

    variable: BinnedVariable
    rejection: float
    totals: WeightSums
    passing: WeightSums
    # (replicas, F): the relative change of the pass rate if a replica replaces the map.
    replica_deviations: np.ndarray | None = None


class _Statistics(NamedTuple):
    """The tests of one cut, with what their p-values need."""

    test: CutTest
    scan_correlations: np.ndarray  # of adjacent scan points

    def compute_p_value(self, variance_factor: float) -> float:
        """Return the smaller p-value if all variances were `variance_factor` times as large."""
        scan_pull = self.test.spurious_signal / np.sqrt(variance_factor)
        return min(
            float(chdtrc(self.test.ndf, self.test.chi2 / variance_factor)),
            _compute_scan_p_value(scan_pull, self.scan_correlations),
        )


def _compute_scan_p_value(pull: float, correlations: np.ndarray) -> float:
    """Return the probability that a scan exceeds `abs(pull)`: at its first point, or by a later crossing."""
    correlations = np.abs(correlations).clip(max=1)
    crossing_probabilities = 2 * owens_t(pull, np.sqrt((1 - correlations) / (1 + correlations)))
    return float(min(2 * (ndtr(-abs(pull)) + crossing_probabilities.sum()), 1))


def _compute_moments(totals: WeightSums, passing: WeightSums, rate: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the standard deviation and the skewness of each bin's passing weight, at a constant `rate`.

    They are binomial for equal weights. Passing jets may have other weights than failing ones.
    """
    magnitude_rate = passing.magnitudes.sum() / totals.magnitudes.sum()
    square_rate = passing.squares.sum() / totals.squares.sum()
    # A bin in which a rare large weight passes has a larger variance than its expectation shows.
    observed_scale = passing.squares / np.where(passing.magnitudes > 0, passing.magnitudes, 1)
    passing_squares = np.maximum(
        square_rate * totals.squares, observed_scale * magnitude_rate * totals.magnitudes
    )
    errors = np.sqrt((1 - rate) ** 2 * passing_squares + rate**2 * (1 - square_rate) * totals.squares)
    # The sums of cubes are those of a scaled Poisson count, since their own estimates are too noisy.
    cubes = totals.squares * totals.signed_squares / totals.magnitudes
    passing_cubes = cubes * square_rate**2 / magnitude_rate
    failing_cubes = cubes * (1 - square_rate) ** 2 / (1 - magnitude_rate)
    return errors, ((1 - rate) ** 3 * passing_cubes - rate**3 * failing_cubes) / errors**3


def _remove_skewness(pulls: np.ndarray, skewness: np.ndarray) -> np.ndarray:
    """Make the pulls of small counts normal, by Anscombe's power of 2/3."""
    skewness = np.where(np.abs(skewness) < 1e-6, 1e-6, skewness)
    relative_counts = 1 + skewness * pulls
    return 1.5 * (np.sign(relative_counts) * np.abs(relative_counts) ** (2 / 3) - 1) / skewness + skewness / 6


def _test_cut(sums: CutSums) -> _Statistics | None:
    """Test one cut against one variable; return None if too few jets pass."""
    variable, rejection, fine_totals, passing, replica_deviations = sums
    if not 0 < passing.weights.sum() < fine_totals.weights.sum():
        return None
    rate = passing.weights.sum() / fine_totals.weights.sum()
    starts = variable.find_merged_starts(fine_totals, min(rate, 1 - rate))
    totals = fine_totals.merge_bins(starts)
    passing = passing.merge_bins(starts)
    if len(starts) < 2 or totals.weights.min() <= 0:
        return None

    expected = rate * totals.weights
    errors, skewness = _compute_moments(totals, passing, rate)
    pulls = _remove_skewness((passing.weights - expected) / errors, skewness)

    def average_bins(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values * fine_totals.magnitudes, starts, axis=-1) / totals.magnitudes

    # The mean pass rate is fitted, so its direction is projected out of the pulls and of each bump.
    rate_direction = expected / errors / np.linalg.norm(expected / errors)
    pulls -= (pulls @ rate_direction) * rate_direction
    centers = variable.positions
    widths = compute_bump_widths(centers, np.ptp(centers) / (4 * BIN_COUNT))
    bumps = (
        average_bins(np.exp(-0.5 * ((centers - centers[:, None]) / widths[:, None]) ** 2)) * expected / errors
    )
    bumps -= np.outer(bumps @ rate_direction, rate_direction)
    bumps /= np.linalg.norm(bumps, axis=1, keepdims=True) + 1e-300
    scan_pulls = bumps @ pulls
    peak_index = np.abs(scan_pulls).argmax()
    correlations = np.sum(bumps[1:] * bumps[:-1], axis=1)
    map_errors = spurious_map_error = None
    if replica_deviations is not None:
        deviations = average_bins(np.nan_to_num(replica_deviations))
        map_errors = compute_root_mean_square(deviations)
        spurious_map_error = float(
            compute_root_mean_square(deviations * expected / errors @ bumps[peak_index])
        )

    chi2, ndf = float(pulls @ pulls), len(starts) - 1
    test = CutTest(
        variable=variable.name,
        rejection=rejection,
        chi2=chi2,
        ndf=ndf,
        chi2_p_value=float(chdtrc(ndf, chi2)),
        spurious_signal=float(scan_pulls[peak_index]),
        spurious_position=float(centers[peak_index]),
        spurious_p_value=_compute_scan_p_value(scan_pulls[peak_index], correlations),
        positions=average_bins(centers),
        relative_rates=passing.weights / expected,
        relative_errors=errors / expected,
        map_errors=map_errors,
        spurious_map_error=spurious_map_error,
    )
    return _Statistics(test, correlations)


def _estimate_required_fit_rows(tests: Sequence[CutTest], fit_row_count: int) -> int:
    """Scale the fit sample until the map's variance, which is inversely proportional to it, is tolerable."""
    factor = max(
        max((test.chi2 - test.ndf) / np.sqrt(2 * test.ndf), (test.spurious_signal / TOLERATED_SCAN_BIAS) ** 2)
        for test in tests
    )
    return int(float(f"{factor * fit_row_count:.2g}"))


class FlatnessTest:
    """The test of N background jets, for `discriminant_count` discriminants that share its error rate.

    `weights` and each of `variables` have shape (N,). A jet is ignored for a variable that is NaN.
    `gap_positions` holds a value inside the gap of each variable that has one, such as a blind window.
    """

    def __init__(
        self,
        variables: Mapping[str, np.ndarray],
        weights: np.ndarray,
        rejections: Sequence[float],
        discriminant_count: int = 1,
        gap_positions: Mapping[str, float] | None = None,
    ) -> None:
        binned = (
            BinnedVariable.from_values(name, values, (gap_positions or {}).get(name))
            for name, values in variables.items()
        )
        self.variables = [variable for variable in binned if variable]
        self.rejections = rejections
        self._values = variables
        self._weights = weights
        self._discriminant_count = discriminant_count

    @cached_property
    def _bin_indices(self) -> list[np.ndarray]:
        return [find_bin_indices(item.inner_edges, self._values[item.name]) for item in self.variables]

    @cached_property
    def _totals(self) -> list[WeightSums]:
        return self._sum_jets(slice(None))

    def _sum_jets(self, jet_indices: np.ndarray | slice) -> list[WeightSums]:
        return [
            WeightSums.from_jets(indices[jet_indices], self._weights[jet_indices], len(variable.positions))
            for variable, indices in zip(self.variables, self._bin_indices, strict=True)
        ]

    def evaluate_score(self, score: np.ndarray, fit_row_count: int | None = None) -> Verdict | None:
        """Test the cuts on `score`, shape (N,), whose signal lies above; return None for too few jets.

        `fit_row_count` is the size of the map's fit sample. It can explain a failure, and never excuses one.
        """
        cuts = compute_weighted_quantile(score, np.array(self.rejections), self._weights)
        cut_sums = [
            CutSums(variable, rejection, totals, passing)
            for rejection, cut in zip(self.rejections, cuts, strict=True)
            for variable, totals, passing in zip(
                self.variables, self._totals, self._sum_jets(np.flatnonzero(score > cut)), strict=True
            )
        ]
        return self.evaluate_sums(cut_sums, len(score), fit_row_count)

    def evaluate_sums(
        self, cut_sums: Sequence[CutSums], row_count: int, fit_row_count: int | None
    ) -> Verdict | None:
        """Test the histograms of `row_count` jets, of which those that set the bins can be a subsample."""
        results = [result for result in map(_test_cut, cut_sums) if result]
        if not results:
            return None

        def compute_p_value(variance_factor: float) -> float:
            trial_count = 2 * len(results) * self._discriminant_count
            return min(trial_count * min(result.compute_p_value(variance_factor) for result in results), 1.0)

        tests = [result.test for result in results]
        p_value = compute_p_value(1)
        is_flat = p_value >= FALSE_REJECTION_RATE
        required_fit_rows = None
        # An unbiased map inherits at most the binomial variance of its fit sample.
        if (
            fit_row_count
            and not is_flat
            and compute_p_value(1 + row_count / fit_row_count) >= FALSE_REJECTION_RATE
        ):
            required_fit_rows = _estimate_required_fit_rows(tests, fit_row_count)
        return Verdict(is_flat, p_value, required_fit_rows, tests)
