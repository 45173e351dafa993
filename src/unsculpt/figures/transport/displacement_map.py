"""The change of the displacement across the probability triangle."""

from collections.abc import Mapping

from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from unsculpt.evaluation.results import (
    DecorrelatorResult,
)
from unsculpt.figures.transport.triangle import add_colorbar, create_triangle_subplots, get_transport


def plot_displacement_map(results: Mapping[str, DecorrelatorResult]) -> Figure:
    """Draw one triangle for each decorrelator, on a common color scale."""
    figure, subplots = create_triangle_subplots(results)
    norm = LogNorm(1e-4, 1e-1, clip=True)
    for subplot in subplots:
        grid = get_transport(subplot.result).fine
        x, y = grid.points
        mesh = subplot.axes.tripcolor(x, y, grid.change, norm=norm, rasterized=True)
        add_colorbar(subplot.axes, mesh, "Change of the displacement", 0)
    return figure
