"""Each feature in the sWeighted data, and in the simulation before and after the reweighting."""

from matplotlib.figure import Figure

from unsculpt.figures.layout import add_legend, create_wrapped_subplots
from unsculpt.figures.style import COLORS, RAW_COLOR, escape_mathtext
from unsculpt.splot.classifiers.results import ReweightingResult


def plot_reweighted_features(result: ReweightingResult) -> Figure:
    """Draw one subplot per feature; the bands and bars are statistical errors."""
    figure, all_axes = create_wrapped_subplots(len(result.features), height_ratio=0.85)
    for axes, feature in zip(all_axes, result.features, strict=True):
        edges = feature.edges
        for label, fractions, color, linestyle in (
            ("before", feature.before, COLORS[1], "--"),
            ("after", feature.after, COLORS[0], "-"),
        ):
            axes.stairs(
                fractions.values,
                edges,
                baseline=None,
                color=color,
                linestyle=linestyle,
                linewidth=1.5,
                label=f"simulation {label}",
            )
            upper, lower = fractions.values + fractions.errors, fractions.values - fractions.errors
            axes.stairs(upper, edges, baseline=lower, fill=True, color=color, alpha=0.25)
        centers = (edges[:-1] + edges[1:]) / 2
        target = feature.target
        axes.errorbar(centers, target.values, target.errors, color=RAW_COLOR, fmt="o", label="sWeighted data")
        axes.set(
            xlabel=escape_mathtext(feature.name),
            ylabel="Fraction per bin",
            xlim=edges[[0, -1]],
            title=f"χ²/ndf {feature.chi2_per_ndf_before:.1f} before, {feature.chi2_per_ndf_after:.1f} after",
        )
    add_legend(figure)
    return figure
