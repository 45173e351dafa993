"""A test of the sWeight assumption that a feature is independent of the mass within each component.

Under that assumption, the pass rate of any cut on the feature at mass m is sum_k p(k | m) r_k, with
one constant rate r_k per component. The test fits the r_k and measures the residuals in mass bins,
so it also detects a dependence that is not monotone. A dependence too small for that test can still
bias a mean by many errors if the background is large, so the bias is estimated too.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import ArrayLike
from scipy.special import chdtrc

from unsculpt.core.chunked_stats import compute_quantiles
from unsculpt.core.estimate import Estimate
from unsculpt.core.weighted_stats import compute_effective_counts
from unsculpt.errors import InputError
from unsculpt.splot.chunks import Chunks, split_into_chunks, validate_feature_arrays
from unsculpt.splot.mass_fit.binning import BIN_COUNT, compute_bin_indices
from unsculpt.splot.mass_fit.result import MassFit
from unsculpt.splot.mean_bias import SIGNIFICANT_P_VALUE, Bias, MeanComparison, sum_moments
from unsculpt.splot.options import MAX_COW_DEGREE, WeightingOptions

CUT_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
MAX_BIN_COUNT = 20
CANDIDATES_PER_BIN = 100
MIN_CANDIDATES_PER_BIN = 10
MAX_EFFECT_SIZE = 0.05
# Lower bound of the estimated fraction of a component that has a finite feature.
MIN_FINITE_RATE = 1e-3


class Dependence(NamedTuple):
    """The dependence of a feature on the mass, and its effect on the sWeighted mean.

    Attributes
    ----------
    size : float
        Correlation ratio between passing a cut on the feature and the mass, with the statistical noise
        subtracted, for the cut where it is largest. It is 0 for independence and 1 if the mass determines
        the result of the cut.
    p_value : float
        p-value of independence for that cut, corrected for the number of cuts.
    bias : Estimate
        Bias of the sWeighted mean that is due to a dependence in the last component, in the unit of the
        feature.
    mean_error : float
        Statistical error of that mean, for fixed shapes.
    cow_degree : int or None
        If the dependence `matters`, the lowest degree of COWs for which it does not; None if there is none.
    """

    size: float
    p_value: float
    bias: Estimate
    mean_error: float
    cow_degree: int | None = None

    @property
    def is_mean_biased(self) -> bool:
        """Whether `bias` is both large (above `mean_error`) and significant (p < 0.001)."""
        return Bias(self.bias, self.mean_error).matters

    @property
    def matters(self) -> bool:
        """Whether the mean is biased, or `size` is both large (> 0.05) and significant (p < 0.001)."""
        return self.is_mean_biased or (self.size > MAX_EFFECT_SIZE and self.p_value < SIGNIFICANT_P_VALUE)

    def __str__(self) -> str:
        if self.matters:
            status = "DEPENDS on the mass; its sWeighted distribution is not valid"
        elif self.size > MAX_EFFECT_SIZE:
            status = "undecided: too few candidates"
        else:
            status = "passes"
        value, error = np.array(self.bias) / (self.mean_error or np.inf)
        text = (
            f"{status} (size {self.size:.3f}, limit {MAX_EFFECT_SIZE}; p = {self.p_value:.2g}; "
            f"bias of the mean {value:+.1f} +- {error:.1f} errors)"
        )
        return text if self.cow_degree is None else f"{text}; COWs of degree {self.cow_degree} correct this"


class _PassSums(NamedTuple):
    """The rows that pass a cut, in the fine mass bins; each array has shape (BIN_COUNT,)."""

    counts: np.ndarray
    weight_sums: np.ndarray


class _RowSums(NamedTuple):
    """The same of all rows of a regression, with their squared weights and their positions."""

    counts: np.ndarray
    weight_sums: np.ndarray
    squared_weight_sums: np.ndarray
    position_sums: np.ndarray


class _PassRateRegression:
    """Weighted least squares of a cut's pass rate on p(component | mass), in equal-population mass bins.

    `component_rates`, shape (K,), is the fraction of each component of `fit` that is among `rows`.
    """

    def __init__(self, fit: MassFit, rows: _RowSums, component_rates: np.ndarray | float = 1.0) -> None:
        self._filled_mask = rows.counts > 0
        counts, self._weight_sums, squared_weight_sums, position_sums = np.array(rows)[:, self._filled_mask]
        self._row_count = counts.sum()
        self._positions = position_sums / counts
        # Unlike `fit.probabilities`, these keep a component with a negative yield.
        fractions = fit.model.get_fractions(fit.values) * component_rates
        self._probabilities = fit.model.compute_densities(self._positions, fit.values).T * fractions
        self._probabilities /= self._probabilities.sum(axis=1, keepdims=True)

        min_bin_count = len(fit.names) + 2
        max_bin_count = max(MAX_BIN_COUNT, min_bin_count)
        bin_count = int(np.clip(self._row_count / CANDIDATES_PER_BIN, min_bin_count, max_bin_count))
        # Tied masses can leave bins empty; `np.unique` renumbers the others.
        bin_indices = bin_count * (counts.cumsum() - counts) // self._row_count
        self._bin_indices = np.unique(bin_indices, return_inverse=True)[1]
        self._bin_errors = np.sqrt(np.bincount(self._bin_indices, squared_weight_sums))
        self._effective_size = compute_effective_counts(self._weight_sums.sum(), squared_weight_sums.sum())

    def _merge_bins(self, weight_sums: np.ndarray) -> np.ndarray:
        """Return `weight_sums`, of the filled fine bins, in the regression's bins and in units of errors."""
        return np.bincount(self._bin_indices, weight_sums) / self._bin_errors

    def _build_design(self, degree: int) -> np.ndarray:
        *columns, last_column = self._probabilities.T
        columns += list(last_column * legvander(2 * self._positions - 1, degree).T)
        return np.array([self._merge_bins(self._weight_sums * column) for column in columns]).T

    def fit_rates(self, passing: _PassSums) -> np.ndarray:
        """Return each component's pass rate, shape (K,)."""
        return np.linalg.lstsq(
            self._build_design(0), self._merge_bins(passing.weight_sums[self._filled_mask])
        )[0]

    def measure_cuts(self, cuts: list[_PassSums], cut_count: int, degree: int) -> tuple[float, float]:
        """Return the largest size of the residuals, and its p-value corrected for `cut_count` cuts.

        The pass rate of the last component is a polynomial of `degree` in the mass.
        """
        design = self._build_design(degree)
        totals = self._merge_bins(self._weight_sums)
        results = [(0.0, 1.0)]
        for passing in cuts:
            pass_rate = passing.counts.sum() / self._row_count
            if 0 < pass_rate < 1:
                observed = self._merge_bins(passing.weight_sums[self._filled_mask])
                rates, _, rank, _ = np.linalg.lstsq(design, observed)
                squared_residuals = np.square(observed - design @ rates)
                pooled_variance = pass_rate * (1 - pass_rate)
                ndf = len(design) - rank
                size = np.sqrt(max(squared_residuals.sum() / pooled_variance - ndf, 0) / self._effective_size)
                # A cut that separates the components has a larger variance in the bins where they mix.
                bin_rates = np.divide(design @ rates, totals, out=np.zeros(len(totals)), where=totals > 0)
                chi2 = (squared_residuals / np.maximum(bin_rates * (1 - bin_rates), pooled_variance)).sum()
                results.append((float(size), float(min(cut_count * chdtrc(max(ndf, 1), chi2), 1))))
        return max(results)

    @property
    def max_degree(self) -> int:
        """The highest degree that leaves the test at least half of the bins as degrees of freedom."""
        return len(self._bin_errors) // 2 - self._probabilities.shape[1]


