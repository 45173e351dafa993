"""A mass fit over its data, with the pulls."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unsculpt.figures.layout import add_legend, create_subplots
from unsculpt.figures.style import (
    BAND_COLOR,
    COLORS,
    RAW_COLOR,
    escape_mathtext,
    format_axis_label,
    get_component_style,
)
from unsculpt.splot.results import MassFitResult

FIGURE_WIDTH_INCHES = 7
MIN_PULL_LIMIT = 4
MIN_BIN_COVERAGE = 0.1


def plot_sweights_fit(result: MassFitResult) -> Figure:
    """Draw the spectrum above its pulls."""
    figure, grid = create_subplots(2, 1, FIGURE_WIDTH_INCHES, sharex=True, height_ratios=[1, 0.35])
    _plot_spectrum(grid[0, 0], result)
    _plot_pulls(grid[1, 0], result)
    add_legend(figure)
    return figure


def _plot_spectrum(axes: Axes, result: MassFitResult) -> None:
    spectrum = result.spectrum
    edges = spectrum.edges
    centers = (edges[:-1] + edges[1:]) / 2
    # A bin that is partly excluded, or holds more rounded values than its neighbors, is scaled to the curves.
    coverage = np.ones(len(centers)) if result.bin_coverage is None else result.bin_coverage
    factors = 1 / np.where(coverage > MIN_BIN_COVERAGE, coverage, np.nan)
    counts, errors = factors * spectrum.counts, factors * spectrum.errors
    axes.errorbar(centers, counts, errors, color=RAW_COLOR, fmt="o", linewidth=1, label="data")
    total_curve = np.sum(list(spectrum.curves.values()), axis=0)
    mass_grid = edges[0] + np.ptp(edges) * (np.arange(len(total_curve)) + 0.5) / len(total_curve)
    mass_grid[total_curve == 0] = np.nan  # the curves have a gap in an excluded range
    axes.plot(mass_grid, total_curve, color=COLORS[0], label="fit")
    for index, (name, curve) in enumerate(spectrum.curves.items()):
        estimate = result.yields[name]
        label = f"{escape_mathtext(name)}: {estimate.value:.0f} \u00b1 {estimate.error:.0f}"
        axes.plot(mass_grid, curve, label=label, **get_component_style(index))
    unit = escape_mathtext(result.mass.unit or "")
    axes.set(ylabel=f"Candidates per {edges[1] - edges[0]:.3g} {unit}".strip())
    axes.set_ylim(1.2 * min(0, *(curve.min() for curve in spectrum.curves.values())), None)
    title = f"$\\chi^2$/ndf = {result.quality.chi2:.1f}/{result.quality.ndf}"
    if result.quality.is_poor:
        title += ", a poor description"
    axes.set_title(title)


def _plot_pulls(axes: Axes, result: MassFitResult) -> None:
    edges = result.spectrum.edges
    pulls = np.nan_to_num(result.spectrum.pulls)
    limit = max(MIN_PULL_LIMIT, 1.1 * np.abs(pulls).max())
    axes.axhspan(-2, 2, color=BAND_COLOR, alpha=0.5, linewidth=0)
    axes.stairs(pulls, edges, fill=True, color=COLORS[0])
    axes.set(
        xlabel=format_axis_label(result.mass.name, result.mass.unit),
        ylabel="Pull",
        xlim=edges[[0, -1]],
        ylim=(-limit, limit),
    )
