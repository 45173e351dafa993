"""The background of the pass region, predicted from the fail region, with the uncertainty of the map."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import chi2

from unsculpt.core.weighted_stats import compute_effective_counts
from unsculpt.errors import InputError
from unsculpt.metrics.flatness import MIN_EXPECTED_COUNT
from unsculpt.search.results import ClosureTest
from unsculpt.search.templates import FAIL, NOMINAL, PASS, SampleTemplates

# An omitted eigenvector adds at most this fraction to the statistical variance of any fitted quantity.
MIN_MODE_VARIANCE = 0.05
# The width of the taper on the correlations, as a fraction of the mass range, per root of the replica count.
TAPER_WIDTH = 0.04
# The number of eigenvectors is limited to that of the replicas, or to this if there are fewer.
MIN_MODE_LIMIT = 20
# Below this p-value a deviation of the simulation from a constant is taken as real.
MAX_P_VALUE = 1e-3
# Keeps the prediction positive in a bin without scored jets, as a Poisson likelihood requires.
MIN_ACCEPTANCE = 1e-6
# In a bin with few simulated jets, a single one that crosses the cut can give any relative shift.
MAX_RELATIVE_SHIFT = 1.0


@dataclass(frozen=True)
class BackgroundModel:
    """The background in B mass bins."""

    counts: np.ndarray  # (2, B), by region; all positive
    map_modes: np.ndarray  # (K, B); each changes log(pass / fail) by one standard deviation
    closure: ClosureTest
    notes: list[str]

    @property
    def fails_closure(self) -> bool:
        return bool(chi2.sf(self.closure.chi2, self.closure.ndf) < MAX_P_VALUE)

    @property
    def map_errors(self) -> np.ndarray:
        """The standard deviation of the pass histogram, shape (B,)."""
        return self.counts[PASS] * np.linalg.norm(self.map_modes, axis=0)


def compute_shape_precision(
    variances: np.ndarray, shifts: np.ndarray, normalization: np.ndarray
) -> np.ndarray:
    """Return the inverse covariance, shape (B, B), of residuals from which any `normalization` is fitted.

    `variances`, shape (B,), are uncorrelated; each row of `shifts`, shape (K, B), is fully correlated.
    """
    precision = np.linalg.inv(np.diag(variances) + shifts.T @ shifts)
    projection = precision @ normalization
    return precision - np.outer(projection, projection) / (normalization @ projection)


def build_background_model(simulation: SampleTemplates, observed: np.ndarray | None) -> BackgroundModel:
    """Predict the background from the sum of its samples, or from the `observed` counts, shape (2, B)."""
    sums, squared_sums = simulation.sums[NOMINAL], simulation.squared_sums[NOMINAL]
    if sums.sum(axis=1).min() <= 0:
        raise InputError(
            "--rejection must leave a positive background yield on both sides of the cut, "
            f"got {sums[PASS].sum():g} passing and {sums[FAIL].sum():g} failing"
        )
    if observed is not None and not observed[FAIL].any():
        raise InputError("--unblind requires data in the fail region, got none; check --where and --range")
    totals, total_variances = sums.sum(axis=0), squared_sums.sum(axis=0)
    acceptances = _estimate_acceptances(totals, total_variances, simulation.unscored_sums)
    pass_rates = acceptances * sums[PASS].sum() / (acceptances @ totals)
    ratios = pass_rates / (1 - pass_rates).clip(MIN_ACCEPTANCE)
    if observed is None:
        fail_counts = _replace_nonpositive_bins(sums[FAIL], squared_sums[FAIL])
        pass_counts = ratios * fail_counts
    else:
        fail_counts = observed[FAIL].clip(1)
        pass_counts = ratios * fail_counts * max(observed[PASS].sum(), 1) / (ratios @ fail_counts)

    # The derivative of the pass histogram by log(pass / fail); the observed pass count would be noisier.
    slopes = totals * pass_rates * (1 - pass_rates)
    shifts = simulation.replica_shifts / np.where(slopes > 0, slopes, np.inf)
    modes = _compute_map_modes(shifts.clip(-MAX_RELATIVE_SHIFT, MAX_RELATIVE_SHIFT), pass_counts, fail_counts)
    effective_counts = compute_effective_counts(totals, total_variances)
    is_populated = effective_counts * np.minimum(pass_rates, 1 - pass_rates) >= MIN_EXPECTED_COUNT
    closure = _test_closure(
        (sums[PASS] - pass_rates * totals)[is_populated],
        (total_variances * pass_rates * (1 - pass_rates))[is_populated],
        modes[:, is_populated],
        slopes[is_populated],
    )
    notes = _describe_bins(sums[FAIL] <= 0 if observed is None else None, is_populated, acceptances)
    return BackgroundModel(np.stack([pass_counts, fail_counts]), modes, closure, notes)


def _estimate_acceptances(totals: np.ndarray, variances: np.ndarray, unscored_sums: np.ndarray) -> np.ndarray:
    """Return the scored fraction of each bin if it depends on the mass, and else 1 for all bins.

    The map makes the pass rate constant only among the jets that it scores.
    """
    is_filled = totals > 0
    mean_fraction = unscored_sums.sum() / totals.sum()
    if not 0 < mean_fraction < 1:
        return np.ones(len(totals))
    residuals = (unscored_sums - mean_fraction * totals)[is_filled]
    statistic = np.sum(residuals**2 / variances[is_filled]) / (mean_fraction * (1 - mean_fraction))
    if not chi2.sf(statistic, is_filled.sum() - 1) < MAX_P_VALUE:
        return np.ones(len(totals))
    return _interpolate_bins(1 - unscored_sums[is_filled] / totals[is_filled], is_filled).clip(
        MIN_ACCEPTANCE, 1
    )


def _interpolate_bins(values: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """Extend the `values` of the bins in `is_known` to all bins."""
    return np.interp(np.arange(len(is_known)), np.flatnonzero(is_known), values)


def _replace_nonpositive_bins(sums: np.ndarray, squared_sums: np.ndarray) -> np.ndarray:
    """Give a negative bin its error, and an empty one the weight of one jet of its neighbors.

    A value near zero would make such a bin free of background, and the expected limit too strong.
    """
    is_positive = sums > 0
    errors = np.sqrt(squared_sums)
    jet_weights = np.minimum(squared_sums[is_positive] / sums[is_positive], errors[is_positive])
    return np.where(is_positive, sums, np.maximum(errors, _interpolate_bins(jet_weights, is_positive)))


def _compute_map_modes(shifts: np.ndarray, pass_counts: np.ndarray, fail_counts: np.ndarray) -> np.ndarray:
    """Return the leading eigenvectors of the replicas' `shifts` of log(pass / fail), shape (R, B).

    They are ranked in units of the data's statistical error, and exclude a constant, which the free factor
    absorbs.
    """
    replica_count, bin_count = shifts.shape
    scales = np.sqrt(pass_counts * fail_counts / (pass_counts + fail_counts))
    projector = np.eye(bin_count) - np.outer(scales, scales) / (scales @ scales)
    scaled_shifts = (shifts * scales) @ projector
    covariance = scaled_shifts.T @ scaled_shifts / replica_count
    # A fit would use the chance correlations of distant bins to constrain the map, so they are damped.
    positions = np.arange(bin_count) / (bin_count * TAPER_WIDTH * np.sqrt(replica_count))
    tapered = (
        projector @ (covariance * np.exp(-0.5 * np.subtract.outer(positions, positions) ** 2)) @ projector
    )
    variances, vectors = np.linalg.eigh(tapered * np.trace(covariance) / (np.trace(tapered) or 1))
    mode_limit = max(replica_count, MIN_MODE_LIMIT)
    mode_count = int(np.clip(np.count_nonzero(variances > MIN_MODE_VARIANCE), 1, mode_limit))
    modes = (vectors * np.sqrt(variances.clip(min=0))).T[::-1][:mode_count] / scales
    # The sign of an eigenvector is arbitrary, and rounding could flip it.
    return modes * np.sign(modes[np.arange(mode_count), np.abs(modes).argmax(axis=1)])[:, None]


def _test_closure(
    residuals: np.ndarray, variances: np.ndarray, modes: np.ndarray, slopes: np.ndarray
) -> ClosureTest:
    if len(residuals) < 2:
        return ClosureTest(np.nan, 0)
    precision = compute_shape_precision(variances, modes * slopes, slopes)
    return ClosureTest(float(residuals @ precision @ residuals), len(residuals) - 1)


def _describe_bins(
    is_replaced: np.ndarray | None, is_populated: np.ndarray, acceptances: np.ndarray
) -> list[str]:
    notes = []
    bin_count = len(acceptances)
    is_unscored = acceptances == MIN_ACCEPTANCE
    if is_unscored.any():
        notes.append(
            f"the model scores no background jet in {is_unscored.sum()} of {bin_count} bins, which add no "
            "sensitivity; --range may exceed the model's supported range"
        )
    if np.ptp(acceptances):
        notes.append(
            f"the scored fraction of the background varies with the mass, from {acceptances.min():.1%} to "
            f"{acceptances.max():.1%}; the prediction of the pass region follows the simulated fraction"
        )
    if is_replaced is not None and is_replaced.any():
        notes.append(
            f"the simulated fail histogram is empty or negative in {is_replaced.sum()} of {bin_count} bins; "
            "the workspace has the size of their statistical error there"
        )
    if sparse_count := np.count_nonzero(~is_populated & ~is_unscored):
        notes.append(
            f"{sparse_count} of {bin_count} bins expect fewer than {MIN_EXPECTED_COUNT} effective simulated "
            "jets on one side of the cut, so the map's uncertainty is imprecise there; use fewer --bins"
        )
    return notes