def mass_dependence(
    fit: MassFit,
    mass: ArrayLike,
    feature: ArrayLike,
    sample_weight: ArrayLike | None = None,
    component: str | None = None,
    degree: int = 0,
) -> Dependence:
    """Test whether a feature depends on the mass within a component, which would invalidate its sWeights.

    Parameters
    ----------
    fit : MassFit
        Fit of `mass`.
    mass : array-like of shape (N,)
        Masses of the candidates. Rows outside the fit range are excluded.
    feature : array-like of shape (N,)
        Values of the feature, continuous or discrete. Rows with NaN are excluded from the cuts. Their
        fraction may differ between the components, but is itself tested for a dependence on the mass.
    sample_weight : array-like of shape (N,), optional
        Event weights of the fit.
    component : str, optional
        The component whose mean is tested for a bias. The default is "signal", or else the first one.
    degree : int, default 0
        Test for COWs of this degree, which tolerate a polynomial dependence in the last component.

    Returns
    -------
    Dependence
        The largest dependence among cuts at the 10, 30, 50, 70 and 90 % quantiles of `feature`, the bias
        of the mean, and the degree of the COWs that remove both.

    Raises
    ------
    InputError
        If an argument is invalid, or too few rows in the fit range have a finite feature.
    """
    degree = WeightingOptions.from_mapping({"method": "cows", "degree": degree}).degree
    component_index = fit.get_component_index(
        component or ("signal" if "signal" in fit.names else fit.names[0])
    )
    chunks = split_into_chunks(*validate_feature_arrays(mass, feature, sample_weight))
    return measure_dependence(fit, chunks, component_index, degree)


