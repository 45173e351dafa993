"""Subplots that show three-class maps on the probability triangle."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure

from unsculpt.errors import InputError
from unsculpt.evaluation.results import (
    DecorrelatorResult,
    TransportResult,
)
from unsculpt.figures.curves import (
    build_flat_curves,
)
from unsculpt.figures.layout import create_wrapped_subplots
from unsculpt.figures.style import (
    BAND_COLOR,
    escape_mathtext,
)

# Arrows of full length would overlap.
ARROW_LENGTH_FRACTION = 0.2
MARKED_COLOR = "#bd1f01"
# Every arrow is darker than the density beneath it, also in grayscale.
ARROW_COLORMAP = ListedColormap(colormaps["viridis"](np.linspace(0.7, 0, 64)))
DENSITY_COLORMAP = ListedColormap(colormaps["Oranges"](np.linspace(0.06, 0.5, 64)))


class TriangleSubplot(NamedTuple):
    """The axes of one decorrelator, with its result."""

    axes: Axes
    result: DecorrelatorResult


def get_transport(result: DecorrelatorResult) -> TransportResult:
    if result.transport is None:
        raise InputError(
            f"a transport figure requires three probabilities, got the scores {result.score_names}"
        )
    return result.transport


def create_triangle_subplots(
    results: Mapping[str, DecorrelatorResult],
) -> tuple[Figure, list[TriangleSubplot]]:
    """Return a figure with one empty, labeled triangle for each decorrelator."""
    figure, all_axes = create_wrapped_subplots(len(results), 2 if len(results) == 4 else 3, height_ratio=1.2)
    subplots = []
    for axes, curve, result in zip(all_axes, build_flat_curves(results), results.values(), strict=True):
        transport = get_transport(result)
        x_label, y_label = map(escape_mathtext, transport.axes)
        axes.plot([0, 1], [1, 0], color=BAND_COLOR)
        axes.set(title=curve.label, xlabel=x_label, ylabel=y_label, xlim=(0, 1), ylim=(0, 1), aspect="equal")
        condition = f"{result.mass.name} = {transport.conditions[0]:.4g} {result.mass.unit or ''}".strip()
        axes.text(0.95, 0.95, escape_mathtext(condition), ha="right", va="top", transform=axes.transAxes)
        subplots.append(TriangleSubplot(axes, result))
    return figure, subplots


def add_colorbar(axes: Axes, mappable: ScalarMappable, label: str, row_index: int) -> None:
    """Add a color bar in the empty half of `axes`, as row `row_index` from the top."""
    bar_axes = axes.inset_axes((0.5, 0.78 - 0.15 * row_index, 0.41, 0.025))
    colorbar = Colorbar(bar_axes, mappable, orientation="horizontal")
    colorbar.minorticks_off()
    bar_axes.tick_params(labelsize=10, length=3, pad=2, direction="out", top=False)
    bar_axes.set_title(label, fontsize=10, pad=3)


def plot_arrows(subplot: TriangleSubplot, marked_mask: np.ndarray, note: str) -> None:
    """Draw the displacement field over the background's density, and circle the arrows in `marked_mask`."""
    axes = subplot.axes
    transport = get_transport(subplot.result)
    if transport.density is not None:
        edges = np.linspace(0, 1, len(transport.density) + 1)
        density = np.ma.masked_less_equal(transport.density.T, 0)
        mesh = axes.pcolormesh(
            edges, edges, density, cmap=DENSITY_COLORMAP, norm=LogNorm(1e-4, 1), rasterized=True
        )
        add_colorbar(axes, mesh, "Fraction of background jets", 1)
    displacements = transport.end - transport.start
    arrows = axes.quiver(
        *transport.start.T,
        *displacements.T,
        np.linalg.norm(displacements, axis=1),
        angles="xy",
        scale_units="xy",
        scale=1 / ARROW_LENGTH_FRACTION,
        cmap=ARROW_COLORMAP,
        clim=(0, 1),
        width=0.006,
        zorder=2,
    )
    add_colorbar(axes, arrows, f"Displacement (drawn at {100 * ARROW_LENGTH_FRACTION:g} %)", 0)
    axes.plot(*transport.start[marked_mask].T, "o", markersize=9, markerfacecolor="none", color=MARKED_COLOR)
    axes.text(
        0.95, 0.5, note, ha="right", va="top", fontsize=10, color=MARKED_COLOR, transform=axes.transAxes
    )
