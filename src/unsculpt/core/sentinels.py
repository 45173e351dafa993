"""Detection of sentinels, which stand for "not computed", and of saturation.

Both are spikes: values held by far more rows than their neighbors. A spike that the other values approach
at an end of the range is saturation. One that lies apart from them, or inside their range, is a sentinel.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

# The codes that experiments write; -99968 is -99999 stored with 10 mantissa bits.
SENTINEL_CODES = (-99999, -99968, -9999, -1000, -999, -100, -99, -10, -9, -1, 99, 999, 9999, 99999)
MAX_SENTINELS_PER_END = 4
MIN_SPIKE_ROW_COUNT = 5
# Distinct values that a column needs besides a known code, and besides any other spike.
MIN_NEIGHBORS_OF_CODE = 2
MIN_NEIGHBORS_OF_SPIKE = 4
NEIGHBOR_COUNT = 10
# The gap to the next value, in units of the median gap between the following ones.
MIN_SPIKE_GAP = 8
MIN_SINGLE_CODE_GAP = 30
# The same gap in units of the mean gap between the following rows, which saturation exceeds by chance
# with a probability below 1e-6.
MIN_SPIKE_ROW_GAP = 30
# The same gap as a fraction of a score's range; a smaller one results from flushing tiny values to zero.
MIN_RELATIVE_SCORE_GAP = 0.005
# The row count of a spike, relative to the largest among its neighbors.
MIN_SATURATION_RATIO = 3
MIN_INTERIOR_RATIO = 8
MAX_INTERIOR_SENTINEL_COUNT = 8
# A column is discrete if most rows have values that each hold at least this fraction of the rows.
DISCRETE_VALUE_FRACTION = 2e-3


@dataclass(frozen=True)
class ValueCounts:
    """The distinct finite values of a column in sorted order, and the number of rows that hold each."""

    values: np.ndarray
    counts: np.ndarray

    @classmethod
    def from_column(cls, column: np.ndarray) -> Self:
        values, counts = np.unique(column[np.isfinite(column)], return_counts=True)
        return cls(values.astype(float, copy=False), counts)  # differences of unsigned integers would wrap

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, selection: slice | np.ndarray) -> Self:
        return type(self)(self.values[selection], self.counts[selection])

    def exclude_values(self, values: list[float]) -> Self:
        return self[~np.isin(self.values, values)] if values else self

    def compute_leading_span(self, row_count: int) -> float:
        """Return the distance from the first value to that of the row with index `row_count`, or the last."""
        last_index = np.searchsorted(self.counts[: row_count + 1].cumsum(), row_count, side="right")
        return float(abs(self.values[min(int(last_index), len(self) - 1)] - self.values[0]))


def find_sentinels(column: np.ndarray, any_spike: bool) -> list[float]:
    """Return the values at either end of `column`, shape (N,), that are isolated from their neighbors.

    A known code always qualifies. Another value qualifies if it is repeated and `any_spike` is set.
    """
    if not any_spike and not np.isin(column, SENTINEL_CODES).any():
        return []  # saves the sort
    return _find_isolated_sentinels(ValueCounts.from_column(column), 0 if any_spike else np.inf)


def find_score_sentinels(column: ValueCounts) -> list[float]:
    """Return the sentinels of a score, sorted: known codes, and spikes apart from its range or inside it."""
    if len(column) < 2 or column.counts.max() < MIN_SPIKE_ROW_COUNT:
        return sorted(_find_isolated_sentinels(column, np.inf))
    is_discrete = _is_discrete(column)
    gaps = np.diff(column.values)
    if is_discrete and np.median(gaps) > 1.5 * gaps.min():
        min_gap = np.inf  # irregular discrete values may have gaps of any size
    else:
        low, high = column.values[[len(column) // 20, -1 - len(column) // 20]]
        min_gap = MIN_RELATIVE_SCORE_GAP * (high - low)
    isolated = _find_isolated_sentinels(column, min_gap)
    interior = [] if is_discrete else _find_interior_sentinels(column.exclude_values(isolated))
    return sorted([*isolated, *interior])


def is_first_value_saturated(column: ValueCounts) -> bool:
    """Return whether the first value of `column`, which holds no sentinels, is a spike."""
    neighbor_count = column.counts[1 : NEIGHBOR_COUNT + 1].max(initial=0)
    return bool(column.counts[0] >= max(MIN_SPIKE_ROW_COUNT, MIN_SATURATION_RATIO * neighbor_count))


def add_codes_outside(sentinels: list[float], low: float, high: float) -> list[float]:
    """Return `sentinels` and the known codes outside [low, high], sorted.

    A file that is scored later can hold codes that the fitted rows did not.
    """
    return sorted({*sentinels, *(code for code in SENTINEL_CODES if not low <= code <= high)})


def _is_discrete(column: ValueCounts) -> bool:
    """Return whether most rows are tied, apart from the most frequent values, which may be spikes."""
    if len(column) <= 2 * MAX_INTERIOR_SENTINEL_COUNT:
        return True
    counts = np.partition(column.counts, -MAX_INTERIOR_SENTINEL_COUNT)[:-MAX_INTERIOR_SENTINEL_COUNT]
    frequent_mask = counts >= max(MIN_SPIKE_ROW_COUNT, DISCRETE_VALUE_FRACTION * counts.sum())
    return bool(2 * counts[frequent_mask].sum() > counts.sum())


def _find_isolated_sentinels(column: ValueCounts, min_gap: float) -> list[float]:
    """Return the sentinels at both ends; one that is not a known code needs a gap larger than `min_gap`."""
    return [*_find_leading_sentinels(column, min_gap), *_find_leading_sentinels(column[::-1], min_gap)]


def _find_leading_sentinels(column: ValueCounts, min_gap: float) -> list[float]:
    sentinels: list[float] = []
    for index in reversed(range(min(MAX_SENTINELS_PER_END, len(column) - MIN_NEIGHBORS_OF_CODE))):
        value = float(column.values[index])
        is_spike = column.counts[index] >= MIN_SPIKE_ROW_COUNT
        is_candidate = value in SENTINEL_CODES or (is_spike and np.isfinite(min_gap))
        # A candidate beyond a sentinel is apart from the valid values too.
        if is_candidate and (sentinels or _is_first_value_isolated(column[index:], min_gap)):
            sentinels.insert(0, value)
    return sentinels


def _is_first_value_isolated(column: ValueCounts, min_gap: float) -> bool:
    gap, *next_gaps = np.abs(np.diff(column.values[: NEIGHBOR_COUNT + 2]))
    if column.counts[0] < MIN_SPIKE_ROW_COUNT:
        return bool(gap > MIN_SINGLE_CODE_GAP * np.median(next_gaps))
    if column.values[0] not in SENTINEL_CODES:
        if gap <= min_gap or len(next_gaps) + 1 < MIN_NEIGHBORS_OF_SPIKE:
            return False
        # The logit of a rounded probability approaches saturation in tied values with growing gaps.
        gap_ratios = np.divide(next_gaps[1:], next_gaps[:-1])[:MIN_NEIGHBORS_OF_SPIKE]
        if (gap_ratios < 0.95).all() and column.counts[1:MIN_NEIGHBORS_OF_SPIKE].min() > 1:
            return False
    row_count = max(int(column.counts[0]), NEIGHBOR_COUNT)
    row_gap = column[1:].compute_leading_span(row_count) / row_count
    return bool(gap > max(MIN_SPIKE_GAP * np.median(next_gaps), MIN_SPIKE_ROW_GAP * row_gap))


def _find_interior_sentinels(column: ValueCounts) -> list[float]:
    """Return the spikes between the ends, unless many values are similar ones, as in a ratio of integers."""
    indices = 1 + np.flatnonzero(column.counts[1:-1] > 1)
    padded_counts = np.pad(column.counts, NEIGHBOR_COUNT)
    neighbor_counts = np.ones(len(indices), int)
    for offset in (*range(-NEIGHBOR_COUNT, 0), *range(1, NEIGHBOR_COUNT + 1)):
        np.maximum(neighbor_counts, padded_counts[indices + NEIGHBOR_COUNT + offset], out=neighbor_counts)
    ratios = column.counts[indices] / neighbor_counts
    typical_ratio = np.sort(ratios)[:-MAX_INTERIOR_SENTINEL_COUNT].max(initial=1)
    return column.values[indices[ratios >= MIN_INTERIOR_RATIO * typical_ratio]].tolist()