def measure_dependence(fit: MassFit, chunks: Chunks, component_index: int, degree: int) -> Dependence:
    """Do the work of `mass_dependence`, in three passes over `chunks` of masses, features and weights."""

    def iterate_candidates() -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        for mass, feature, weights in chunks():
            positions = fit.positions(mass)
            selected_mask = np.isfinite(positions) & np.isfinite(weights) & (weights != 0)
            yield positions[selected_mask], feature[selected_mask], weights[selected_mask]

    quantiles = compute_quantiles(
        lambda: (feature[np.isfinite(feature)] for _, feature, _ in iterate_candidates()), CUT_QUANTILES
    )
    cut_values = np.unique(quantiles)
    all_rows, finite_rows, cuts, moments = _sum_candidates(
        iterate_candidates(), cut_values, quantiles[CUT_QUANTILES.index(0.5)]
    )
    _check_sample_size(finite_rows, len(fit.names))
    finite_cut = _PassSums(finite_rows.counts, finite_rows.weight_sums)
    has_excluded_rows = finite_rows.counts.sum() < all_rows.counts.sum()
    regression = full_regression = _PassRateRegression(fit, all_rows)
    if has_excluded_rows:
        # Excluding rows is itself a cut: it must be independent of the mass, and it changes the mixture.
        finite_rates = full_regression.fit_rates(finite_cut).clip(MIN_FINITE_RATE)
        regression = _PassRateRegression(fit, finite_rows, finite_rates)
    means = MeanComparison(fit, component_index, moments)

    def measure_for_degree(degree: int) -> Dependence:
        size, p_value = regression.measure_cuts(cuts, len(cut_values), degree)
        if has_excluded_rows:
            size, p_value = max(
                (size, p_value), full_regression.measure_cuts([finite_cut], len(cut_values), degree)
            )
        return Dependence(size, p_value, *means.estimate_bias(degree))

    dependence = measure_for_degree(degree)
    # COWs correct the other components for a dependence in the last one, but not the last one itself.
    if dependence.matters and component_index < len(fit.names) - 1:
        for cow_degree in range(degree + 1, min(MAX_COW_DEGREE, regression.max_degree) + 1):
            corrected = measure_for_degree(cow_degree)
            if not corrected.matters and corrected.p_value > SIGNIFICANT_P_VALUE:
                return dependence._replace(cow_degree=cow_degree)
    return dependence


def _sum_candidates(
    chunks: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]], cut_values: np.ndarray, center: float
) -> tuple[_RowSums, _RowSums, list[_PassSums], np.ndarray]:
    """Return the sums of all rows, of those with a finite feature, of each cut, and of `sum_moments`."""

    def sum_rows(bin_indices: np.ndarray, *terms: np.ndarray) -> np.ndarray:
        return np.array([np.bincount(bin_indices, values, BIN_COUNT) for values in (None, *terms)])

    finite_sums, excluded_sums = np.zeros((2, len(_RowSums._fields), BIN_COUNT))
    cut_sums = np.zeros((len(cut_values) + 1, len(_PassSums._fields), BIN_COUNT))
    moments = sum_moments(np.empty(0, int), np.empty(0), np.empty(0))
    for positions, feature, weights in chunks:
        bin_indices = compute_bin_indices(positions)
        finite_mask = np.isfinite(feature)
        for sums, mask in ((finite_sums, finite_mask), (excluded_sums, ~finite_mask)):
            sums += sum_rows(bin_indices[mask], weights[mask], weights[mask] ** 2, positions[mask])
        bin_indices, feature, weights = (values[finite_mask] for values in (bin_indices, feature, weights))
        moments = moments + sum_moments(bin_indices, feature - center, weights)
        # For a boolean feature that is mostly true, only the inclusive cut separates the two values.
        pass_masks = [*(feature > value for value in cut_values), feature >= cut_values[-1]]
        for sums, mask in zip(cut_sums, pass_masks, strict=True):
            sums += [np.bincount(bin_indices, values, BIN_COUNT) for values in (mask, mask * weights)]
    cuts = [_PassSums(*sums) for sums in cut_sums]
    return _RowSums(*(finite_sums + excluded_sums)), _RowSums(*finite_sums), cuts, moments


def _check_sample_size(rows: _RowSums, component_count: int) -> None:
    min_row_count = MIN_CANDIDATES_PER_BIN * (component_count + 2)
    if (row_count := int(rows.counts.sum())) < min_row_count:
        raise InputError(
            f"feature must be finite for at least {min_row_count} candidates in the fit range, "
            f"got {row_count}"
        )
    if (total_weight := rows.weight_sums.sum()) <= 0:
        raise InputError(f"sample_weight must have a positive sum in the fit range, got {total_weight:g}")
