"""The colors, fonts and labels that all figures share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import mplhep
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex

from unsculpt.core.estimate import Estimate
from unsculpt.figures.options import FigureOptions

# Petroff's colors (arXiv:2107.02270), which stay distinct for color-blind readers. The grays come later
# than in matplotlib's order, since they resemble BAND_COLOR.
COLORS = tuple(
    to_hex(matplotlib.color_sequences["petroff10"][index]) for index in (0, 1, 2, 4, 3, 5, 6, 9, 7, 8)
)
RAW_COLOR = "black"
BAND_COLOR = "#d8d8d8"
# Curves differ in these too, so that they stay distinct in grayscale.
MARKERS = "os^DvPX<>p"
LINESTYLES = ("-", "--", ":", "-.", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)), (0, (1, 2.5)))
# The legend label and the color of each loss for sWeighted data.
LOSS_STYLES = {
    "labels": ("true labels", RAW_COLOR),
    "likelihood": ("likelihood", COLORS[0]),
    "constrained_mse": ("constrained MSE", COLORS[1]),
    "sweights": ("sWeights in the log-loss", COLORS[2]),
    "ignore": ("weights ignored", COLORS[3]),
}
LOSS_LINESTYLES = dict(zip(LOSS_STYLES, LINESTYLES, strict=False))
_RC_PARAMS = {
    "font.size": 13,
    "axes.labelsize": 14,
    "axes.titlesize": 14,
    "xtick.labelsize": 12,
    "ytick.labelsize": 12,
    "legend.fontsize": 11,
    "legend.title_fontsize": 11,
    "legend.handlelength": 3.2,
    # An explicit position spares matplotlib from measuring the tick labels for every title.
    "axes.titley": 1.0,
    # Longer tick labels would reach the axis label.
    "axes.formatter.limits": (-3, 6),
    "axes.unicode_minus": True,
    "xaxis.labellocation": "right",
    "yaxis.labellocation": "top",
    "axes.linewidth": 1.0,
    "lines.linewidth": 1.5,
    "lines.markersize": 3.5,
    "xtick.major.size": 7,
    "ytick.major.size": 7,
    "xtick.minor.size": 3.5,
    "ytick.minor.size": 3.5,
}


@contextmanager
def use_style(options: FigureOptions) -> Iterator[None]:
    """Apply `options.style` and ignore the user's matplotlibrc, so that figures are reproducible."""
    with matplotlib.style.context(["default", getattr(mplhep.style, options.style), _RC_PARAMS]):
        yield


def escape_mathtext(label: str) -> str:
    """Escape a user's `label`, so that matplotlib neither parses "$" nor hides it for a leading "_"."""
    prefix = "\u2009" if label.startswith("_") else ""
    return prefix + label.replace("$", r"\$")


def format_axis_label(name: str, unit: str | None) -> str:
    """Return "name [unit]", or only `name` if there is no unit."""
    return escape_mathtext(f"{name} [{unit}]" if unit else name)


def get_sequential_colors(color_count: int) -> list[str]:
    """Return colors for the steps of a quantity; `COLORS` denote methods."""
    return [to_hex(color) for color in matplotlib.colormaps["viridis"](np.linspace(0.72, 0, color_count))]


def get_line_style(index: int) -> dict[str, Any]:
    """Return the marker and the dash pattern of the curve `index`; open markers show those beneath them."""
    return {
        "marker": MARKERS[index % len(MARKERS)],
        "markersize": 5,
        "markerfacecolor": "none",
        "linestyle": LINESTYLES[index % len(LINESTYLES)],
    }


def get_component_style(index: int) -> dict[str, Any]:
    """Return the color and the dash pattern of a mass fit's component; the first of each is the total's."""
    return {
        "color": COLORS[1 + index % (len(COLORS) - 1)],
        "linestyle": LINESTYLES[1 + index % (len(LINESTYLES) - 1)],
    }


def unzip_estimates(estimates: Sequence[Estimate]) -> tuple[np.ndarray, np.ndarray]:
    """Return the values and the non-negative errors of `estimates`, as `Axes.errorbar` requires them."""
    values, errors = np.array(estimates, float).reshape(-1, 2).T
    return values, np.abs(errors)


def plot_histogram(
    axes: Axes, edges: np.ndarray, counts: np.ndarray, errors: np.ndarray, **style: Any
) -> None:
    """Draw `counts` as steps with error bars."""
    steps = axes.stairs(counts, edges, baseline=None, linewidth=1.4, **style)
    centers = (edges[:-1] + edges[1:]) / 2
    axes.vlines(
        centers, counts - errors, counts + errors, steps.get_edgecolor(), linewidth=1, zorder=steps.zorder
    )
