"""The test AUC against the number of training candidates, for each problem, model and loss."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unsculpt.figures.layout import add_legend, create_subplots
from unsculpt.figures.style import BAND_COLOR, LOSS_STYLES
from unsculpt.splot.results import AucStatistics, TrainingSizeResult

LOSS_MARKERS = dict(zip(LOSS_STYLES, "os^Dv", strict=True))
MODEL_TITLES = {"network": "network", "catboost": "CatBoost"}
PROBLEM_TITLES = {"one_sample": "Signal against background", "two_samples": "One signal against another"}


def plot_sweights_training_size(result: TrainingSizeResult) -> Figure:
    """Draw one column per scan: the AUC, and below it the gain over the sWeighted log-loss."""
    figure, grid = create_subplots(
        2, len(result.scans), height_ratios=[0.9, 0.55], sharex="col", sharey="row"
    )
    for (auc_axes, gain_axes), scan in zip(grid.T, result.scans, strict=True):
        auc_axes.axhline(scan.best_auc, color=BAND_COLOR, linestyle="--", label="best possible")
        gain_axes.axhline(0, color=LOSS_STYLES["sweights"][1], linewidth=1)
        _plot_losses(auc_axes, scan.sizes, scan.auc)
        _plot_losses(gain_axes, scan.sizes, scan.gain)
        auc_axes.set_title(f"{PROBLEM_TITLES[scan.problem]}, {MODEL_TITLES[scan.model]}")
        gain_axes.set(xscale="log", xlabel="Training candidates")
        gain_axes.set_xticks(scan.sizes, [f"{size:,}" for size in scan.sizes])
        gain_axes.set_xticks([], minor=True)
    grid[0, 0].set_ylabel("Test AUC, true labels")
    grid[1, 0].set_ylabel("AUC gain")
    add_legend(figure)
    return figure


def _plot_losses(axes: Axes, sizes: list[int], statistics_by_loss: dict[str, AucStatistics]) -> None:
    for loss, statistics in statistics_by_loss.items():
        label, color = LOSS_STYLES[loss]
        mean, deviation = statistics.mean, statistics.deviation
        axes.plot(sizes, mean, color=color, marker=LOSS_MARKERS[loss], label=label)
        axes.fill_between(sizes, mean - deviation, mean + deviation, color=color, alpha=0.2, linewidth=0)
