"""The background's score distributions in the quarters of its mass spectrum."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from unsculpt.evaluation.results import (
    EvaluationResult,
)
from unsculpt.figures.curves import (
    build_curves,
    get_first_result,
)
from unsculpt.figures.layout import add_legend, create_wrapped_subplots
from unsculpt.figures.style import (
    LINESTYLES,
    escape_mathtext,
    format_axis_label,
    get_sequential_colors,
    plot_histogram,
)


def plot_scores(results: Mapping[str, EvaluationResult]) -> Figure:
    """Draw one subplot for each curve and score."""
    first_result = get_first_result(results)
    pairs = [
        (curve, score_name) for curve in build_curves(results) for score_name in first_result.score_names
    ]
    figure, subplots = create_wrapped_subplots(len(pairs), 2 if len(pairs) == 4 else 3, height_ratio=0.75)
    for axes, (curve, score_name) in zip(subplots, pairs, strict=True):
        distributions = curve.get_metrics(score_name).distributions
        labels = _format_quarter_labels(first_result.discriminants[score_name].raw.distributions.mass_limits)
        colors = get_sequential_colors(len(labels))
        for index, quarter in enumerate(distributions.quarters):
            style = {"color": colors[index], "linestyle": LINESTYLES[index], "label": labels[index]}
            plot_histogram(axes, distributions.edges, quarter.shares, quarter.errors, **style)
        axes.set(
            title=curve.label,
            xlabel=escape_mathtext(score_name),
            ylabel="Fraction of jets",
            yscale="log",
            xlim=distributions.edges[[0, -1]],
        )
        axes.set_ylim(np.clip(axes.get_ylim()[0], 1e-5, 1e-2), 1.5)
    add_legend(figure, title=format_axis_label(first_result.mass.name, first_result.mass.unit))
    return figure


def _format_quarter_labels(quartiles: np.ndarray) -> list[str]:
    lower, median, upper = quartiles
    return [
        f"up to {lower:.3g}",
        f"{lower:.3g} to {median:.3g}",
        f"{median:.3g} to {upper:.3g}",
        f"above {upper:.3g}",
    ]
