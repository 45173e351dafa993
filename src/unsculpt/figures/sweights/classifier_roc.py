"""The sWeighted ROC curves of a classifier from `train`."""

from itertools import cycle

from matplotlib.figure import Figure

from unsculpt.figures.layout import add_legend, create_subplots
from unsculpt.figures.style import BAND_COLOR, COLORS, LINESTYLES, escape_mathtext
from unsculpt.splot.classifiers.results import ClassifierResult


def plot_classifier_roc(result: ClassifierResult) -> Figure:
    """Draw each component against all others. Negative weights can take a curve outside the unit square."""
    figure, grid = create_subplots(1, 1)
    axes = grid[0, 0]
    axes.plot([0, 1], [1, 0], color=BAND_COLOR, linestyle="--")
    for (name, curve), color, linestyle in zip(result.roc_curves.items(), cycle(COLORS), cycle(LINESTYLES)):
        label = escape_mathtext(f"{name}: AUC {curve.auc.value:.3f} ± {curve.auc.error:.3f}")
        axes.plot(curve.efficiency, 1 - curve.other_efficiency, color=color, linestyle=linestyle, label=label)
    axes.set(
        xlabel="sWeighted efficiency",
        ylabel="Rejection of the other components",
        title=f"{result.test_count} held-out candidates",
    )
    add_legend(figure)
    return figure
