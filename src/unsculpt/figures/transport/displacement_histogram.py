"""The distribution of the change of the displacement."""

from collections.abc import Mapping

from matplotlib.figure import Figure

from unsculpt.evaluation.results import (
    DecorrelatorResult,
)
from unsculpt.figures.curves import (
    build_flat_curves,
)
from unsculpt.figures.layout import add_legend, create_subplots
from unsculpt.figures.style import (
    plot_histogram,
)
from unsculpt.figures.transport.triangle import get_transport


def plot_displacement_histogram(results: Mapping[str, DecorrelatorResult]) -> Figure:
    """Draw one histogram for each decorrelator."""
    figure, ((axes,),) = create_subplots(1, 1, width_inches=7)
    for curve, result in zip(build_flat_curves(results), results.values(), strict=True):
        histogram = get_transport(result).histogram
        style = {key: curve.style[key] for key in ("color", "linestyle")}
        plot_histogram(axes, histogram.edges, histogram.counts, histogram.errors, label=curve.label, **style)
    axes.set(
        xscale="log", yscale="log", xlabel="Change of the displacement", ylabel="Grid points", xlim=(1e-5, 1)
    )
    axes.set_ylim(bottom=0.5)
    add_legend(figure)
    return figure
