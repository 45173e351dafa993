"""The bump hunt with an injected signal."""

from collections.abc import Mapping

from matplotlib.figure import Figure

from unsculpt.evaluation.results import (
    EvaluationResult,
)
from unsculpt.figures.curves import (
    build_curves,
    format_signal_title,
    get_first_result,
    list_score_signal_pairs,
)
from unsculpt.figures.decorrelation.scans import set_scan_axes
from unsculpt.figures.layout import add_legend, create_wrapped_subplots


def plot_injection(results: Mapping[str, EvaluationResult]) -> Figure:
    """Draw one subplot for each score and injected signal."""
    pairs = list_score_signal_pairs(results)
    figure, subplots = create_wrapped_subplots(len(pairs), max_column_count=2)
    for axes, (score_name, signal_name) in zip(subplots, pairs, strict=True):
        for curve in build_curves(results):
            search = curve.get_metrics(score_name).search
            if search and signal_name in search.injections:
                scan = search.injections[signal_name]
                axes.plot(scan.mass, scan.pull, label=curve.label, **curve.style)
        axes.set_title(format_signal_title(results, score_name, signal_name))
        set_scan_axes(axes, get_first_result(results).mass)
    add_legend(figure)
    return figure
