"""sWeights of a mass fit, and sWeighted histograms and means whose errors include the fit's uncertainty."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from unsculpt.core.estimate import Estimate
from unsculpt.errors import InputError
from unsculpt.splot.chunks import validate_feature_arrays
from unsculpt.splot.density_fit import DensityFit, fit_weighted_density
from unsculpt.splot.mass_fit.binning import BIN_COUNT
from unsculpt.splot.mass_fit.custom_shape import CustomShape
from unsculpt.splot.mass_fit.external import build_external_fit
from unsculpt.splot.mass_fit.result import MassFit
from unsculpt.splot.options import WeightingOptions
from unsculpt.splot.weight_functions import WeightFunctions
from unsculpt.splot.weighted_sums import ComponentSums, WeightedRows
from unsculpt.utils.validation import as_weights

MAX_HISTOGRAM_BIN_COUNT = 1000
# Relative rounding error allowed when the sums of squared weights are compared with the fit's.
SUBSET_TOLERANCE = 1e-6


class Histogram(NamedTuple):
    """An sWeighted histogram with B bins.

    Attributes
    ----------
    counts : ndarray of shape (B,)
        Sums of the sWeights.
    edges : ndarray of shape (B + 1,)
        Bin edges, in the unit of the feature. The last bin includes its upper edge.
    covariance : ndarray of shape (B, B)
        Covariance of `counts`, including the uncertainty of the mass fit.
    """

    counts: np.ndarray
    edges: np.ndarray
    covariance: np.ndarray

    @property
    def errors(self) -> np.ndarray:
        """The standard errors of `counts`, shape (B,)."""
        return np.sqrt(self.covariance.diagonal().clip(min=0))


class SPlot:
    """Per-candidate weights that project out each component of a mass fit.

    The weights depend only on the mass, so they also apply to other samples with the same shapes,
    whatever their yields. They are valid for features that pass `mass_dependence`.

    Parameters
    ----------
    fit : MassFit
        Result of `fit_mass` or `load_fit`.
    **options
        method : {"sweights", "cows"}, default "sweights"
            Classic sWeights, or custom orthogonal weight functions (COWs).
        degree : int, default 0
            COWs only: degree, up to 6, of the polynomial by which the last component's shape may vary
            with the features.
        variance : {"fit", "uniform"}, default "fit"
            COWs only: the variance function. The fitted spectrum gives the smallest errors.

    Attributes
    ----------
    fit : MassFit
        The mass fit.
    options : WeightingOptions
        The validated options.

    Raises
    ------
    InputError
        If an option is unknown or invalid, or `degree` or `variance` is changed without method="cows".
    """

    def __init__(self, fit: MassFit, **options: object) -> None:
        self.fit = fit
        self.options = WeightingOptions.from_mapping(options)
        self._functions = WeightFunctions(fit, self.options)
        self._has_fitted_candidates = True

    @classmethod
    def from_pdfs(
        cls,
        pdfs: Mapping[str, Callable[..., Any]],
        yields: Mapping[str, float] | Sequence[float],
        mass_range: tuple[float, float],
        **options: object,
    ) -> Self:
        """Build the weights from the result of another fitter, such as zfit or RooFit.

        The errors of histograms, means and density fits treat the shapes as exact. The weight functions
        are computed from integrals, as COWs; with `degree` 0 they are the sWeights of a large sample.

        Parameters
        ----------
        pdfs : mapping of str to callable
            By component, a function from an array of masses to the fitted density. It need not be
            normalized. Wrap a function of one number in `numpy.vectorize`.
        yields : mapping of str to float, or sequence of float
            Fitted yields in `mass_range`, by component or in the order of `pdfs`.
        mass_range : tuple of float
            Lower and upper limit of the fit, both inclusive.
        **options
            `degree` and `variance`, as for the constructor.

        Returns
        -------
        SPlot
            The weights. Its `fit` holds the expected spectrum in place of the data.

        Raises
        ------
        InputError
            If a density is negative or not finite, or `yields` does not match `pdfs`.
        """
        splot = cls(build_external_fit(pdfs, yields, mass_range), **options | {"method": "cows"})
        splot._has_fitted_candidates = False
        return splot

    def weights(self, mass: ArrayLike, sample_weight: ArrayLike | None = None) -> dict[str, np.ndarray]:
        """Compute the sWeights of every component.

        Parameters
        ----------
        mass : array-like of shape (N,)
            Masses, in the unit of the fitted masses.
        sample_weight : array-like of shape (N,), optional
            Event weights, by which the sWeights are multiplied.

        Returns
        -------
        dict of str to ndarray of shape (N,)
            sWeights by component; NaN outside the fit range.
        """
        positions = self.fit.positions(mass)
        event_weights = as_weights(sample_weight, len(positions), "mass")
        return dict(
            zip(self.fit.names, self._functions.compute_weights(positions, event_weights), strict=True)
        )

    def histogram(
        self,
        mass: ArrayLike,
        feature: ArrayLike,
        bins: ArrayLike = 20,
        component: str = "signal",
        sample_weight: ArrayLike | None = None,
        independent: bool = False,
    ) -> Histogram:
        """Estimate one component's distribution of a feature.

        Parameters
        ----------
        mass : array-like of shape (N,)
            Masses. Rows outside the fit range are excluded.
        feature : array-like of shape (N,)
            Values of the feature. Rows where it is NaN or infinite are excluded.
        bins : int or array-like, default 20
            Number of equal-width bins over the range of `feature`, at most 1000, or increasing bin edges.
        component : str, default "signal"
            Name of the component.
        sample_weight : array-like of shape (N,), optional
            Event weights; those of the fit, unless `independent` is set.
        independent : bool, default False
            Whether the rows are statistically independent of the fitted candidates. Otherwise they must
            be the fitted candidates or a subset of them.

        Returns
        -------
        Histogram
            Counts and their covariance, which includes the uncertainty of the fit.

        Raises
        ------
        InputError
            If an argument is invalid, no row remains, or the rows are not the fitted candidates.
        """
        sums, rows = self._select_rows(mass, feature, component, sample_weight, independent)
        edges = _resolve_edges(rows.feature, bins)
        counts, covariance = sums.compute_histogram([rows], edges)
        return Histogram(counts, edges, covariance)

    def mean(
        self,
        mass: ArrayLike,
        feature: ArrayLike,
        component: str = "signal",
        sample_weight: ArrayLike | None = None,
        independent: bool = False,
    ) -> Estimate:
        """Estimate one component's mean of a feature.

        Parameters
        ----------
        mass : array-like of shape (N,)
            Masses. Rows outside the fit range are excluded.
        feature : array-like of shape (N,)
            Values of the feature; the boolean result of a cut gives the cut's efficiency. Rows where it is
            NaN or infinite are excluded from both the sum and its normalization.
        component : str, default "signal"
            Name of the component.
        sample_weight : array-like of shape (N,), optional
            Event weights; those of the fit, unless `independent` is set.
        independent : bool, default False
            Whether the rows are statistically independent of the fitted candidates. Otherwise they must
            be the fitted candidates or a subset of them.

        Returns
        -------
        Estimate
            Mean and its standard error, which includes the uncertainty of the fit.

        Raises
        ------
        InputError
            If an argument is invalid, no row remains, or the rows are not the fitted candidates.
        """
        sums, rows = self._select_rows(mass, feature, component, sample_weight, independent)
        return sums.compute_mean(lambda: [rows])

    def fit_density(
        self,
        mass: ArrayLike,
        feature: ArrayLike,
        shape: str | CustomShape,
        feature_range: tuple[float, float],
        component: str = "signal",
        sample_weight: ArrayLike | None = None,
        independent: bool = False,
        fixed: Mapping[str, float] | None = None,
    ) -> DensityFit:
        """Fit a density to one component's distribution of a feature, by weighted maximum likelihood.

        Parameters
        ----------
        mass : array-like of shape (N,)
            Masses. Rows outside the fit range are excluded.
        feature : array-like of shape (N,)
            Values of the feature. Rows where it is NaN or outside `feature_range` are excluded.
        shape : str or CustomShape
            The density: a shape name of `fit_mass`, such as "exponential", or a `CustomShape`.
        feature_range : tuple of float
            Lower and upper limit on which the density is normalized, both inclusive.
        component : str, default "signal"
            Name of the component.
        sample_weight : array-like of shape (N,), optional
            Event weights; those of the fit, unless `independent` is set.
        independent : bool, default False
            Whether the rows are statistically independent of the fitted candidates. Otherwise they must
            be the fitted candidates or a subset of them.
        fixed : mapping of str to float, optional
            Values of fixed parameters of `shape`, by name.

        Returns
        -------
        DensityFit
            Parameters with their sandwich covariance, which includes the uncertainty of the mass fit.

        Raises
        ------
        InputError
            If an argument is invalid, too few rows remain, or the rows are not the fitted candidates.
        FitError
            If the fit does not converge, or a parameter is at a limit.
        """
        sums, rows = self._select_rows(mass, feature, component, sample_weight, independent)
        return fit_weighted_density(
            rows.feature,
            rows.sweights,
            shape,
            feature_range,
            fixed or {},
            lambda terms: sums.compute_covariance([(rows, terms)]),
        )

    def _select_rows(
        self,
        mass: ArrayLike,
        feature: ArrayLike,
        component: str,
        sample_weight: ArrayLike | None,
        independent: bool,
    ) -> tuple[ComponentSums, WeightedRows]:
        fit = self.fit
        independent = independent or not self._has_fitted_candidates
        sums = ComponentSums(self._functions, fit.get_component_index(component), independent)
        mass, feature, event_weights = validate_feature_arrays(mass, feature, sample_weight)
        rows = sums.select_rows(fit.positions(mass), feature, event_weights)
        if not len(rows.feature):
            raise InputError(
                "feature must be finite for at least one candidate "
                f"in the fit range [{fit.low:g}, {fit.high:g}]"
            )
        if not independent:
            self._check_subset_of_fit(rows)
        return sums, rows

    def _check_subset_of_fit(self, rows: WeightedRows) -> None:
        squared_weight_sums = np.bincount(rows.mass_bin_indices, rows.event_weights**2, BIN_COUNT)
        if (squared_weight_sums > self.fit.squared_weight_sums * (1 + SUBSET_TOLERANCE)).any():
            raise InputError(
                "mass and sample_weight are not a subset of the fitted candidates: "
                "pass the fit's sample_weight, or independent=True for another sample"
            )


def _resolve_edges(feature: np.ndarray, bins: ArrayLike) -> np.ndarray:
    """Return the bin edges that `bins` specifies for the finite values `feature`."""
    requirement = "bins must be a positive integer or at least two increasing edges"
    try:
        edges = np.histogram_bin_edges(feature, bins)
    except (TypeError, ValueError) as error:
        raise InputError(f"{requirement}, got {bins!r}") from error
    if len(edges) < 2 or np.isnan(edges).any():
        raise InputError(f"{requirement}, got {bins!r}")
    if len(edges) - 1 > MAX_HISTOGRAM_BIN_COUNT:
        raise InputError(f"bins must define at most {MAX_HISTOGRAM_BIN_COUNT} bins, got {len(edges) - 1}")
    return edges
