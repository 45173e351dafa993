"""Comparison of a mass fit with its data in coarse bins: the pulls, the plot data and the chi-square test."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from unsculpt.splot.mass_fit.model import MassModel
from unsculpt.splot.results import Spectrum

DEFAULT_COARSE_BIN_COUNT = 64
MIN_COARSE_BIN_COUNT = 8
MAX_COARSE_BIN_COUNT = 512
BINS_PER_SIGMA = 1.5
CANDIDATES_PER_BIN = 10
# A bin has a pull only if it expects this effective number of candidates.
MIN_EXPECTED_COUNT = 5
CURVE_POSITIONS = (np.arange(1024) + 0.5) / 1024
POOR_P_VALUE = 1e-3


class Quality(NamedTuple):
    """The chi-square test of a mass fit.

    Attributes
    ----------
    chi2 : float
        Sum of the squared pulls.
    ndf : int
        Number of bins with a pull, minus the number of free parameters.
    p_value : float
        Probability of a larger `chi2` if the model is correct; NaN if `ndf` is not positive.
    """

    chi2: float
    ndf: int
    p_value: float

    @property
    def is_poor(self) -> bool:
        """Whether `p_value` is below 0.001."""
        return self.p_value < POOR_P_VALUE


def select_bin_count(model: MassModel, values: np.ndarray, candidate_count: int) -> int:
    """Return a power of two that resolves the narrowest peak, if there are enough candidates."""
    min_sigma = min(model.get_peak_widths(values).values(), default=1)
    resolution_bin_count = max(DEFAULT_COARSE_BIN_COUNT, BINS_PER_SIGMA / min_sigma)
    population_bin_count = max(candidate_count / CANDIDATES_PER_BIN, MIN_COARSE_BIN_COUNT)
    return 2 ** round(np.log2(min(resolution_bin_count, population_bin_count, MAX_COARSE_BIN_COUNT)))


def build_spectrum(
    edges: np.ndarray,
    weight_sums: np.ndarray,
    squared_weight_sums: np.ndarray,
    expected_sums: np.ndarray,
    variances: np.ndarray,
    curves: dict[str, np.ndarray],
) -> Spectrum:
    """Merge arrays of shape (BIN_COUNT,) into the bins of `edges`; `curves` is passed through."""
    bin_count = len(edges) - 1

    def merge_bins(fine_values: np.ndarray) -> np.ndarray:
        return fine_values.reshape(bin_count, -1).sum(axis=1)

    counts = merge_bins(weight_sums)
    expected = merge_bins(expected_sums)
    variance = merge_bins(variances)
    pulls = (counts - expected) / np.sqrt(variance)
    return Spectrum(
        edges=edges,
        counts=counts,
        errors=np.sqrt(merge_bins(squared_weight_sums)),
        pulls=np.where(expected**2 >= MIN_EXPECTED_COUNT * variance, pulls, np.nan),
        curves=curves,
    )


def compute_quality(pulls: np.ndarray, free_parameter_count: int) -> Quality:
    """Return the chi-square test of the `pulls` that are not NaN."""
    chi2 = float(np.nansum(pulls**2))
    ndf = int(np.isfinite(pulls).sum()) - free_parameter_count
    return Quality(chi2, ndf, float(chdtrc(ndf, chi2)) if ndf > 0 else np.nan)
