"""The background's pass rate against each variable, in the bins of the flatness test."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from unsculpt.core.verdict import CutTest
from unsculpt.evaluation.results import EvaluationResult
from unsculpt.figures.decorrelation.blind_window import shade_blind_window
from unsculpt.figures.layout import add_legend, create_subplots
from unsculpt.figures.style import COLORS, RAW_COLOR, escape_mathtext, format_axis_label

# In units of a subplot's height.
PANEL_HEIGHT = 0.24
MARGIN_HEIGHT = 0.3
LABEL_PAD_POINTS = 36


def plot_pass_rate(result: EvaluationResult) -> Figure:
    """Draw one row for each discriminant, flat if there is a decorrelator, and one column per variable.

    Each cut has its own panel, since the errors of a tight cut would hide the sculpting of a loose one.
    """
    units = {result.mass.name: result.mass.unit, **(result.units or {})}
    discriminants = result.discriminants
    variables = list(next(iter(discriminants.values())).raw.cuts[0].ndf)
    verdicts = {name: (item.flat or item.raw).flatness for name, item in discriminants.items()}
    rejections = {test.rejection for verdict in verdicts.values() if verdict for test in verdict.tests}
    height = MARGIN_HEIGHT + PANEL_HEIGHT * max(len(rejections), 2)
    figure, grid = create_subplots(len(verdicts), len(variables), height_ratios=[height] * len(verdicts))
    for row, (name, verdict) in zip(grid, verdicts.items(), strict=True):
        version = "flat" if discriminants[name].flat else "raw"
        for axes, variable in zip(row, variables, strict=True):
            axes.set(title=f"Cut on {version} {escape_mathtext(name)}", xticks=[], yticks=[])
            axes.set_ylabel("Pass rate / its mean", labelpad=LABEL_PAD_POINTS)
            tests = [test for test in verdict.tests if test.variable == variable] if verdict else []
            if not tests:
                axes.text(0.5, 0.5, "too few jets pass the cuts", ha="center", transform=axes.transAxes)
            panels = _divide_subplot(axes, len(tests))
            for panel, test in zip(panels, tests, strict=True):
                _plot_test(panel, test)
            for panel in panels:
                shade_blind_window(panel, result, variable)
            [axes, *panels][-1].set_xlabel(format_axis_label(variable, units.get(variable)))
    add_legend(figure)
    return figure


def _divide_subplot(axes: Axes, panel_count: int) -> list[Axes]:
    """Cover `axes` with stacked panels that share their x axis."""
    cell = axes.get_subplotspec()
    if not (cell and panel_count):
        return []
    axes.set_frame_on(False)
    return list(cell.subgridspec(panel_count, 1, hspace=0).subplots(sharex=True, squeeze=False)[:, 0])


def _plot_test(axes: Axes, test: CutTest) -> None:
    axes.axhline(1, color="gray", linewidth=1)
    rates, errors = test.relative_rates, test.relative_errors
    axes.errorbar(test.positions, rates, errors, fmt="o", color=RAW_COLOR, linewidth=1, label="Background")
    if (band := test.map_errors) is not None:
        axes.fill_between(
            test.positions,
            1 - band,
            1 + band,
            color=COLORS[0],
            alpha=0.4,
            linewidth=0,
            label="Map uncertainty",
        )
    low, high = np.min([*(rates - errors), 1]), np.max([*(rates + errors), 1])
    # The space above the points holds the cut's name.
    axes.set_ylim(low - 0.1 * (high - low), high + 0.35 * (high - low))
    # A tick near the edge would collide with one of the next panel.
    ticks = MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(low, high)
    axes.set_yticks([tick for tick in ticks if low <= tick <= high + 0.1 * (high - low)])
    axes.yaxis.set_minor_locator(NullLocator())
    label = f"{100 * test.rejection:g} % rejection"
    axes.text(0.97, 0.9, label, ha="right", va="top", fontsize="small", transform=axes.transAxes, zorder=5)
