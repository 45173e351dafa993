"""The mass spectra of the pass and fail regions, and their ratios to the predicted background."""

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unsculpt.figures.layout import add_legend, create_subplots
from unsculpt.figures.style import BAND_COLOR, COLORS, RAW_COLOR, escape_mathtext, format_axis_label
from unsculpt.search.results import RegionSpectra, SearchResult

# The ratio's axis spans this multiple of the median deviation from 1, so that sparse bins do not set it.
RATIO_SPAN_FACTOR = 5
MAX_RATIO_SPAN = 1.0


def plot_pass_fail_spectra(result: SearchResult) -> Figure:
    """Draw both regions, with each signal scaled to the expected limit."""
    figure, grid = create_subplots(2, 2, sharex=True, height_ratios=[1, 0.45])
    spectra = result.spectra
    edges = spectra.edges
    strengths = {
        name: result.signal_limits.get(name, result.limits).with_map_uncertainty.expected
        for name in result.signal_efficiencies
    }
    span = _choose_ratio_span(spectra.regions["pass"], strengths)
    unit = escape_mathtext(spectra.unit or "")
    for (axes, ratio_axes), (name, region) in zip(grid.T, spectra.regions.items(), strict=True):
        _plot_region(axes, ratio_axes, edges, region, strengths)
        axes.set_title(f"{name.capitalize()}, at {100 * result.rejection:g} % rejection")
        axes.set_ylabel(f"Jets per {edges[1] - edges[0]:.3g} {unit}".strip())
        ratio_axes.set(
            xlabel=format_axis_label(spectra.mass_name, spectra.unit),
            ylabel="Ratio",
            xlim=edges[[0, -1]],
            ylim=(1 - span, 1 + span),
        )
    add_legend(figure)
    return figure


def _get_points(region: RegionSpectra) -> tuple[str, np.ndarray, np.ndarray]:
    """Return the label, the values and the errors of the data if unblinded, else of the simulation."""
    if region.observed is None:
        return "simulated background", region.simulation, region.simulation_errors
    return "data", region.observed, np.sqrt(region.observed)


def _choose_ratio_span(region: RegionSpectra, strengths: dict[str, float]) -> float:
    _, values, errors = _get_points(region)
    deviations = np.abs(values - region.prediction) + errors
    peaks = [np.max(strengths[name] * signal / region.prediction) for name, signal in region.signals.items()]
    typical = np.median(np.maximum(deviations, region.map_errors) / region.prediction)
    return min(max(RATIO_SPAN_FACTOR * typical, 1.2 * max(peaks)), MAX_RATIO_SPAN)


def _plot_region(
    axes: Axes, ratio_axes: Axes, edges: np.ndarray, region: RegionSpectra, strengths: dict[str, float]
) -> None:
    centers = (edges[:-1] + edges[1:]) / 2
    prediction = region.prediction
    point_label, values, errors = _get_points(region)
    for target, scale in ((axes, 1), (ratio_axes, 1 / prediction)):
        low, high = (scale * (prediction + sign * region.map_errors) for sign in (-1, 1))
        target.stairs(high, edges, baseline=low, fill=True, color=BAND_COLOR, label="map's uncertainty")
        for (name, signal), color in zip(region.signals.items(), cycle(COLORS[1:]), strict=False):
            label = f"+ {escape_mathtext(name)} at $\\mu$ = {strengths[name]:.3g}"
            total = scale * (prediction + strengths[name] * signal)
            target.stairs(total, edges, baseline=None, color=color, linestyle="--", label=label)
        target.stairs(
            scale * prediction, edges, baseline=None, color=COLORS[0], label="background from the fail region"
        )
        target.errorbar(
            centers, scale * values, scale * errors, color=RAW_COLOR, fmt="o", linewidth=1, label=point_label
        )
    axes.set_ylim(bottom=min(0, 1.1 * values.min()))
