"""A reference implementation: the experiments' DDT map, a smoothed table of quantiles for each cut."""

from collections.abc import Iterator, Sequence

import numpy as np
from map_truth import (
    REJECTIONS,
    TruthSample,
    build_binning,
    compute_bin_indices,
    compute_bin_quantiles,
    compute_cut_variable,
)
from populations import Jets
from scipy.interpolate import make_interp_spline
from scipy.ndimage import gaussian_filter

from unsculpt.core.scores import Discriminant

# The widths of the Gaussian filter along the mass, in bins, by the number of logarithmic mass bins.
SMOOTHING_WIDTHS = {
    12: (0, 0.5),
    25: (0, 0.5, 0.9),
    50: (0.4, 0.7, 1.2, 2.5),
    100: (0.7, 1.1, 1.8),
    200: (1.5,),
}
PT_BIN_COUNT = 5
PT_SMOOTHING_WIDTH = 0.5
# The tables are interpolated to cells this fine, which is faster than interpolating for each test jet.
CELL_COUNTS = {1: (2000, 1), 2: (1000, 50)}


def _smooth_table(table: np.ndarray, mass_width: float) -> np.ndarray:
    """Smooth `table`, shape (rejections, mass bins, pT bins); an empty bin gets its neighbours' mean."""

    def apply_filter(values: np.ndarray) -> np.ndarray:
        # The minimum width only fills the empty bins.
        widths = (0, max(mass_width, 0.2), PT_SMOOTHING_WIDTH)
        return gaussian_filter(values, widths, mode="nearest", radius=(0, *table.shape[1:]))

    return apply_filter(np.nan_to_num(table)) / (apply_filter(np.isfinite(table) * 1.0) + 1e-300)


def _interpolate_table(table: np.ndarray, cell_counts: tuple[int, int]) -> np.ndarray:
    """Interpolate linearly between the bin centres, and extrapolate; return shape (rejections, cells)."""
    for axis, cell_count in enumerate(cell_counts, start=1):
        if cell_count > 1:
            bin_centers, cell_centers = ((np.arange(n) + 0.5) / n for n in (table.shape[axis], cell_count))
            table = make_interp_spline(bin_centers, table, k=1, axis=axis)(cell_centers)
    return table.reshape(len(table), -1)


def _fit_tables(jets: Jets, discriminant: Discriminant, condition_count: int) -> Iterator[np.ndarray]:
    """Yield the cuts in each cell, shape (rejections, cells), for each binning and smoothing."""
    log_odds = compute_cut_variable(jets["scores"], discriminant)
    for mass_bin_count, widths in SMOOTHING_WIDTHS.items():
        bin_counts = (mass_bin_count, PT_BIN_COUNT if condition_count == 2 else 1)
        bin_indices = compute_bin_indices(jets, build_binning(bin_counts, np.geomspace))
        table = compute_bin_quantiles(log_odds, bin_indices, np.prod(bin_counts)).reshape(-1, *bin_counts)
        for width in widths:
            yield _interpolate_table(_smooth_table(table, width), CELL_COUNTS[condition_count])


def measure_best_table(
    truth: TruthSample, fit_samples: Sequence[Jets], discriminants: Sequence[Discriminant]
) -> np.ndarray:
    """Return the relative variance by rejection, averaged over `fit_samples` and `discriminants`.

    Each cut gets the binning and the smoothing that are best on the test sample, which favours the table.
    """
    cell_binning = build_binning(CELL_COUNTS[truth.condition_count], np.geomspace)
    cell_indices = compute_bin_indices(truth.background, cell_binning)
    best_variances = []
    for discriminant in discriminants:
        log_odds = compute_cut_variable(truth.background["scores"], discriminant).astype(np.float32)
        variances = [
            truth.compute_relative_variance(log_odds > cuts.take(cell_indices), len(jets["mass"]))
            for jets in fit_samples
            for table in _fit_tables(jets, discriminant, truth.condition_count)
            for cuts in table.astype(np.float32)
        ]
        by_setting = np.reshape(variances, (len(fit_samples), -1, len(REJECTIONS))).mean(axis=0)
        best_variances.append(np.fmin.reduce(by_setting))
    return np.mean(best_variances, axis=0)
