"""Two estimates of a cut's signal efficiency against the true one, for the raw and the flat score."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unsculpt.figures.layout import add_legend, create_subplots, set_rejection_axis
from unsculpt.figures.style import COLORS, RAW_COLOR, escape_mathtext, unzip_estimates
from unsculpt.splot.results import ClosureResult, CutEfficiency


def plot_sweights_closure(result: ClosureResult) -> Figure:
    """Draw the efficiencies above their residuals; the raw score is on the left."""
    figure, grid = create_subplots(2, 2, sharex=True, height_ratios=[1, 0.45])
    _plot_cuts(grid[0, 0], grid[1, 0], result.raw, f"Cut on the raw {escape_mathtext(result.score)}")
    flat_title = f"Cut on the flat {escape_mathtext(result.score)}"
    _plot_cuts(grid[0, 1], grid[1, 1], result.flat, flat_title)
    add_legend(figure)
    return figure


def _plot_cuts(efficiency_axes: Axes, residual_axes: Axes, cuts: list[CutEfficiency], title: str) -> None:
    rejections = [cut.rejection for cut in cuts]
    truth = np.array([cut.truth for cut in cuts])
    efficiency_axes.plot(rejections, truth, color=RAW_COLOR, label="truth")
    residual_axes.axhline(0, color=RAW_COLOR, linewidth=1)
    for estimates, label, color, marker in (
        ([cut.sweights for cut in cuts], "one fit, then sWeights", COLORS[1], "s"),
        ([cut.binned_fits for cut in cuts], "a fit on each side of the cut", COLORS[0], "o"),
    ):
        values, errors = unzip_estimates(estimates)
        efficiency_axes.errorbar(rejections, values, errors, color=color, fmt=marker, label=label)
        residual_axes.errorbar(rejections, values - truth, errors, color=color, fmt=marker)
    efficiency_axes.set(title=title, ylabel="Signal efficiency", ylim=(0, None))
    residual_axes.set_ylabel("Fit \u2212 truth")
    set_rejection_axis(residual_axes, rejections)
