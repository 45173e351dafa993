"""The training and validation losses of a classifier from `train`."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from unsculpt.figures.layout import add_legend, create_wrapped_subplots
from unsculpt.figures.style import BAND_COLOR, COLORS, LOSS_STYLES
from unsculpt.splot.classifiers.results import ClassifierResult


def plot_classifier_losses(result: ClassifierResult) -> Figure:
    """Draw one subplot per fold."""
    figure, all_axes = create_wrapped_subplots(len(result.folds))
    for fold_index, (axes, curves) in enumerate(zip(all_axes, result.folds, strict=True)):
        steps = np.arange(1, len(curves.training) + 1)
        marker = "o" if len(steps) < 30 else None
        axes.plot(steps, curves.training, color=COLORS[0], marker=marker, label="training")
        axes.plot(
            steps, curves.validation, color=COLORS[1], marker=marker, linestyle="--", label="validation"
        )
        axes.axvline(steps[curves.validation.argmin()], color=BAND_COLOR, zorder=0, label="stored")
        axes.set(xlabel=result.step_name, ylabel=f"Loss: {LOSS_STYLES[result.loss][0]}")
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
        if len(result.folds) > 1:
            axes.set_title(f"Without fold {fold_index}")
    add_legend(figure)
    return figure
