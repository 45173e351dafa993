"""The inverse Jensen-Shannon divergence against the background rejection."""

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
from unsculpt.figures.layout import add_legend, create_wrapped_subplots, set_rejection_axis
from unsculpt.figures.style import (
    BAND_COLOR,
    unzip_estimates,
)


def plot_jsd_sculpting(results: Mapping[str, EvaluationResult]) -> Figure:
    """Draw one subplot for each score, with the band of a mass-independent cut."""
    first_result = get_first_result(results)
    bands = first_result.ideal_inverse_jsd
    rejections = [band.rejection for band in bands]
    lower_limits = [band.low for band in bands]
    upper_limits = [band.high for band in bands]
    figure, subplots = create_wrapped_subplots(len(first_result.discriminants))
    for axes, score_name in zip(subplots, first_result.discriminants, strict=True):
        axes.fill_between(
            rejections, lower_limits, upper_limits, color=BAND_COLOR, label="Perfectly flat cut, 68 %"
        )
        for curve in build_curves(results):
            cuts = curve.get_metrics(score_name).cuts
            values, errors = unzip_estimates([cut.inverse_jsd for cut in cuts])
            axes.errorbar([cut.rejection for cut in cuts], values, errors, label=curve.label, **curve.style)
        axes.set(
            title=f"Cut on {format_score_label(first_result, score_name)}",
            yscale="log",
            ylabel="1 / JSD [1/nat]",
        )
        set_rejection_axis(axes, rejections)
    add_legend(figure)
    return figure
