"""The axes of the figures that show a fitted bump's significance against the mass."""

from matplotlib.axes import Axes

from unsculpt.evaluation.results import (
    MassAxis,
)
from unsculpt.figures.style import (
    BAND_COLOR,
    format_axis_label,
)

# The y axis is logarithmic beyond this pull.
MAX_LINEAR_PULL = 5
PULL_TICKS = (-500, -100, -20, -5, -2, 0, 2, 5, 20, 100, 500)


def set_scan_axes(axes: Axes, mass: MassAxis) -> None:
    """Add the band, the scale and the labels; the curves must be drawn first."""
    if not axes.lines:
        axes.text(0.5, 0.8, "too few jets pass the cut", ha="center", transform=axes.transAxes)
    axes.axhspan(-2, 2, color=BAND_COLOR, alpha=0.6, linewidth=0, label="\u00b12 standard errors")
    axes.set_yscale("symlog", linthresh=MAX_LINEAR_PULL, linscale=1.5)
    limit = max(MAX_LINEAR_PULL, 1.3 * abs(axes.dataLim.ymin), 1.3 * axes.dataLim.ymax)
    axes.set_yticks(PULL_TICKS, [str(tick).replace("-", "\u2212") for tick in PULL_TICKS])
    axes.set_yticks([], minor=True)
    axes.set(
        xlabel=format_axis_label(mass.name, mass.unit),
        ylabel="Significance of the fitted signal",
        ylim=(-limit, limit),
    )
