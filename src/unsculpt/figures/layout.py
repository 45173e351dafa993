"""Subplot grids, legends and axis scales.

The margins are fixed, because matplotlib's layout engines take as long as the drawing itself.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator
from matplotlib.transforms import offset_copy

# In inches. The size of a subplot includes its margins.
SUBPLOT_WIDTH_INCHES = 5.2
SUBPLOT_HEIGHT_INCHES = 4.2
LEFT_MARGIN = 0.9
RIGHT_MARGIN = 0.2
TOP_MARGIN = 0.4
BOTTOM_MARGIN = 0.6
RATIO_PANEL_GAP = 0.17
X_LABEL_OFFSET = 0.3
Y_LABEL_OFFSET = 0.6
HEADER_HEIGHT = 0.3
# Of a main panel and its ratio panel, in units of SUBPLOT_HEIGHT_INCHES.
RATIO_SUBPLOT_HEIGHTS = (0.8, 0.45)


def create_subplots(
    row_count: int, column_count: int, width_inches: float = SUBPLOT_WIDTH_INCHES, **subplot_options: Any
) -> tuple[Figure, np.ndarray]:
    """Return a figure and its axes, shape (row_count, column_count).

    `subplot_options` go to `Figure.subplots`; `height_ratios` is in units of `SUBPLOT_HEIGHT_INCHES`.
    With `sharex`, the rows are stacked like a ratio panel under its main panel.
    """
    heights = SUBPLOT_HEIGHT_INCHES * np.array(subplot_options.pop("height_ratios", [1] * row_count))
    row_gap = RATIO_PANEL_GAP if subplot_options.get("sharex") else TOP_MARGIN + BOTTOM_MARGIN
    figure, spacing = _create_figure(heights.sum(), row_count, column_count, width_inches, row_gap)
    grid = figure.subplots(
        row_count, column_count, squeeze=False, height_ratios=heights, gridspec_kw=spacing, **subplot_options
    )
    for axes in grid.flat:
        _fix_label_positions(axes)
    return figure, grid


def create_ratio_subplots(
    subplot_count: int, max_column_count: int
) -> tuple[Figure, list[tuple[Axes, Axes]]]:
    """Return a figure and `subplot_count` pairs of a main panel and the ratio panel below it."""
    row_count = math.ceil(subplot_count / max_column_count)
    column_count = min(subplot_count, max_column_count)
    row_height = SUBPLOT_HEIGHT_INCHES * sum(RATIO_SUBPLOT_HEIGHTS)
    row_gap = TOP_MARGIN + BOTTOM_MARGIN
    figure, spacing = _create_figure(
        row_count * row_height, row_count, column_count, SUBPLOT_WIDTH_INCHES, row_gap
    )
    cells = figure.add_gridspec(row_count, column_count, **spacing)
    panel_spacing = 2 * RATIO_PANEL_GAP / (row_height - row_gap)
    pairs = []
    for index in range(subplot_count):
        panels = cells[index].subgridspec(2, 1, height_ratios=RATIO_SUBPLOT_HEIGHTS, hspace=panel_spacing)
        main_axes, ratio_axes = panels.subplots(sharex=True, squeeze=False)[:, 0]
        _fix_label_positions(main_axes)
        _fix_label_positions(ratio_axes)
        pairs.append((main_axes, ratio_axes))
    return figure, pairs


def _create_figure(
    height: float, row_count: int, column_count: int, column_width: float, row_gap: float
) -> tuple[Figure, dict[str, Any]]:
    """Return an empty figure with its margins, and the spacing of its grid. Lengths are in inches."""
    width = column_width * column_count
    figure = Figure((width, height))
    figure.subplots_adjust(
        LEFT_MARGIN / width, BOTTOM_MARGIN / height, 1 - RIGHT_MARGIN / width, 1 - TOP_MARGIN / height
    )
    column_gap = LEFT_MARGIN + RIGHT_MARGIN
    mean_axes_height = (height - TOP_MARGIN - BOTTOM_MARGIN - (row_count - 1) * row_gap) / row_count
    return figure, {"wspace": column_gap / (column_width - column_gap), "hspace": row_gap / mean_axes_height}


def _fix_label_positions(axes: Axes) -> None:
    """Align the labels of all subplots, which also spares matplotlib from measuring the tick labels."""
    figure = axes.get_figure(root=True)
    axes.xaxis.set_label_coords(1, 0, offset_copy(axes.transAxes, figure, y=-X_LABEL_OFFSET))
    axes.yaxis.set_label_coords(0, 1, offset_copy(axes.transAxes, figure, x=-Y_LABEL_OFFSET))


def _extend_figure(figure: Figure, bottom_inches: float = 0, top_inches: float = 0) -> None:
    """Add space below and above the subplots, which keep their size."""
    old_height = figure.get_figheight()
    height = old_height + bottom_inches + top_inches
    figure.set_figheight(height)
    figure.subplots_adjust(
        bottom=(figure.subplotpars.bottom * old_height + bottom_inches) / height,
        top=(figure.subplotpars.top * old_height + bottom_inches) / height,
    )


def add_header(figure: Figure, text: str) -> None:
    """Add `text` above all subplots."""
    _extend_figure(figure, top_inches=HEADER_HEIGHT)
    x = figure.subplotpars.left
    figure.suptitle(text, x=x, y=1 - 0.08 / figure.get_figheight(), ha="left", fontweight="bold")


def shrink_long_labels(figure: Figure) -> None:
    """Reduce the font size of each title and axis label that is longer than its axes."""
    renderer = FigureCanvasAgg(figure).get_renderer()
    for axes in figure.axes:
        width, height = np.array(axes.bbox.size) + RIGHT_MARGIN * figure.dpi
        for text, max_length in ((axes.title, width), (axes.xaxis.label, width), (axes.yaxis.label, height)):
            if text.get_text() and (length := max(text.get_window_extent(renderer).size)) > max_length:
                text.set_fontsize(float(text.get_fontsize()) * max_length / length)


def create_wrapped_subplots(
    subplot_count: int, max_column_count: int = 3, height_ratio: float = 1
) -> tuple[Figure, list[Axes]]:
    """Return a figure and `subplot_count` axes, in rows of at most `max_column_count`."""
    row_count = math.ceil(subplot_count / max_column_count)
    column_count = min(subplot_count, max_column_count)
    figure, grid = create_subplots(row_count, column_count, height_ratios=[height_ratio] * row_count)
    for unused_axes in grid.flat[subplot_count:]:
        unused_axes.remove()
    return figure, list(grid.flat[:subplot_count])


def set_rejection_axis(axes: Axes, rejections: Sequence[float]) -> None:
    """Make the x axis show the background rejection on a -log(1 - rejection) scale."""
    axes.set_xscale(
        "function",
        functions=(lambda rejection: -np.log(np.maximum(1 - rejection, 1e-9)), lambda x: -np.expm1(-x)),
    )
    axes.set_xticks([0, 0.5, 0.9, 0.99, 0.999], ["0", "50", "90", "99", "99.9"])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set(xlim=(0, 1 - (1 - max(rejections)) / 1.3), xlabel="Background rejection [%]")


def add_legend(figure: Figure, title: str | None = None) -> None:
    """Add one legend for all subplots, below them, where it cannot cover data."""
    handles_by_label = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    entry_width_inches = 0.9 + 0.08 * max(map(len, handles_by_label), default=0)
    max_column_count = max(figure.get_figwidth() // entry_width_inches, 1)
    row_count = math.ceil(len(handles_by_label) / max_column_count)
    line_count = row_count + 1 if title else row_count
    _extend_figure(figure, bottom_inches=0.25 * line_count + 0.15)
    figure.legend(
        handles_by_label.values(),
        handles_by_label.keys(),
        loc="lower center",
        ncols=math.ceil(len(handles_by_label) / row_count) if row_count else 1,
        title=title,
    )
