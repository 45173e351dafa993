"""Checks that the data determine the yields of a mass fit. Each raises `FitError` with the remedy."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from unsculpt.errors import FitError
from unsculpt.splot.mass_fit.background_shapes import CurvedShape
from unsculpt.splot.mass_fit.likelihood import BinnedLikelihood, Minimum
from unsculpt.splot.mass_fit.minimizer import find_minimum_cost
from unsculpt.splot.mass_fit.parameters import Parameterization
from unsculpt.splot.mass_fit.result import MassFit

# A mean or a width counts as known if its constraint or its limits confine it to this fraction of the width.
MAX_KNOWN_SPREAD = 0.5
# The local significance that a peak with an unknown mean or width requires. Below it the fit follows
# fluctuations, so the yield is biased and its error too small.
MIN_SIGNIFICANCE = 3.7
# If the searched range is wider than this number of peak widths, the squared threshold rises with the
# logarithm of the excess. A slope of 2 keeps false peaks equally rare. An unknown width needs more: it can
# collapse onto a fluctuation on top of a true peak, which gives part of the yield with a small error.
REFERENCE_TRIAL_COUNT = 60
KNOWN_WIDTH_SLOPE = 2
UNKNOWN_WIDTH_SLOPE = 6
# A yield of this number of errors needs no likelihood-ratio test.
CLEAR_SIGNIFICANCE = 10
# A peak wider than this fraction of the range can imitate a background even without free tails.
MAX_NARROW_WIDTH = 0.1
# A peak is degenerate with the background if a curvature of that background lowers its yield by both.
MAX_RELATIVE_YIELD_CHANGE = 0.15
MAX_YIELD_CHANGE_IN_ERRORS = 3


def check_peaks_significant(fit: MassFit, likelihood: BinnedLikelihood, minimum: Minimum) -> None:
    """Raise `FitError` if a peak is too weak to determine its own mean or width."""
    model = fit.model
    parameterization = likelihood.parameterization
    widths = model.get_peak_widths(fit.values)
    spreads = np.minimum(np.ptp(minimum.limits, axis=1) / 2, parameterization.constraint_errors)
    # By group of peaks: the unknown values that only this group can determine.
    unknown_indices: dict[tuple[int, ...], list[int]] = {}
    for index in np.flatnonzero(parameterization.free_mask).tolist():
        group = tuple(np.unique(model.component_indices[parameterization.dependency_matrix[:, index]]))
        owner = model.component_indices[index]
        if set(group) <= widths.keys() and 0 <= index - model.parameter_slices[owner].start < 2:
            unit = min(widths[owner], MAX_NARROW_WIDTH) ** parameterization.parameters[index].mass_power
            if spreads[index] > MAX_KNOWN_SPREAD * unit:
                unknown_indices.setdefault(group, []).append(index)

    for group, indices in unknown_indices.items():
        estimates = [fit.yields[fit.names[index]] for index in group]
        is_clear = any(estimate.value > CLEAR_SIGNIFICANCE * estimate.error > 0 for estimate in estimates)
        if is_clear or len(group) == len(fit.names):
            continue
        active_mask = ~np.isin(np.arange(len(fit.names)), group)
        null_cost = find_minimum_cost(likelihood, minimum.values, active_mask)
        is_excess = max(estimate.value for estimate in estimates) > 0
        significance = np.sqrt(2 * max(null_cost - minimum.cost, 0)) if is_excess else 0
        is_width_known = all(parameterization.parameters[index].is_position for index in indices)
        searched_range = 2 * spreads[indices].max() if is_width_known else 1
        trial_count = searched_range / min(widths[index] for index in group)
        slope = KNOWN_WIDTH_SLOPE if is_width_known else UNKNOWN_WIDTH_SLOPE
        threshold = np.sqrt(MIN_SIGNIFICANCE**2 + slope * np.log(max(trial_count / REFERENCE_TRIAL_COUNT, 1)))
        if significance < threshold:
            raise FitError(
                f"the peak of {' and '.join(fit.names[index] for index in group)} is too weak to determine "
                f"its own shape: its local significance is {significance:.1f} and must be {threshold:.1f}; "
                f"fix or constrain {' and '.join(parameterization.names[index] for index in indices)}"
            )


def check_peaks_distinct_from_background(fit: MassFit, likelihood: BinnedLikelihood) -> None:
    """Raise `FitError` if the free tails or the width of a peak describe the curvature of the background.

    Such a fit can have a good chi-square and small errors, so only a fit with another background reveals it.
    """
    model = fit.model
    widths = model.get_peak_widths(fit.values)
    floating_masks = model.split_parameters(fit.parameterization.dependency_matrix.sum(axis=1) > 0)
    flexible_indices = [
        index
        for index, width in widths.items()
        if floating_masks[index][1 if width > MAX_NARROW_WIDTH else 2 :].any()
    ]
    background_indices = [index for index in range(len(fit.names)) if index not in widths]
    if not flexible_indices or not background_indices:
        return
    background_index = max(background_indices, key=lambda index: fit.values[index])
    if floating_masks[background_index].sum() > 1:
        return  # The curvature is free already, so the errors include it.

    shapes = list(model.shapes)
    shapes[background_index] = CurvedShape(shapes[background_index])
    curved_model = replace(model, shapes=tuple(shapes))
    curved_likelihood = BinnedLikelihood(
        curved_model,
        Parameterization(fit.names, curved_model, (fit.low, fit.high), fit.total_weight, fit.options),
        likelihood.observed,
        likelihood.effective_size,
        likelihood.min_sigma,
    )
    initial_values = np.insert(fit.values, model.parameter_slices[background_index].stop, 0)
    values = curved_likelihood.minimize_cost(initial_values, np.ones(len(shapes), bool), is_final=True).values
    for index in flexible_indices:
        estimate = fit.yields[fit.names[index]]
        curved_yield = fit.total_weight * values[index]
        tolerance = max(
            MAX_RELATIVE_YIELD_CHANGE * estimate.value, MAX_YIELD_CHANGE_IN_ERRORS * estimate.error
        )
        if estimate.value - curved_yield > tolerance:
            raise FitError(
                f"the peak of {fit.names[index]} ({model.shapes[index].name}) is degenerate with "
                f"{fit.names[background_index]}: its yield of {estimate} falls to {curved_yield:.0f} if that "
                f"component has a free curvature; use a more flexible shape for it, such as polynomial:2"
                f"{_format_remedy(fit, [index], ', or')}"
            )


def check_components_distinguishable(fit: MassFit) -> None:
    """Raise `FitError` if the data do not determine how the yield is divided between two components."""
    model = fit.model
    fractions = model.get_fractions(fit.values)
    covariance = fit.inverse_information / fit.effective_size
    peak_indices = model.get_peak_widths(fit.values).keys()
    free_masks = model.split_parameters(fit.parameterization.free_mask)
    for first, second in combinations(range(len(fit.names)), 2):
        pair = [first, second]
        shapes = [model.shapes[index] for index in pair]
        variances = covariance.diagonal()[pair]
        cross_covariance = covariance[first, second]
        half_difference_error = np.sqrt(max(variances.sum() - 2 * cross_covariance, 0)) / 2
        is_degenerate = half_difference_error > 0.5 and cross_covariance < -0.5 * np.sqrt(variances.prod())
        # A smooth shape with free parameters has no physical meaning if its yield is not significant.
        is_smooth_pair = all(free_masks[index].any() and index not in peak_indices for index in pair)
        is_redundant = is_smooth_pair and (fractions[pair] < 2 * np.sqrt(variances)).any()
        if is_degenerate or is_redundant:
            raise FitError(
                f"components {fit.names[first]} ({shapes[0].name}) and {fit.names[second]} "
                f"({shapes[1].name}) are indistinguishable in the mass range [{fit.low:g}, {fit.high:g}]: "
                f"the data do not determine their separate yields{_format_remedy(fit, pair, ';')}"
            )


def _format_remedy(fit: MassFit, component_indices: list[int], prefix: str) -> str:
    """Return the end of a message, which names the free shape parameters of some components."""
    mask = np.isin(fit.model.component_indices, component_indices) & fit.parameterization.free_mask
    mask[: len(fit.names)] = False
    names = np.array(fit.parameterization.names)[mask]
    return f"{prefix} fix or constrain some of {', '.join(names)}" if len(names) else ""
