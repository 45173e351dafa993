"""The bump hunt on the background alone."""

from collections.abc import Mapping

from matplotlib.figure import Figure

from unsculpt.evaluation.results import (
    EvaluationResult,
)
from unsculpt.figures.curves import (
    build_curves,
    format_score_label,
    get_first_result,
)
from unsculpt.figures.decorrelation.blind_window import shade_blind_window
from unsculpt.figures.decorrelation.scans import set_scan_axes
from unsculpt.figures.layout import add_legend, create_wrapped_subplots


def plot_spurious_signal(results: Mapping[str, EvaluationResult]) -> Figure:
    """Draw one subplot for each score."""
    first_result = get_first_result(results)
    figure, subplots = create_wrapped_subplots(len(first_result.discriminants))
    for axes, score_name in zip(subplots, first_result.discriminants, strict=True):
        rejections = set()
        for curve in build_curves(results):
            if search := curve.get_metrics(score_name).search:
                axes.plot(search.spurious.mass, search.spurious.pull, label=curve.label, **curve.style)
                rejections.add(search.rejection)
                if (errors := search.spurious.map_errors) is not None:
                    style = {"color": curve.style["color"], "linestyle": ":", "linewidth": 1.2}
                    axes.plot(search.spurious.mass, errors, label=f"{curve.label}: map uncertainty", **style)
                    axes.plot(search.spurious.mass, -errors, **style)
        title = f"Cut on {format_score_label(first_result, score_name)}"
        if rejections:
            percentages = ", ".join(f"{100 * rejection:g} %" for rejection in sorted(rejections))
            title += f", {percentages} rejection"
        axes.set_title(title)
        set_scan_axes(axes, first_result.mass)
        shade_blind_window(axes, first_result, first_result.mass.name)
    add_legend(figure)
    return figure
