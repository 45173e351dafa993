"""The result of a mass fit."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from unsculpt.core.estimate import Estimate
from unsculpt.errors import InputError
from unsculpt.splot.mass_fit.binning import Ranges, to_unit_interval
from unsculpt.splot.mass_fit.covariance import (
    compute_data_variances,
    compute_scores,
    compute_template_variances,
    invert_information,
    propagate_template_variances,
)
from unsculpt.splot.mass_fit.formatting import format_estimate, format_quality, format_range
from unsculpt.splot.mass_fit.model import MassModel
from unsculpt.splot.mass_fit.options import ParameterOptions
from unsculpt.splot.mass_fit.parameters import Parameterization
from unsculpt.splot.mass_fit.spectrum import (
    CURVE_POSITIONS,
    Quality,
    build_spectrum,
    compute_quality,
    select_bin_count,
)
from unsculpt.splot.results import GoodnessOfFit, MassFitResult, Spectrum, Variable
from unsculpt.utils.validation import as_vector


@dataclass(frozen=True, eq=False)
class MassFit:
    """The result of `fit_mass`. Pass it to `SPlot` for the sWeights.

    In the array shapes, K is the number of components and P the length of `values`. The fit range
    is divided into 4096 fine bins.

    Attributes
    ----------
    names : tuple of str
        Names of the components.
    model : MassModel
        Shapes of the components.
    low, high : float
        Limits of the fit range, in the unit of the masses.
    values : ndarray of shape (P,)
        Each component's fraction of the total weight, then the shape parameters for a fit range that is
        scaled to [0, 1]. `yields` and `parameters` give them in physical units.
    at_limit_mask : ndarray of shape (P,)
        True for a value at one of its limits; the errors treat it as fixed.
    overlap : ndarray of shape (K, K)
        Mean over the candidates of f f^T / F^2, for the component densities f and their mixture F.
        The sWeights are computed from its inverse.
    weight_sums, squared_weight_sums : ndarray of shape (4096,)
        Sums of the event weights and of their squares in the fine bins.
    candidate_count : int
        Number of candidates in the fit range.
    options : ParameterOptions
        The `fixed` values, `constraints` and `ties` of the fit, including the values that its shapes fix.
    excluded_ranges : sequence of (float, float)
        The omitted mass ranges. "Outside the fit range" includes them.
    """

    names: tuple[str, ...]
    model: MassModel
    low: float
    high: float
    values: np.ndarray
    at_limit_mask: np.ndarray
    overlap: np.ndarray
    weight_sums: np.ndarray
    squared_weight_sums: np.ndarray
    candidate_count: int
    options: ParameterOptions = field(default_factory=ParameterOptions)
    excluded_ranges: Ranges = ()

    @cached_property
    def parameterization(self) -> Parameterization:
        """The `names` of `values`, and their units and relations."""
        return Parameterization(
            self.names, self.model, (self.low, self.high), self.total_weight, self.options
        )

    @property
    def effective_size(self) -> float:
        """The number of unweighted candidates with the same statistical power, sum(w)^2 / sum(w^2)."""
        return self.total_weight**2 / float(self.squared_weight_sums.sum())

    @property
    def total_weight(self) -> float:
        """The sum of the event weights in the fit range."""
        return float(self.weight_sums.sum())

    @property
    def yields(self) -> dict[str, Estimate]:
        """The yield of each component, as a sum of event weights."""
        return dict(zip(self.names, self._estimates, strict=False))

    @property
    def parameters(self) -> dict[str, dict[str, Estimate]]:
        """The shape parameters by component and then by name, in the unit of the masses."""
        return {
            name: {
                parameter.name: estimate
                for parameter, estimate in zip(shape.parameters, self._estimates[section], strict=True)
            }
            for name, shape, section in zip(
                self.names, self.model.shapes, self.model.parameter_slices, strict=True
            )
        }

    @cached_property
    def quality(self) -> Quality:
        """The chi-square test of the constraints and of the bins that expect at least five candidates."""
        parameterization = self.parameterization
        constraint_pulls = parameterization.compute_constraint_pulls(self.values)
        pulls = np.concatenate([self._spectrum.pulls, constraint_pulls])
        return compute_quality(pulls, int((parameterization.free_mask & ~self.at_limit_mask).sum()))

    @cached_property
    def covariance(self) -> np.ndarray:
        """The covariance of `values`, shape (P, P).

        Without event weights and templates, it is the inverse of the Fisher information.
        """
        data_covariance = (self.influence * self.data_variances) @ self.influence.T
        template_covariance = self.template_covariance([self.influence] * len(self.names))
        return data_covariance + template_covariance + self.constraint_covariance

    @cached_property
    def constraint_covariance(self) -> np.ndarray:
        """The part of `covariance` that is due to the errors of the constraints, shape (P, P)."""
        shifts = self.inverse_information / self.parameterization.constraint_errors / self.effective_size
        return shifts @ shifts.T

    @cached_property
    def inverse_information(self) -> np.ndarray:
        """The inverse Fisher information of one candidate, shape (P, P).

        It is very large along any direction that the data do not constrain.
        """
        parameterization = self.parameterization
        information = self._scores @ self._jacobian.T
        information += np.diag(parameterization.constraint_errors**-2 / self.effective_size)
        floating_mask = parameterization.free_mask & ~self.at_limit_mask
        derivatives = parameterization.compute_derivatives(self.values)[floating_mask]
        return derivatives.T @ invert_information(derivatives @ information @ derivatives.T) @ derivatives

    @cached_property
    def influence(self) -> np.ndarray:
        """The change of `values` per unit of weight added to each fine bin, shape (P, 4096)."""
        return self.inverse_information @ self._scores / self.total_weight

    @cached_property
    def data_variances(self) -> np.ndarray:
        """The variance of `weight_sums`, shape (4096,): the expected sum times the local event weight."""
        return compute_data_variances(self._variance_expectation, self.weight_sums, self.squared_weight_sums)

    @cached_property
    def template_variances(self) -> np.ndarray:
        """The variance of each component's expected counts due to its template's size, shape (K, 4096)."""
        return compute_template_variances(self.model, self.values, self.total_weight)

    def template_covariance(self, influences: Sequence[np.ndarray]) -> np.ndarray:
        """Propagate the statistical uncertainty of the templates to Q derived quantities.

        Parameters
        ----------
        influences : sequence of K ndarrays of shape (Q, 4096)
            For each component, the change of the quantities per candidate in each fine bin.

        Returns
        -------
        ndarray of shape (Q, Q)
            Covariance of the quantities; zero if no component is a template.
        """
        bin_probabilities = self.model.compute_bin_probabilities(self.values)
        return propagate_template_variances(self.template_variances, bin_probabilities, influences)

    def get_component_index(self, component: str) -> int:
        """Return the index of `component` in `names`, or raise `InputError`."""
        if component not in self.names:
            raise InputError(f"component must be one of fit.names={self.names}, got {component!r}")
        return self.names.index(component)

    def positions(self, mass: ArrayLike) -> np.ndarray:
        """Convert masses to positions in the fit range.

        Parameters
        ----------
        mass : array-like of shape (N,)
            Masses, in the unit of the fitted masses.

        Returns
        -------
        ndarray of shape (N,)
            (mass - low) / (high - low), from 0 to 1; NaN outside the fit range.
        """
        return to_unit_interval(as_vector(mass, "mass"), self.low, self.high, self.excluded_ranges)

    def densities(self, mass: ArrayLike) -> np.ndarray:
        """Evaluate the normalized density of each component.

        Parameters
        ----------
        mass : array-like of shape (N,)
            Masses, in the unit of the fitted masses.

        Returns
        -------
        ndarray of shape (N, K)
            p(mass | component), per unit of mass; NaN outside the fit range.
        """
        positions = self.positions(mass)
        densities = self.model.compute_densities(np.nan_to_num(positions), self.values).T
        return np.where(np.isnan(positions)[:, None], np.nan, densities / (self.high - self.low))

    def probabilities(self, mass: ArrayLike) -> np.ndarray:
        """Compute the posterior probability of each component.

        Parameters
        ----------
        mass : array-like of shape (N,)
            Masses, in the unit of the fitted masses.

        Returns
        -------
        ndarray of shape (N, K)
            p(component | mass); NaN outside the fit range. A negative yield counts as 0.
        """
        joint_densities = self.densities(mass) * self.model.get_fractions(self.values).clip(min=0)
        return joint_densities / joint_densities.sum(axis=1, keepdims=True)

    def spectrum(self) -> dict[str, Any]:
        """Compare the data with the fit in B coarse bins, for a plot or a goodness-of-fit test.

        Returns
        -------
        dict
            "edges", shape (B + 1,), in the unit of the masses. "counts", "errors" and "pulls", shape (B,);
            a pull is NaN where fewer than five candidates are expected. "curves" maps each component to
            its candidates per coarse bin at the centers of 1024 equal intervals of the fit range.
        """
        return asdict(self._spectrum)

    def summary(self) -> dict[str, Any]:
        """Return the results as nested dictionaries.

        Returns
        -------
        dict
            "yields" and "parameters" as in the attributes, with {"value", "error"} for each estimate;
            "quality" with "chi2", "ndf", "p_value" and "is_poor"; and "spectrum" as from `spectrum`.
        """
        result = summarize_fit(self, Variable("mass", unit=None))
        return {
            "yields": _to_dictionaries(result.yields),
            "parameters": {name: _to_dictionaries(values) for name, values in result.parameters.items()},
            "quality": asdict(result.quality),
            "spectrum": asdict(result.spectrum),
        }

    def __str__(self) -> str:
        lines = [format_range(self.candidate_count, self.low, self.high, self.excluded_ranges)]
        estimates = [
            format_estimate(name, estimate, self.options, is_at_limit)
            for name, estimate, is_at_limit in zip(
                self.parameterization.names, self._estimates, self.at_limit_mask, strict=True
            )
        ]
        for index, (name, shape) in enumerate(zip(self.names, self.model.shapes, strict=True)):
            lines.append(f"{name} ({shape.name}): yield {estimates[index]}")
            pairs = zip(shape.parameters, estimates[self.model.parameter_slices[index]], strict=True)
            lines += [f"  {parameter.name} {estimate}" for parameter, estimate in pairs]
        return "\n".join([*lines, format_quality(self.quality)])

    @cached_property
    def _estimates(self) -> list[Estimate]:
        """Each of `values` with its error, in physical units."""
        parameterization = self.parameterization
        physical_values = parameterization.to_physical(self.values)
        errors = parameterization.scales * np.sqrt(self.covariance.diagonal())
        return [
            Estimate(self.options.fixed.get(name, float(value)), float(error))
            for name, value, error in zip(parameterization.names, physical_values, errors, strict=True)
        ]

    @cached_property
    def _jacobian(self) -> np.ndarray:
        """The derivatives of the expectation, shape (P, 4096)."""
        return self.model.compute_expectation_jacobian(self.values)

    @cached_property
    def _variance_expectation(self) -> np.ndarray:
        """The expectation with negative yields set to 0; a deficit must not shrink the errors."""
        values = self.values.copy()
        fractions = self.model.get_fractions(values)
        fractions[:] = fractions.clip(min=0)
        return self.model.compute_expectation(values)

    @cached_property
    def _scores(self) -> np.ndarray:
        return compute_scores(self._jacobian, self._variance_expectation, self.candidate_count)

    @cached_property
    def _spectrum(self) -> Spectrum:
        bin_count = select_bin_count(self.model, self.values, self.candidate_count)
        yields = self.total_weight * self.model.get_fractions(self.values)
        densities = np.nan_to_num(self.densities(self.low + (self.high - self.low) * CURVE_POSITIONS))
        curves = densities * yields * (self.high - self.low) / bin_count
        return build_spectrum(
            edges=np.linspace(self.low, self.high, bin_count + 1),
            weight_sums=self.weight_sums,
            squared_weight_sums=self.squared_weight_sums,
            expected_sums=self.total_weight * self.model.compute_expectation(self.values),
            variances=self.data_variances + self.template_variances.sum(axis=0),
            curves=dict(zip(self.names, curves.T, strict=True)),
        )


def summarize_fit(fit: MassFit, mass: Variable) -> MassFitResult:
    """Return the reported values of `fit`; `mass` labels the mass axis."""
    quality = GoodnessOfFit(*fit.quality, is_poor=fit.quality.is_poor)
    coverage = fit.model.quadrature.widths.reshape(len(fit._spectrum.counts), -1).mean(axis=1)
    return MassFitResult(fit.yields, fit.parameters, quality, fit._spectrum, mass, bin_coverage=coverage)


def _to_dictionaries(estimates: dict[str, Estimate]) -> dict[str, dict[str, float]]:
    return {name: estimate._asdict() for name, estimate in estimates.items()}
