"""The signal efficiency against the background rejection."""

from collections.abc import Mapping

from matplotlib.figure import Figure

from unsculpt.evaluation.results import (
    EvaluationResult,
)
from unsculpt.figures.curves import (
    build_curves,
    format_signal_title,
    list_score_signal_pairs,
)
from unsculpt.figures.layout import add_legend, create_wrapped_subplots, set_rejection_axis
from unsculpt.figures.style import (
    unzip_estimates,
)


def plot_efficiency(results: Mapping[str, EvaluationResult]) -> Figure:
    """Draw one subplot for each score and signal."""
    pairs = list_score_signal_pairs(results)
    figure, subplots = create_wrapped_subplots(len(pairs), max_column_count=2)
    for axes, (score_name, signal_name) in zip(subplots, pairs, strict=True):
        for curve in build_curves(results):
            cuts = curve.get_metrics(score_name).cuts
            rejections = [cut.rejection for cut in cuts]
            efficiencies, errors = unzip_estimates([cut.efficiency[signal_name] for cut in cuts])
            axes.errorbar(rejections, efficiencies, errors, label=curve.label, **curve.style)
        title = format_signal_title(results, score_name, signal_name)
        axes.set(title=title, ylim=(0, 1.03), ylabel="Signal efficiency")
        set_rejection_axis(axes, rejections)
    add_legend(figure)
    return figure
