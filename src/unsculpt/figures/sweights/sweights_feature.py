"""The sWeighted distribution of one feature in each component."""

from matplotlib.figure import Figure

from unsculpt.figures.layout import create_wrapped_subplots
from unsculpt.figures.style import BAND_COLOR, escape_mathtext, format_axis_label, get_component_style
from unsculpt.splot.results import FeatureHistograms


def plot_sweights_feature(result: FeatureHistograms) -> Figure:
    """Draw one histogram per component."""
    figure, all_axes = create_wrapped_subplots(len(result.counts))
    edges = result.edges
    centers = (edges[:-1] + edges[1:]) / 2
    for index, (name, axes) in enumerate(zip(result.counts, all_axes, strict=True)):
        color = get_component_style(index)["color"]
        axes.axhline(0, color=BAND_COLOR)
        axes.errorbar(centers, result.counts[name], result.errors[name], color=color, fmt="o")
        axes.set(
            title=escape_mathtext(name) + ("" if result.is_valid else " (not valid: depends on the mass)"),
            xlabel=format_axis_label(result.name, result.unit),
            ylabel=f"sWeighted candidates per {edges[1] - edges[0]:.3g}",
            xlim=edges[[0, -1]],
        )
    return figure
