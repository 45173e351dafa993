"""A maximum-likelihood fit of a density to an sWeighted feature.

The weighted likelihood is an estimating equation and not a likelihood, so its covariance is the sandwich
H^-1 C H^-1, for the Hessian H and the covariance C of the weighted scores (arXiv:1911.01303).
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from unsculpt.core.estimate import Estimate
from unsculpt.core.weighted_stats import compute_effective_size
from unsculpt.errors import FitError, InputError
from unsculpt.splot.mass_fit.binning import compute_bin_indices, sum_weights_in_bins, to_unit_interval
from unsculpt.splot.mass_fit.components import build_shapes
from unsculpt.splot.mass_fit.custom_shape import CustomShape
from unsculpt.splot.mass_fit.fit import MIN_EFFECTIVE_SIZE
from unsculpt.splot.mass_fit.likelihood import BinnedLikelihood
from unsculpt.splot.mass_fit.minimizer import check_convergence, find_minimum
from unsculpt.splot.mass_fit.model import MassModel, compute_jacobian
from unsculpt.splot.mass_fit.options import ParameterOptions
from unsculpt.splot.mass_fit.parameters import Parameterization
from unsculpt.splot.mass_fit.quadrature import build_quadrature, count_distinct_masses, estimate_spacing
from unsculpt.utils.options import Interval, Options

# The name of the fit's only component, which prefixes its parameters in error messages.
COMPONENT_NAME = "shape"
# The Hessian differentiates a numerical derivative, so it needs a larger step.
HESSIAN_STEP = 1e-3


class _DensityOptions(Options):
    feature_range: Interval
    fixed: dict[str, float]


@dataclass(frozen=True, eq=False)
class DensityFit:
    """The result of `SPlot.fit_density`, with Q parameters.

    Attributes
    ----------
    parameters : dict of str to Estimate
        Parameters by name, in the unit of the feature. A fixed one has an error of 0.
    covariance : ndarray of shape (Q, Q)
        Their sandwich covariance, which includes the uncertainty of the mass fit.
    """

    parameters: dict[str, Estimate]
    covariance: np.ndarray

    def __str__(self) -> str:
        return "\n".join(f"{name} {estimate}" for name, estimate in self.parameters.items())


def fit_weighted_density(
    feature: np.ndarray,
    sweights: np.ndarray,
    shape: str | CustomShape,
    feature_range: tuple[float, float],
    fixed: Mapping[str, float],
    compute_sum_covariance: Callable[[np.ndarray], np.ndarray],
) -> DensityFit:
    """Fit `shape` to the finite `feature`, shape (N,), with the weights `sweights`.

    `compute_sum_covariance` maps terms of shape (Q, N) to the (Q, Q) covariance of their sWeighted sums.
    """
    options = _DensityOptions.from_mapping({"feature_range": feature_range, "fixed": fixed})
    low, high = options.feature_range
    if not isinstance(shape, str | CustomShape):
        raise InputError(f"shape must be the name of a shape or a CustomShape, got {type(shape).__name__}")
    prefixed = {f"{COMPONENT_NAME}.{name}": value for name, value in options.fixed.items()}
    shapes, parameter_options = build_shapes(
        {COMPONENT_NAME: shape}, low, high, ParameterOptions(fixed=prefixed)
    )
    positions = to_unit_interval(feature, low, high)
    in_range_mask = np.isfinite(positions)
    positions = positions[in_range_mask]
    weights = sweights[in_range_mask]
    effective_size = compute_effective_size(weights) if weights.sum() > 0 else 0
    if effective_size < MIN_EFFECTIVE_SIZE:
        raise InputError(
            f"feature_range [{low:g}, {high:g}] must hold an effective number of {MIN_EFFECTIVE_SIZE} "
            f"sWeighted candidates, got {effective_size:.0f}"
        )

    distinct = count_distinct_masses([feature], low, high)
    model = MassModel(shapes, build_quadrature(distinct, low, high))
    weight_sums, _ = sum_weights_in_bins(positions, weights)
    parameterization = Parameterization(
        [COMPONENT_NAME], model, (low, high), weights.sum(), parameter_options
    )
    minimum = find_minimum(
        BinnedLikelihood(
            model,
            parameterization,
            weight_sums / weights.sum(),
            effective_size,
            estimate_spacing(distinct, low, high),
        )
    )
    (section,) = model.parameter_slices
    names = [parameter.name for parameter in shapes[0].parameters]
    free_mask = parameterization.free_mask[section]
    if not free_mask.any():
        raise InputError(f"shape must have a free parameter, got the parameters {names} and fixed={fixed}")
    physical_values = parameterization.to_physical(minimum.values)[section]
    for index in np.flatnonzero(free_mask & minimum.at_limit_mask[section]):
        raise FitError(
            f"the parameter {names[index]} is at its limit, {physical_values[index]:.4g}, "
            "where the errors are invalid; fix it, or choose another shape or feature_range"
        )
    check_convergence(minimum)

    values = minimum.values[section]
    filled_mask = model.quadrature.widths > 0

    def compute_scores(parameters: np.ndarray) -> np.ndarray:
        """Return the derivatives of log p(bin) by the free parameters, shape (free, BIN_COUNT)."""
        return compute_jacobian(
            lambda varied: np.log(np.where(filled_mask, model.compute_shape_probabilities(0, varied), 1)),
            parameters,
        )[free_mask]

    hessian = compute_jacobian(lambda varied: compute_scores(varied) @ weight_sums, values, HESSIAN_STEP)
    hessian = (hessian[free_mask] + hessian[free_mask].T) / 2
    if not np.isfinite(hessian).all() or np.linalg.eigvalsh(hessian).max() >= 0:
        raise FitError(
            f"the data do not determine all of {', '.join(np.array(names)[free_mask])}; fix one of them"
        )
    terms = np.zeros((len(hessian), len(feature)))
    terms[:, in_range_mask] = np.linalg.solve(hessian, compute_scores(values))[
        :, compute_bin_indices(positions)
    ]
    scales = parameterization.scales[section][free_mask]
    covariance = np.zeros((len(names), len(names)))
    covariance[np.ix_(free_mask, free_mask)] = compute_sum_covariance(terms) * np.outer(scales, scales)
    estimates = map(Estimate, physical_values.tolist(), np.sqrt(covariance.diagonal()).tolist())
    return DensityFit(dict(zip(names, estimates, strict=True)), covariance)
