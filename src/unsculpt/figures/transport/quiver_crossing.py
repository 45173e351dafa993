"""The displacement field, with crossing arrows marked."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from unsculpt.evaluation.results import (
    DecorrelatorResult,
)
from unsculpt.figures.transport.triangle import create_triangle_subplots, get_transport, plot_arrows


def plot_quiver_crossing(results: Mapping[str, DecorrelatorResult]) -> Figure:
    """Draw each decorrelator's arrows, and mark those that cross another."""
    figure, subplots = create_triangle_subplots(results)
    for subplot in subplots:
        crossing_mask = get_transport(subplot.result).crossing
        plot_arrows(subplot, crossing_mask, f"Circled: {np.count_nonzero(crossing_mask)} that\ncross another")
    return figure
