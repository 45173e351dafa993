"""The threshold on each raw discriminant that equals a flat cut, against the conditions."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogitLocator, MaxNLocator, NullLocator

from unsculpt.evaluation.results import CutThreshold, DecorrelatorResult, Thresholds
from unsculpt.figures.layout import add_legend, create_wrapped_subplots
from unsculpt.figures.style import escape_mathtext, format_axis_label, get_sequential_colors

MAX_TICK_COUNT = 8
# The positions of the slices of a map, as fractions of its grid points in the second condition.
SLICE_FRACTIONS = (0.1, 0.5, 0.8)


def plot_thresholds(result: DecorrelatorResult) -> Figure:
    """Draw curves for one condition. For two, draw a map of each working point, and slices of the maps."""
    by_name = {name: item.thresholds for name, item in result.discriminants.items() if item.thresholds}
    first = next(iter(by_name.values()))
    units = {result.mass.name: result.mass.unit, **(result.units or {})}
    labels = [format_axis_label(name, units.get(name)) for name in first.conditions]
    if len(labels) == 1:
        figure, subplots = create_wrapped_subplots(len(by_name))
        for axes, (name, thresholds) in zip(subplots, by_name.items(), strict=True):
            _plot_curves(axes, thresholds, ...)
            axes.set(xlabel=labels[0], ylabel=_format_quantity(name, thresholds))
    else:
        subplot_count = len(first.cuts) + len(SLICE_FRACTIONS)
        figure, subplots = create_wrapped_subplots(subplot_count * len(by_name), math.ceil(subplot_count / 2))
        for index, (name, thresholds) in enumerate(by_name.items()):
            block = subplots[index * subplot_count : (index + 1) * subplot_count]
            _plot_two_conditions(block, thresholds, labels, _format_quantity(name, thresholds))
    add_legend(figure)
    return figure


def _format_quantity(name: str, thresholds: Thresholds) -> str:
    limit = "Minimum" if thresholds.direction == ">" else "Maximum"
    return f"{limit} raw {escape_mathtext(name)}{' (median)' if thresholds.cuts[0].spread else ''}"


def _format_rejection(cut: CutThreshold) -> str:
    return f"{100 * cut.rejection:g} % rejection"


def _are_fractions(thresholds: Thresholds) -> bool:
    """Return whether a logit scale suits the thresholds; it separates the tight cuts near 0 or 1."""
    values = np.array([cut.values for cut in thresholds.cuts])
    return bool(((values > 0) & (values < 1)).any() and not ((values < 0) | (values > 1)).any())


def _format_fraction(value: float, _position: Any = None) -> str:
    """Keep two digits of the distance to 0 or to 1."""
    if value <= 0.5:
        return f"{value:.2g}"
    distance = float(f"{1 - value:.2g}")
    return f"{1 - distance:.6g}" if distance >= 1e-4 else f"1\u2212{distance:g}"


def _plot_curves(axes: Axes, thresholds: Thresholds, index: Any) -> None:
    """Draw the part `index` of each working point's arrays against the first condition."""
    x = next(iter(thresholds.conditions.values()))
    if _are_fractions(thresholds):
        axes.set_yscale("logit", nonpositive="mask")
        axes.yaxis.set_major_locator(LogitLocator(nbins=MAX_TICK_COUNT))
        axes.yaxis.set_major_formatter(FuncFormatter(_format_fraction))
        axes.yaxis.set_minor_locator(NullLocator())
    colors = get_sequential_colors(len(thresholds.cuts))
    for cut, color in zip(thresholds.cuts, colors, strict=True):
        axes.plot(x, cut.values[index], color=color, label=_format_rejection(cut))
    # These come second, so that the legend lists the working points first.
    for cut, color in zip(thresholds.cuts, colors, strict=True):
        if band := cut.map_band:
            axes.fill_between(
                x,
                band.low[index],
                band.high[index],
                color=color,
                alpha=0.3,
                linewidth=0,
                label="Map uncertainty",
            )
        if spread := cut.spread:
            for limit in (spread.low, spread.high):
                axes.plot(
                    x, limit[index], color=color, linestyle=":", linewidth=1, label="68 % of jets on the cut"
                )
    axes.set_xlim(x[0], x[-1])


def _plot_two_conditions(
    subplots: list[Axes], thresholds: Thresholds, labels: list[str], quantity: str
) -> None:
    x, y = thresholds.conditions.values()
    are_fractions = _are_fractions(thresholds)

    def format_level(level: float, _position: Any) -> str:
        return _format_fraction(1 / (1 + np.exp(-level))) if are_fractions else f"{level:.3g}"

    for axes, cut in zip(subplots, thresholds.cuts, strict=False):
        with np.errstate(divide="ignore", invalid="ignore"):
            levels = np.log(cut.values / (1 - cut.values)) if are_fractions else cut.values
        mesh = axes.pcolormesh(x, y, np.ma.masked_invalid(levels).T, shading="gouraud", rasterized=True)
        axes.figure.colorbar(mesh, pad=0.02, ticks=MaxNLocator(5), format=FuncFormatter(format_level))
        axes.set(title=f"{quantity}, {_format_rejection(cut)}", xlabel=labels[0], ylabel=labels[1])
    for axes, fraction in zip(subplots[len(thresholds.cuts) :], SLICE_FRACTIONS, strict=True):
        y_index = round(fraction * (len(y) - 1))
        _plot_curves(axes, thresholds, np.s_[:, y_index])
        axes.set(title=f"{labels[1]} = {y[y_index]:.4g}", xlabel=labels[0], ylabel=quantity)
