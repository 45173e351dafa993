"""The discrimination of each method against its flatness."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unsculpt.core.estimate import Estimate
from unsculpt.evaluation.labels import format_method_name
from unsculpt.evaluation.results import (
    DecorrelatorResult,
    EvaluationResult,
    IdealJsdBand,
)
from unsculpt.figures.curves import (
    Curve,
    allocate_style,
    build_curves,
    build_styles,
    format_signal_title,
    get_first_result,
    list_score_signal_pairs,
)
from unsculpt.figures.layout import add_legend, create_subplots
from unsculpt.figures.style import (
    BAND_COLOR,
    unzip_estimates,
)

# The paper's convention is drawn at the available rejection that is closest to this.
PREFERRED_REJECTION = 0.95


def plot_tradeoff(results: Mapping[str, EvaluationResult]) -> Figure:
    """Draw one row for each score and signal: ATLAS's convention on the left, the paper's on the right."""
    pairs = list_score_signal_pairs(results)
    # If each signal has a score that is named after it, the background's score adds little.
    if any(score.endswith(f"_{signal}") for score, signal in pairs):
        discriminants = get_first_result(results).discriminants
        pairs = [
            (score, signal)
            for score, signal in pairs
            if score.endswith(f"_{signal}") or discriminants[score].ratio_of
        ]
    bands = get_first_result(results).ideal_inverse_jsd
    band = min(bands, key=lambda band: abs(band.rejection - PREFERRED_REJECTION))
    all_series = [[curve] for curve in build_curves(results)] + _build_penalty_series(results)
    figure, grid = create_subplots(len(pairs), 2)
    for (atlas_axes, paper_axes), (score_name, signal_name) in zip(grid, pairs, strict=True):
        _plot_atlas_convention(atlas_axes, all_series, score_name, signal_name)
        _plot_paper_convention(paper_axes, all_series, score_name, signal_name, band)
        for axes in (atlas_axes, paper_axes):
            if axes.dataLim.y1 <= 0:
                # No background passes the cut, so 1/JSD is undefined and a log scale has no limits.
                axes.set_ylim(1, 10)
            axes.locator_params("x", nbins=6)
            axes.set(title=format_signal_title(results, score_name, signal_name), yscale="log")
    add_legend(figure)
    return figure


def _build_penalty_series(results: Mapping[str, EvaluationResult]) -> list[list[Curve]]:
    """Return one series for each training-time method, with one curve for each strength."""
    penalized = [
        (result.in_training, result)
        for result in results.values()
        if result.in_training and not isinstance(result, DecorrelatorResult)
    ]
    penalized.sort(key=lambda pair: (pair[0].method, pair[0].strength))
    all_series = []
    used_indices: set[int] = set()
    build_styles(results, used_indices)
    for method, group in groupby(penalized, lambda pair: pair[0].method):
        members = list(group)
        strengths = ", ".join(f"{penalty.strength:g}" for penalty, _ in members)
        style = allocate_style(0, used_indices)
        label = f"{format_method_name(method)}, strength {strengths}"
        all_series.append([Curve(label, style, result, "raw") for _, result in members])
    return all_series


def _plot_atlas_convention(
    axes: Axes, all_series: list[list[Curve]], score_name: str, signal_name: str
) -> None:
    band_points = []
    for series in all_series:
        rocs = [curve.get_metrics(score_name).signals[signal_name] for curve in series]
        _plot_series(
            axes,
            series,
            [roc.atlas_rejection for roc in rocs],
            [roc.atlas_inverse_jsd.estimate for roc in rocs],
        )
        for roc in rocs:
            band = roc.atlas_inverse_jsd.ideal
            band_points.append((roc.atlas_rejection.value, band.low, band.high))
    rejections, lower_limits, upper_limits = np.transpose(band_points)
    order = np.argsort(rejections)
    axes.fill_between(
        rejections[order],
        lower_limits[order],
        upper_limits[order],
        color=BAND_COLOR,
        zorder=0,
        label="Perfectly flat cut, 68 %",
    )
    axes.set(xlabel="1 / background efficiency at 50 % signal efficiency", ylabel="1 / JSD [1/bit]")


def _plot_paper_convention(
    axes: Axes, all_series: list[list[Curve]], score_name: str, signal_name: str, band: IdealJsdBand
) -> None:
    for series in all_series:
        cuts = [
            cut
            for curve in series
            for cut in curve.get_metrics(score_name).cuts
            if cut.rejection == band.rejection
        ]
        _plot_series(
            axes, series, [cut.efficiency[signal_name] for cut in cuts], [cut.inverse_jsd for cut in cuts]
        )
    axes.axhspan(band.low, band.high, color=BAND_COLOR, zorder=0)
    axes.set(xlabel=f"Signal efficiency at {100 * band.rejection:g} % rejection", ylabel="1 / JSD [1/nat]")


def _plot_series(
    axes: Axes, series: list[Curve], x_estimates: list[Estimate], y_estimates: list[Estimate]
) -> None:
    x, x_errors = unzip_estimates(x_estimates)
    y, y_errors = unzip_estimates(y_estimates)
    style: dict[str, Any] = series[0].style | {"markersize": 8, "markeredgewidth": 1.5, "elinewidth": 1}
    if len(series) == 1:
        style["linestyle"] = "none"
    axes.errorbar(x, y, y_errors, x_errors, label=series[0].label, **style)
