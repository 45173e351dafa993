"""The ratio of a passing spectrum to the spectrum without a cut, in bins that hold enough jets."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from unsculpt.core.weighted_stats import compute_effective_counts
from unsculpt.evaluation.results import CutMetrics, EvaluationResult

MIN_EXPECTED_COUNT = 15
MAX_BIN_COUNT = 17


class SpectrumRatio(NamedTuple):
    """The ratio of the normalized spectra in R merged bins; each array has shape (R,)."""

    lower_edges: np.ndarray
    upper_edges: np.ndarray
    values: np.ndarray
    errors: np.ndarray
    map_errors: np.ndarray | None


def compute_spectrum_ratio(result: EvaluationResult, cut: CutMetrics) -> SpectrumRatio | None:
    """Return the ratio for `cut`, or None if it has no spectrum or no background passes it."""
    total = result.background
    if cut.spectrum is None or cut.spectrum.counts.sum() <= 0:
        return None
    rate = cut.spectrum.counts.sum() / total.counts.sum()
    bin_ranges = [
        bin_range
        for segment in _split_at_blind_window(result)
        for bin_range in _merge_bins(result, segment, rate)
    ]

    def sum_bins(values: np.ndarray) -> np.ndarray:
        return np.array([values[start:stop].sum() for start, stop in bin_ranges])

    totals, total_variances = sum_bins(total.counts), sum_bins(total.errors**2)
    rates = sum_bins(cut.spectrum.counts) / totals
    # The passing jets are a subset. The variance of a flat cut is a floor, so an empty bin keeps an error.
    variances = np.maximum(
        (1 - 2 * rates) * sum_bins(cut.spectrum.errors**2) + rates**2 * total_variances,
        rate * (1 - rate) * total_variances,
    )
    map_errors = None
    if cut.map_errors is not None:
        # The map is smooth, so its errors in adjacent bins add linearly.
        map_errors = sum_bins(np.nan_to_num(cut.map_errors) * total.counts) / totals
    lower_edges, upper_edges = result.mass.edges[np.array(bin_ranges, int).reshape(-1, 2).T]
    errors = np.sqrt(variances.clip(min=0)) / totals / rate
    return SpectrumRatio(lower_edges, upper_edges, rates / rate, errors, map_errors)


def _split_at_blind_window(result: EvaluationResult) -> list[range]:
    """Return the bin indices on each side of the blind window, which no merged bin may span."""
    edges = result.mass.edges
    window = result.blind_window
    if window is None or window.variable != result.mass.name:
        return [range(len(edges) - 1)]
    lower_stop = int(np.searchsorted(edges[:-1], window.low))
    upper_start = int(np.searchsorted(edges[1:], window.high, "right"))
    return [range(lower_stop), range(max(upper_start, lower_stop), len(edges) - 1)]


def _merge_bins(result: EvaluationResult, segment: range, rate: float) -> list[tuple[int, int]]:
    """Return the start and the stop of groups in which a flat cut passes `MIN_EXPECTED_COUNT` jets."""
    counts, variances = result.background.counts, result.background.errors**2
    min_width = np.ceil(len(counts) / MAX_BIN_COUNT)
    starts = []
    stop = segment.stop
    # From the top, where a falling spectrum is sparse; the remainder joins the lowest group.
    for start in reversed(segment):
        weight_sum = counts[start:stop].sum()
        expected_count = rate * compute_effective_counts(weight_sum, variances[start:stop].sum())
        if stop - start >= min_width and weight_sum > 0 and expected_count >= MIN_EXPECTED_COUNT:
            starts.append(start)
            stop = start
    limits = [segment.start, *reversed(starts[:-1]), segment.stop]
    return [(start, stop) for start, stop in pairwise(limits) if counts[start:stop].sum() > 0]
