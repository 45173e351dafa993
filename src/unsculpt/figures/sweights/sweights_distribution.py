"""The sWeights against the mass, and a feature's sWeighted and true distributions."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unsculpt.figures.layout import add_legend, create_subplots
from unsculpt.figures.style import (
    BAND_COLOR,
    RAW_COLOR,
    escape_mathtext,
    format_axis_label,
    get_component_style,
)
from unsculpt.splot.results import FeatureDistribution, SWeightsResult


def plot_sweights_distribution(result: SWeightsResult) -> Figure:
    """Draw the weight functions on the left, then one histogram per component."""
    names = list(result.feature.components)
    figure, grid = create_subplots(1, 1 + len(names))
    weight_axes, *histogram_axes = grid[0]
    weight_axes.axhline(0, color=BAND_COLOR)
    for index, (name, axes) in enumerate(zip(names, histogram_axes, strict=True)):
        style = get_component_style(index)
        weight_axes.plot(result.weights["mass"], result.weights[name], label=escape_mathtext(name), **style)
        _plot_component(axes, result.feature, name)
    weight_axes.set(xlabel=format_axis_label(result.mass.name, result.mass.unit), ylabel="sWeight")
    add_legend(figure)
    return figure


def _plot_component(axes: Axes, feature: FeatureDistribution, name: str) -> None:
    histogram = feature.components[name]
    edges = feature.edges
    centers = (edges[:-1] + edges[1:]) / 2
    axes.stairs(histogram.truth, edges, fill=True, color=BAND_COLOR, label="truth")
    axes.errorbar(
        centers, histogram.counts, histogram.errors, color=RAW_COLOR, fmt="o", label="sWeighted mixture"
    )
    axes.set(
        title=escape_mathtext(name),
        xlabel=format_axis_label(feature.name, feature.unit),
        ylabel=f"Candidates per {edges[1] - edges[0]:.3g}",
        xlim=edges[[0, -1]],
    )
