"""The inverse Jensen-Shannon divergence (1/JSD) of mass spectra, and its statistical range."""

from typing import Literal

import numpy as np
from scipy.spatial.distance import jensenshannon

from unsculpt.core.weighted_stats import compute_effective_counts

BAND_QUANTILES = (0.16, 0.5, 0.84)
# The paper compares passing with all jets, in nats; ATLAS compares passing with failing jets, in bits.
JsdConvention = Literal["paper", "atlas"]


def compute_jsd(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the JSD in nats between histograms along the last axis; negative bins count as empty."""
    with np.errstate(invalid="ignore"):
        return jensenshannon(first.clip(min=0), second.clip(min=0), axis=-1) ** 2


def compute_inverse_jsd(
    passing: np.ndarray, total: np.ndarray, convention: JsdConvention = "paper"
) -> np.ndarray:
    """Return 1/JSD from the spectra of the passing jets, shape (..., B), and of all jets, shape (B,)."""
    with np.errstate(divide="ignore"):
        if convention == "atlas":
            return np.log(2) / compute_jsd(passing, total - passing)
        return 1 / compute_jsd(passing, total)


def bootstrap_inverse_jsd(
    pass_rates: np.ndarray | float,
    total: np.ndarray,
    variances: np.ndarray,
    convention: JsdConvention,
    bootstrap_count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return the `BAND_QUANTILES` of 1/JSD if each bin's jets pass at random with `pass_rates`.

    `total` and `variances` are the sums of weights and of squared weights, shape (B,). One rate for all
    bins gives the ideal band: the best that a sample of this size can show.
    """
    jet_counts = np.ceil(compute_effective_counts(total, variances)).astype(int)
    pass_counts = rng.binomial(jet_counts, np.clip(pass_rates, 0, 1), (bootstrap_count, len(total)))
    passing = pass_counts * total / jet_counts.clip(min=1)
    return np.quantile(np.nan_to_num(compute_inverse_jsd(passing, total, convention)), BAND_QUANTILES)
