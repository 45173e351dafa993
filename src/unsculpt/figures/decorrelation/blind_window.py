"""The mark of a blind window on a figure's axis."""

from matplotlib.axes import Axes

from unsculpt.evaluation.results import EvaluationResult


def shade_blind_window(axes: Axes, result: EvaluationResult, variable: str) -> None:
    """Hatch the blind window of `result` if it applies to `variable`, which is on the x axis."""
    window = result.blind_window
    if window and window.variable == variable:
        limits = axes.get_xlim()
        axes.axvspan(
            window.low,
            window.high,
            facecolor="white",
            edgecolor="gray",
            hatch="//",
            label="blinded",
            zorder=4,
        )
        axes.set_xlim(limits)
