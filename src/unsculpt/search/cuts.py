"""The cut that gives a background rejection."""

from dataclasses import dataclass

import numpy as np

from unsculpt.core.results import Float
from unsculpt.errors import InputError
from unsculpt.search.score_histogram import ScoreHistogram

# The replicas are evaluated for the jets that pass a cut with this multiple of the background efficiency.
# To move any other jet across the cut, a replica would have to change the pass rate by that factor.
REPLICA_EFFICIENCY_FACTOR = 4


@dataclass(frozen=True)
class Cut:
    """A working point. Its values are signed so that signal lies above them."""

    rejection: float
    value: float
    # The replicas skip the jets whose nominal value is below this; NaN stands for none.
    replica_threshold: Float


def find_cut(background: ScoreHistogram, rejection: float) -> Cut:
    """Return the weighted quantile of the `background`, in which unscored jets rank lowest."""
    value = background.compute_quantile(rejection)
    if value == -np.inf:
        raise InputError(
            "--rejection must exceed the unscored fraction of the background inside --range, "
            f"{background.weights[0] / background.weights.sum():.4g}, got {rejection:g}; "
            "the range may exceed the model's supported range"
        )
    if value == background.maxima[-1]:
        raise InputError(f"no background jet passes the cut of --rejection {rejection:g}; lower it")
    level = 1 - REPLICA_EFFICIENCY_FACTOR * (1 - rejection)
    return Cut(rejection, value, background.compute_quantile(level) if level > 0 else np.nan)
