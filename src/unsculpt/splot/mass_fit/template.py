"""Mass shapes that are estimated from a sample."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline, PchipInterpolator, PPoly
from scipy.ndimage import gaussian_filter1d

from unsculpt.core.weighted_stats import compute_effective_counts, compute_monotone_cumsum
from unsculpt.errors import InputError
from unsculpt.splot.chunks import Chunks, split_into_chunks
from unsculpt.splot.mass_fit.binning import (
    BIN_CENTERS,
    BIN_COUNT,
    BIN_EDGES,
    compute_bin_indices,
    sum_weights_in_bins,
    to_unit_interval,
)
from unsculpt.splot.mass_fit.shapes import Parameter, Shape
from unsculpt.utils.validation import as_vector, as_weights

MIN_EFFECTIVE_SIZE = 20
MIN_DENSITY = 1e-6
TRIAL_BINNING_COUNT = 12
# The default limits of a morphed template: its shift in units of its width, and its scale.
MAX_RELATIVE_SHIFT = 2
SCALE = Parameter("scale", 0.5, 2, is_positive=True)
# Part of the stored format: the smoothing of a morphed template, in units of its narrowest bin.
SMOOTHING_BIN_COUNT = 2
# The quantiles at -1, 0 and +1 standard deviations of a normal distribution.
NORMAL_QUANTILES = (0.1587, 0.5, 0.8413)


def _compute_cumsum_from_zero(values: ArrayLike) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(values)])


@dataclass(frozen=True)
class BinnedTemplate(Shape):
    """The derivative of a monotone cubic through a histogram's cumulative sum; it preserves the bin sums."""

    name = "template"

    edges: list[float]  # positions in [0, 1]
    weight_sums: list[float]
    squared_weight_sums: list[float]

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return ()

    @cached_property
    def _cumulative_spline(self) -> PPoly:
        cumulative = compute_monotone_cumsum(np.array(self.weight_sums))
        return PchipInterpolator(self.edges, cumulative / cumulative[-1])

    @cached_property
    def _spline(self) -> PPoly:
        return self._cumulative_spline.derivative()

    def _to_sample_positions(self, positions: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the positions in the template's sample that correspond to `positions` in the data."""
        return positions

    def evaluate_density(self, positions: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.maximum(self._spline(self._to_sample_positions(positions, values)), MIN_DENSITY)

    def compute_bin_variances(self, values: np.ndarray, widths: np.ndarray) -> np.ndarray:
        """Return the variance of the sample's weight fraction in each fine bin, for the bins' `widths`."""
        edges = self._to_sample_positions(BIN_EDGES, values)

        def distribute_sums(sums: list[float]) -> np.ndarray:
            return widths * np.diff(np.interp(edges, self.edges, _compute_cumsum_from_zero(sums)))

        return distribute_sums(self.squared_weight_sums) / distribute_sums(self.weight_sums).sum() ** 2

    def scale_variance(self, sample_fraction: float) -> Self:
        """Return the same shape with the variance of a template made from `sample_fraction` of the sample."""
        scaled_sums = [bin_sum / sample_fraction for bin_sum in self.squared_weight_sums]
        return replace(self, squared_weight_sums=scaled_sums)


class MorphedTemplate(BinnedTemplate):
    """A template that is widened by `scale` about its median, and then moved by `shift`."""

    name = "morphed_template"
    has_local_minima = True

    @cached_property
    def _spline(self) -> PPoly:
        # The derivative of the density determines the shift and the scale, so noise must be smoothed out.
        # A second pass over the residuals (Tukey's twicing) restores the width of a peak.
        kernel_width = SMOOTHING_BIN_COUNT * BIN_COUNT * np.diff(self.edges).min()
        densities = self._cumulative_spline(BIN_EDGES, 1)
        smoothed = gaussian_filter1d(densities, kernel_width)
        return CubicSpline(BIN_EDGES, smoothed + gaussian_filter1d(densities - smoothed, kernel_width))

    @cached_property
    def _median_and_width(self) -> tuple[float, float]:
        lower, median, upper = np.interp(NORMAL_QUANTILES, self._cumulative_spline(BIN_EDGES), BIN_EDGES)
        return median, (upper - lower) / 2

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        max_shift = MAX_RELATIVE_SHIFT * self._median_and_width[1]
        return Parameter("shift", -max_shift, max_shift, mass_power=1), SCALE

    def get_initial_values(self, support: tuple[float, float]) -> list[list[float]]:
        return [[0, 1]]

    def get_peak_width(self, values: np.ndarray) -> float:
        return self._median_and_width[1] * values[1]

    def _to_sample_positions(self, positions: np.ndarray, values: np.ndarray) -> np.ndarray:
        shift, scale = values
        median = self._median_and_width[0]
        # Beyond the fit range, the density continues at its last value.
        return (median + (positions - shift - median) / scale).clip(0, 1)


class Template:
    """The mass distribution of a sample, such as simulated signal, as a component of `fit_mass`.

    The errors of the fit and of the sWeights include the statistical uncertainty of the sample.

    Parameters
    ----------
    mass : array-like of shape (N,)
        Masses of the sample, in the unit of the fitted masses. Values outside the fit range are excluded.
    sample_weight : array-like of shape (N,), optional
        Event weights, which may be negative. Rows whose weight is not finite are excluded.
    morph : bool, default False
        Whether the fit can move and widen the distribution. It then has the parameters "shift", in the
        unit of the masses, and "scale", the factor by which it is widened about its median.

    Raises
    ------
    InputError
        If the arrays are not numeric vectors of equal length.
    """

    def __init__(self, mass: ArrayLike, sample_weight: ArrayLike | None = None, morph: bool = False) -> None:
        self._morph = morph
        mass = as_vector(mass, "the template's mass")
        self._chunks = split_into_chunks(mass, as_weights(sample_weight, len(mass), "the template's mass"))

    def bind_to_range(self, low: float, high: float) -> BinnedTemplate:
        """Bin the sample for a fit of the masses in [low, high]. `fit_mass` calls this method."""
        counts = np.zeros(BIN_COUNT)
        sums = np.zeros((2, BIN_COUNT))
        for mass, weights in self._chunks():
            positions = to_unit_interval(mass, low, high)
            valid_mask = np.isfinite(positions) & np.isfinite(weights)
            counts += np.bincount(compute_bin_indices(positions[valid_mask]), minlength=BIN_COUNT)
            sums += sum_weights_in_bins(positions[valid_mask], weights[valid_mask])
        effective_size = float(compute_effective_counts(*sums.sum(axis=1)))
        if effective_size < MIN_EFFECTIVE_SIZE:
            raise InputError(
                f"a template requires at least {MIN_EFFECTIVE_SIZE} effective candidates "
                f"in the fit range [{low:g}, {high:g}], got {effective_size:.0f}"
            )
        template = _select_binning(counts, sums[0], sums[1], effective_size)
        if self._morph:
            return MorphedTemplate(template.edges, template.weight_sums, template.squared_weight_sums)
        return template


class ChunkedTemplate(Template):
    """A template whose sample is read in `chunks` of masses and event weights."""

    def __init__(self, chunks: Chunks, morph: bool) -> None:
        self._morph = morph
        self._chunks = chunks


def _select_binning(
    counts: np.ndarray, weight_sums: np.ndarray, squared_weight_sums: np.ndarray, effective_size: float
) -> BinnedTemplate:
    """Return the template with the lowest Akaike criterion: more bins reduce the bias but add variance."""
    cumulative_weights = _compute_cumsum_from_zero(weight_sums)
    cumulative_squared_weights = _compute_cumsum_from_zero(squared_weight_sums)
    # The mean of equal-width and equal-population binning is fine under a peak and not coarse in its tails.
    blended_levels = (BIN_EDGES + _compute_cumsum_from_zero(counts) / counts.sum()) / 2

    def build_template(bin_count: int) -> BinnedTemplate:
        edges = np.interp(np.linspace(0, 1, bin_count + 1), blended_levels, BIN_EDGES)
        edge_indices = np.unique(np.rint(BIN_COUNT * edges).astype(int))
        return BinnedTemplate(
            edges=(edge_indices / BIN_COUNT).tolist(),
            weight_sums=np.diff(cumulative_weights[edge_indices]).tolist(),
            squared_weight_sums=np.diff(cumulative_squared_weights[edge_indices]).tolist(),
        )

    def compute_information_criterion(template: BinnedTemplate) -> float:
        log_densities = np.log(template.evaluate_density(BIN_CENTERS, np.empty(0)))
        log_likelihood = effective_size * (weight_sums / weight_sums.sum()) @ log_densities
        return len(template.weight_sums) - log_likelihood

    max_bin_count = min(3 * effective_size ** (1 / 3), BIN_COUNT / 8)
    bin_counts = np.unique(np.geomspace(3, max_bin_count, TRIAL_BINNING_COUNT).astype(int))
    return min(map(build_template, bin_counts), key=compute_information_criterion)
