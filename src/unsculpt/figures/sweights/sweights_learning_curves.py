"""A network's training loss and test AUC by epoch, for each loss."""

import numpy as np
from matplotlib.figure import Figure

from unsculpt.figures.layout import add_legend, create_subplots
from unsculpt.figures.style import BAND_COLOR, LOSS_LINESTYLES, LOSS_STYLES
from unsculpt.splot.results import LearningCurves


def plot_sweights_learning_curves(result: LearningCurves) -> Figure:
    """Draw the training loss on the left, and the test AUC with its standard error on the right."""
    figure, grid = create_subplots(1, 2)
    loss_axes, auc_axes = grid[0]
    loss_axes.axhline(0, color=BAND_COLOR)
    auc_axes.axhline(result.best_auc, color=BAND_COLOR, linestyle="--", label="best possible")
    for loss, history in result.history.items():
        label, color = LOSS_STYLES[loss]
        style = {"color": color, "linestyle": LOSS_LINESTYLES[loss]}
        epochs = range(1, len(history) + 1)
        aucs = np.array([metrics.auc for metrics in history])
        errors = np.array([metrics.auc_error for metrics in history])
        loss_axes.plot(epochs, [metrics.loss for metrics in history], label=label, **style)
        auc_axes.plot(epochs, aucs, **style)
        auc_axes.fill_between(epochs, aucs - errors, aucs + errors, color=color, alpha=0.25, linewidth=0)
    loss_axes.set_yscale("symlog", linthresh=1)
    loss_axes.set(
        xlabel="Epoch", ylabel="Training loss", title=f"{result.size} toy candidates, no early stop"
    )
    auc_axes.set(xlabel="Epoch", ylabel="Test AUC, true labels")
    add_legend(figure)
    return figure
