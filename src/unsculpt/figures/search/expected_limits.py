"""The expected limit of each decorrelator at each working point."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from unsculpt.evaluation.results import DecorrelatorResult
from unsculpt.figures.curves import build_flat_curves
from unsculpt.figures.layout import add_legend, create_subplots
from unsculpt.figures.style import RAW_COLOR, escape_mathtext
from unsculpt.search.results import LimitSummary

WIDTH_INCHES = 7.5
# The fraction of the distance between two working points over which the decorrelators are spread.
GROUP_WIDTH = 0.6
MAX_LINEAR_RATIO = 10


def plot_expected_limits(
    results: tuple[Mapping[str, Sequence[LimitSummary]], Mapping[str, DecorrelatorResult]],
) -> Figure:
    """Draw the limits of each decorrelator, with the label and the style that its metrics have elsewhere."""
    summaries, decorrelators = results
    all_summaries = [summary for items in summaries.values() for summary in items]
    rejections = sorted({summary.rejection for summary in all_summaries})
    figure, grid = create_subplots(1, 1, WIDTH_INCHES)
    axes = grid[0, 0]
    curves = dict(zip(decorrelators, build_flat_curves(decorrelators), strict=True))
    nominal_points, observed_points = [], []
    for index, (name, items) in enumerate(summaries.items()):
        offset = GROUP_WIDTH * ((index + 0.5) / len(summaries) - 0.5)
        positions = [rejections.index(item.rejection) + offset for item in items]
        _, low, median, high, _ = np.array(
            [item.limits.with_map_uncertainty.expected_band for item in items]
        ).T
        style = curves[name].style | {"linestyle": "none", "markersize": 6}
        axes.errorbar(positions, median, [median - low, high - median], label=curves[name].label, **style)
        for position, item in zip(positions, items, strict=True):
            nominal_points.append((position, item.limits.without_map_uncertainty.expected))
            if item.limits.with_map_uncertainty.observed is not None:
                observed_points.append((position, item.limits.with_map_uncertainty.observed))
    for points, marker, label in (
        (nominal_points, "_", "Without the map's uncertainty"),
        (observed_points, "x", "Observed"),
    ):
        if points:
            axes.scatter(*np.transpose(points), 110, RAW_COLOR, marker=marker, label=label, zorder=3)

    medians = [summary.limits.with_map_uncertainty.expected for summary in all_summaries]
    if max(medians) > MAX_LINEAR_RATIO * min(medians):
        axes.set_yscale("log")
    else:
        axes.set_ylim(bottom=0)
    axes.set_xticks(range(len(rejections)), [f"{100 * rejection:g}" for rejection in rejections])
    axes.set_xticks([], minor=True)
    signal_names = list(all_summaries[0].signal_efficiencies)
    signals = " + ".join(signal_names) if len(signal_names) <= 3 else f"sum of {len(signal_names)} samples"
    axes.set(
        title=f"Signal {escape_mathtext(signals)}",
        xlim=(-0.5, len(rejections) - 0.5),
        xlabel="Background rejection [%]",
        ylabel=r"Expected 95 % CL limit on $\mu$",
    )
    add_legend(figure)
    return figure
