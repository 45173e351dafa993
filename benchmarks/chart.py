"""The figure of flatness against fit time."""

from pathlib import Path

from decorrelators import DecorrelatorResult

from unsculpt.figures.layout import add_legend, create_subplots
from unsculpt.figures.options import FigureOptions
from unsculpt.figures.style import BAND_COLOR, COLORS, use_style

MARKERS = "osD^vP"


def plot_flatness_against_time(results_by_benchmark: dict[str, list[DecorrelatorResult]], path: Path) -> None:
    """Write a figure with one panel per benchmark to `path`."""
    methods = list(
        dict.fromkeys(result.method for results in results_by_benchmark.values() for result in results)
    )
    with use_style(FigureOptions()):
        figure, axes_grid = create_subplots(1, len(results_by_benchmark))
        figure.set_figwidth(max(figure.get_figwidth(), 8))
        for axes, (name, results) in zip(axes_grid.flat, results_by_benchmark.items(), strict=True):
            axes.axhline(1, color=BAND_COLOR, linewidth=3, label="independence")
            for result in results:
                method_index = methods.index(result.method)
                color = COLORS[method_index % len(COLORS)]
                is_shortened = result.extrapolated_fit_seconds is not None
                axes.plot(
                    result.fit_seconds,
                    result.chi2_per_ndf,
                    color=color,
                    marker=MARKERS[method_index % len(MARKERS)],
                    markersize=9,
                    linestyle="",
                    label=f"{result.method} (shortened)" if is_shortened else result.method,
                )
                if is_shortened:
                    label = f"{result.method}, full schedule (extrapolated)"
                    axes.axvline(result.extrapolated_fit_seconds, color=color, linestyle=":", label=label)
            axes.set(
                xscale="log",
                yscale="log",
                xlabel="Fit time [s]",
                ylabel=r"$\chi^2$/ndf",
                title=name.replace("_", " "),
            )
        add_legend(figure)
        figure.savefig(path, dpi=90)
