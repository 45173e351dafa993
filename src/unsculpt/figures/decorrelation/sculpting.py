"""The background's spectra after the cuts at the working points, and their ratios to that without a cut."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import AutoMinorLocator, MaxNLocator

from unsculpt.evaluation.results import CutMetrics, EvaluationResult, MassSpectrum
from unsculpt.evaluation.spectrum_ratios import SpectrumRatio, compute_spectrum_ratio
from unsculpt.figures.curves import build_curves, format_score_label
from unsculpt.figures.decorrelation.blind_window import shade_blind_window
from unsculpt.figures.layout import add_legend, create_ratio_subplots
from unsculpt.figures.style import (
    BAND_COLOR,
    RAW_COLOR,
    escape_mathtext,
    format_axis_label,
    get_line_style,
    get_sequential_colors,
    plot_histogram,
)

# The map's uncertainty grows with the rejection, so the bands of the tightest cuts enclose the others.
BAND_STYLES: tuple[dict[str, Any], ...] = (
    {"facecolor": "#f4f4f4", "edgecolor": "#c8c8c8", "hatch": "////"},
    {"facecolor": "#d0d0d0"},
)
# With fewer passing jets per bin than this, noisy steps would hide the other spectra, so points are drawn.
MIN_STEP_COUNT = 4
MIN_RATIO_SPAN = 0.05


def plot_sculpting(result: EvaluationResult) -> Figure:
    """Draw one row for each discriminant: the raw version on the left, and any flat version on the right."""
    curves = build_curves({"result": result})
    figure, panels = create_ratio_subplots(len(result.discriminants) * len(curves), len(curves))
    edges = result.mass.edges
    bin_width = f"{edges[1] - edges[0]:.3g} {escape_mathtext(result.mass.unit or '')}".strip()
    for row_index, score_name in enumerate(result.discriminants):
        row = panels[row_index * len(curves) :][: len(curves)]
        for (axes, ratio_axes), curve in zip(row, curves, strict=True):
            _plot_cuts(axes, ratio_axes, result, curve.get_metrics(score_name).cuts)
            axes.set(title=curve.label, ylabel=f"Fraction of jets / {bin_width}", xlim=edges[[0, -1]])
            annotation = f"Cut on {format_score_label(result, score_name)}"
            axes.text(
                0.95, 0.95, annotation, ha="right", va="top", fontsize="small", transform=axes.transAxes
            )
            ratio_axes.set(
                xlabel=format_axis_label(result.mass.name, result.mass.unit), ylabel="Cut / no cut"
            )
    add_legend(figure)
    return figure


def _plot_cuts(axes: Axes, ratio_axes: Axes, result: EvaluationResult, cuts: list[CutMetrics]) -> None:
    edges = result.mass.edges
    total = result.background.counts
    axes.stairs(
        total / total.sum(), edges, fill=True, color=BAND_COLOR, zorder=0, label="Background without a cut"
    )
    ratio_axes.axhline(1, color=RAW_COLOR, linewidth=0.8)
    spectra = [(cut, cut.spectrum) for cut in cuts if cut.spectrum]
    ratios = {}
    for index, color in enumerate(get_sequential_colors(len(spectra))):
        cut, spectrum = spectra[index]
        label = f"{100 * cut.rejection:g} % rejection"
        style = {"color": color, **get_line_style(index)}
        _plot_spectrum(axes, edges, spectrum, label, style)
        if ratio := compute_spectrum_ratio(result, cut):
            ratios[label] = ratio
            # The shift keeps the error bars of different cuts apart.
            _plot_ratio(ratio_axes, ratio, (index - (len(spectra) - 1) / 2) * np.ptp(edges) / 200, style)
    axes.set_ylim(0, 1.2 * axes.dataLim.ymax)
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    _plot_map_bands(ratio_axes, ratios)
    _set_ratio_limits(ratio_axes)
    for target in (axes, ratio_axes):
        shade_blind_window(target, result, result.mass.name)
        # Ticks take most of the drawing time.
        target.yaxis.set_minor_locator(AutoMinorLocator(2))
        target.xaxis.set_minor_locator(AutoMinorLocator(2))


def _plot_spectrum(
    axes: Axes, edges: np.ndarray, spectrum: MassSpectrum, label: str, style: dict[str, Any]
) -> None:
    # An empty spectrum is drawn as zeros.
    weight_sum = spectrum.counts.sum() if spectrum.counts.sum() > 0 else np.inf
    fractions, errors = spectrum.counts / weight_sum, spectrum.errors / weight_sum
    filled_mask = fractions > 0
    if np.linalg.norm(errors) ** 2 * MIN_STEP_COUNT * len(fractions) > 1:
        centers = (edges[:-1] + edges[1:]) / 2
        style = style | {"linestyle": "none", "markersize": 3.5, "markeredgewidth": 0.7}
        points = (centers[filled_mask], fractions[filled_mask], errors[filled_mask])
        axes.errorbar(*points, elinewidth=0.5, zorder=0.9, **style)
    else:
        plot_histogram(axes, edges, fractions, errors, color=style["color"], linestyle=style["linestyle"])
    # The legend's entry combines the spectrum's line with the ratio's marker.
    axes.plot([], [], label=label, **style)


def _plot_ratio(axes: Axes, ratio: SpectrumRatio, shift: float, style: dict[str, Any]) -> None:
    positions = (ratio.lower_edges + ratio.upper_edges) / 2 + shift
    style = style | {"linestyle": "none", "markersize": 4.5}
    axes.errorbar(positions, ratio.values, ratio.errors, elinewidth=0.9, **style)
    axes.hlines(ratio.values, ratio.lower_edges, ratio.upper_edges, style["color"], linewidth=0.5)


def _plot_map_bands(axes: Axes, ratios: dict[str, SpectrumRatio]) -> None:
    """Draw the map's uncertainty around 1, for the tightest cuts that have one."""
    bands = [
        (label, ratio, ratio.map_errors) for label, ratio in ratios.items() if ratio.map_errors is not None
    ]
    for (label, ratio, errors), style in zip(reversed(bands), BAND_STYLES, strict=False):
        edges = np.column_stack([ratio.lower_edges, ratio.upper_edges]).ravel()
        half_widths = errors.repeat(2)
        axes.fill_between(
            edges,
            1 - half_widths,
            1 + half_widths,
            linewidth=0,
            zorder=0,
            label=f"Map uncertainty at {label.removesuffix(' rejection')}",
            **style,
        )


def _set_ratio_limits(axes: Axes) -> None:
    """Center the axis on 1, unless a ratio exceeds 2."""
    span = 1.15 * max(axes.dataLim.ymax - 1, 1 - axes.dataLim.ymin, MIN_RATIO_SPAN)
    axes.set_ylim(max(1 - span, -0.08 * span), 1 + span)
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
