"""Detection of a score's ties: rounding, saturation and discrete values."""

from typing import NamedTuple

import numpy as np

from unsculpt.core.sentinels import ValueCounts, is_first_value_saturated
from unsculpt.decorrelate.preprocessing.rounding import (
    EMPTY_GRID,
    FLOAT32_MANTISSA_BITS,
    GridParameters,
    detect_grid,
)

# A tie affects a cut if it has this many rows, and this fraction of the rows between it and the nearer end.
MIN_TIED_ROW_COUNT = 5
MIN_TAIL_FRACTION = 2e-3
# On a grid coarser than float32, a smaller tie can lie between two unoccupied values by chance.
MIN_ISOLATED_ROW_COUNT = 12
# Every value gets an interval, which then also spreads the values that the sample lacks, if there are
# at most this many values and at most this fraction of the rows is untied.
MAX_DISCRETE_VALUE_COUNT = 2**16
MAX_UNTIED_FRACTION = 0.1
# A probability within this many steps of 1 shows that a larger sample will saturate.
SATURATION_STEP_COUNT = 8
# The narrowest intervals at 0 and at 1 that the float64 log-odds of `ScoreEncoder` resolve.
MIN_WIDTH_AT_ZERO = 1e-25
MIN_WIDTH_AT_ONE = 2.0**-36


class TiedInterval(NamedTuple):
    """Scores in [start, stop] are spread over it, plus an exponential tail that points down if negative."""

    start: float
    stop: float
    tail_scale: float = 0.0


class ColumnTies(NamedTuple):
    """The ties of one column. An interval takes precedence over the grid."""

    grid: GridParameters
    intervals: np.ndarray  # (ties, 3): the fields of `TiedInterval`, sorted


NO_TIES = ColumnTies(EMPTY_GRID, np.empty((0, 3)))


def detect_ties(column: ValueCounts, is_probability: bool, is_class: bool) -> ColumnTies:
    """Find the ties of `column`, which holds no invalid values.

    `is_class` marks one of several class probabilities. On a fine grid its ties need no spreading, because
    the other classes distinguish those rows.
    """
    if len(column) < 2:
        return NO_TIES
    lower = _find_saturation(column, is_probability)
    upper = None if is_class and column.values[-1] == 1 else _find_saturation(column[::-1], is_probability)
    # A clipping limit need not lie on the grid.
    grid = detect_grid(column.values[bool(lower) : len(column) - bool(upper)])
    is_coarse = grid is not None and not grid.is_fine

    indices = _find_significant_ties(column)
    gaps = np.diff(column.values, prepend=-np.inf, append=np.inf)
    steps = grid.compute_steps(column.values[indices]) if grid else 0
    # The grid explains a tie only if an adjacent grid value occurs too.
    explained_mask = np.minimum(gaps[indices], gaps[indices + 1]) <= 1.5 * steps
    frequent_mask = column.counts[indices] >= MIN_TIED_ROW_COUNT
    if grid and grid.relative_step != 2.0**-FLOAT32_MANTISSA_BITS:
        frequent_mask &= explained_mask | (column.counts[indices] >= MIN_ISOLATED_ROW_COUNT)
    frequent_mask &= (indices >= bool(lower)) & (indices < len(column) - bool(upper))

    saturation_distance = SATURATION_STEP_COUNT * grid.relative_step if grid else 0
    is_near_one = is_probability and column.values[-1] > 1 - saturation_distance
    has_fine_ties = not is_class and (is_near_one or (frequent_mask & explained_mask).any())
    if not (frequent_mask & ~explained_mask).any():
        indices = indices[:0]
    elif not is_coarse and _is_mostly_tied(column):
        indices = np.arange(len(column))
    else:
        indices = indices[~explained_mask]

    intervals = _compute_intervals(column.values, indices, is_probability)
    if lower:
        intervals = np.vstack([lower, intervals[intervals[:, 1] > lower.stop]])
        intervals[1:, 0] = intervals[1:, 0].clip(min=lower.stop)
    if upper:
        intervals = np.vstack([intervals[intervals[:, 0] < upper.start], upper])
    return ColumnTies(grid if grid and (is_coarse or has_fine_ties) else EMPTY_GRID, intervals)


def _find_significant_ties(column: ValueCounts) -> np.ndarray:
    """Return the indices of the repeated values that hold `MIN_TAIL_FRACTION` of their tail."""
    indices = np.flatnonzero(column.counts > 1)
    counts = column.counts[indices]
    rows_below = indices + (counts - 1).cumsum() - (counts - 1)
    tail_sizes = np.minimum(rows_below + counts, column.counts.sum() - rows_below)
    return indices[counts >= MIN_TAIL_FRACTION * tail_sizes]


def _is_mostly_tied(column: ValueCounts) -> bool:
    untied_fraction = np.count_nonzero(column.counts == 1) / column.counts.sum()
    return bool(len(column) <= MAX_DISCRETE_VALUE_COUNT and untied_fraction <= MAX_UNTIED_FRACTION)


def _compute_intervals(values: np.ndarray, indices: np.ndarray, is_probability: bool) -> np.ndarray:
    """Return the intervals that extend halfway to the neighbors of `values[indices]`, shape (ties, 3)."""
    padded = np.pad(values, 1, mode="reflect", reflect_type="odd")
    edges = (padded[indices[:, None] + [0, 2]] + values[indices, None]) / 2
    return np.column_stack([edges.clip(0, 1) if is_probability else edges, np.zeros(len(indices))])


def _find_saturation(column: ValueCounts, is_probability: bool) -> TiedInterval | None:
    """Return the interval of the first value, in either order of `column`, if that is saturated.

    Its rows continue the distribution outwards. A narrow interval would leave a peak no smooth map resolves.
    """
    value, neighbor = column.values[:2]
    is_upper = value > neighbor
    is_at_bound = is_probability and value == float(is_upper)
    if not (is_at_bound or is_first_value_saturated(column)):
        return None
    midpoint = (value + neighbor) / 2
    scale = max(column[1:].compute_leading_span(int(column.counts[0])), abs(midpoint - value))
    # The interval includes the float32 copy of the value, which is what an export receives.
    edges = [midpoint, value, float(np.float32(value))]
    if not is_probability:
        return TiedInterval(min(edges), max(edges), scale if is_upper else -scale)
    # A uniform distribution up to 0 or 1 is an exponential tail in log-odds.
    if is_upper:
        return TiedInterval(min(*edges, 1 - MIN_WIDTH_AT_ONE), min(max(*edges, value + scale), 1))
    return TiedInterval(max(min(*edges, value - scale), 0), max(*edges, MIN_WIDTH_AT_ZERO))
