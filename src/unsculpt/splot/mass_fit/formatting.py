"""The lines of `str(MassFit)`."""

from unsculpt.core.estimate import Estimate
from unsculpt.splot.mass_fit.binning import Ranges
from unsculpt.splot.mass_fit.options import ParameterOptions
from unsculpt.splot.mass_fit.spectrum import Quality


def format_range(candidate_count: int, low: float, high: float, excluded_ranges: Ranges) -> str:
    """Format the number of candidates and the fitted mass ranges."""
    exclusions = "".join(f", excluding {start:g} to {stop:g}" for start, stop in excluded_ranges)
    return f"{candidate_count} candidates from {low:g} to {high:g}{exclusions}"


def format_estimate(name: str, estimate: Estimate, options: ParameterOptions, is_at_limit: bool) -> str:
    """Format the value of the parameter `name`; one that is fixed or at a limit has no error."""
    if name in options.fixed:
        return f"{estimate.value:.6g}, fixed"
    text = f"{estimate.value:.4g}, at its limit" if is_at_limit else str(estimate)
    if name in options.ties:
        text += f", tied to {options.ties[name]}"
    if name in options.constraints:
        text += ", constrained to {:g} +- {:g}".format(*options.constraints[name])
    return text


def format_quality(quality: Quality) -> str:
    """Format the chi-square test, with a warning for a poor fit."""
    if quality.ndf <= 0:
        return "too few candidates for a goodness-of-fit test"
    chi2_per_ndf = quality.chi2 / quality.ndf
    line = f"chi2/ndf {quality.chi2:.1f}/{quality.ndf} = {chi2_per_ndf:.2f}, p = {quality.p_value:.2g}"
    if quality.is_poor:
        line += ": a POOR description, so the weights may be biased"
    return line
