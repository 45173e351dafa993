"""The AUC within bins of the mass."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unsculpt.core.estimate import Estimate
from unsculpt.evaluation.results import (
    EvaluationResult,
)
from unsculpt.figures.curves import (
    Curve,
    build_curves,
    format_score_label,
    get_first_result,
    list_score_signal_pairs,
)
from unsculpt.figures.layout import add_legend, create_ratio_subplots
from unsculpt.figures.style import (
    RAW_COLOR,
    escape_mathtext,
    format_axis_label,
    unzip_estimates,
)

MAX_COLUMN_COUNT = 2


def plot_auc_against_mass(results: Mapping[str, EvaluationResult]) -> Figure:
    """Draw the AUC of each score and signal, with the ratio of flat to raw below it."""
    mass = get_first_result(results).mass
    centers = (mass.edges[:-1] + mass.edges[1:]) / 2
    discriminants = get_first_result(results).discriminants
    # The signal name None selects the score's class against all others, as in figure 8 of the paper.
    pairs = list(
        dict.fromkeys(
            (score_name, signal_name if discriminants[score_name].auc_against_rest is None else None)
            for score_name, signal_name in list_score_signal_pairs(results)
        )
    )
    figure, panels = create_ratio_subplots(len(pairs), MAX_COLUMN_COUNT)
    for (auc_axes, ratio_axes), (score_name, signal_name) in zip(panels, pairs, strict=True):
        ratio_axes.axhline(1, color=RAW_COLOR, linewidth=1)
        for curve in build_curves(results):
            item = curve.result.discriminants[score_name]
            bin_aucs = item.auc_against_mass[signal_name] if signal_name else item.auc_against_rest or []
            if curve.version == "raw":
                _plot_bins(auc_axes, curve, centers, {auc.bin: auc.raw for auc in bin_aucs})
            else:
                _plot_bins(auc_axes, curve, centers, {auc.bin: auc.flat for auc in bin_aucs if auc.flat})
                _plot_bins(ratio_axes, curve, centers, {auc.bin: auc.ratio for auc in bin_aucs if auc.ratio})
        score_label = format_score_label(get_first_result(results), score_name)
        comparison = f"{signal_name} against background" if signal_name else "its class against the rest"
        auc_axes.set(title=f"{score_label}: {escape_mathtext(comparison)}", ylabel="AUC in the bin")
        ratio_axes.set(xlabel=format_axis_label(mass.name, mass.unit), ylabel="Flat / raw")
    add_legend(figure)
    return figure


def _plot_bins(axes: Axes, curve: Curve, centers: np.ndarray, estimates_by_bin: dict[int, Estimate]) -> None:
    values, errors = unzip_estimates(list(estimates_by_bin.values()))
    axes.errorbar(centers[list(estimates_by_bin)], values, errors, label=curve.label, **curve.style)
