"""The displacement field, with rapidly changing arrows marked."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from unsculpt.evaluation.results import (
    DecorrelatorResult,
)
from unsculpt.figures.transport.triangle import create_triangle_subplots, get_transport, plot_arrows


def plot_quiver(results: Mapping[str, DecorrelatorResult]) -> Figure:
    """Draw each decorrelator's arrows, and mark those that change more than any of its reference map."""
    figure, subplots = create_triangle_subplots(results)
    for subplot in subplots:
        reference = _find_reference(subplot.result, results)
        rapid_mask = get_transport(subplot.result).change > get_transport(reference).largest_change
        note = (
            ""
            if reference is subplot.result
            else f"Circled: {np.count_nonzero(rapid_mask)} that\nchange rapidly"
        )
        plot_arrows(subplot, rapid_mask, note)
    return figure


def _find_reference(
    result: DecorrelatorResult, results: Mapping[str, DecorrelatorResult]
) -> DecorrelatorResult:
    """Return the first Cnots result with the target of `result`, or else `result` itself."""
    for candidate in results.values():
        if candidate.method == "cnots" and candidate.target == result.target:
            return candidate
    return result
