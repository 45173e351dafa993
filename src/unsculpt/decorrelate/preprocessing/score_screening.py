"""The checks of a fit's score columns: their range, their sentinels, and whether they can be classes."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from unsculpt.core.sentinels import ValueCounts, find_score_sentinels
from unsculpt.decorrelate.options import DecorrelatorOptions
from unsculpt.decorrelate.preprocessing.input_validation import (
    FINITE_LIMITS,
    PROBABILITY_LIMITS,
    InputValidator,
    add_float32_copies,
    compute_nonzero_mask,
)
from unsculpt.decorrelate.preprocessing.rounding import detect_grid
from unsculpt.errors import InputError

# Scores are not probabilities if more than this fraction, with more distinct values than sentinels can
# explain, lies outside [0, 1] by more than the tolerance.
MAX_OUT_OF_RANGE_FRACTION = 0.01
MAX_SENTINEL_COUNT = 20
RANGE_TOLERANCE = 0.01
# Columns are not classes if more rows than both of these limits have a sum above 1, beyond rounding,
MAX_EXCESS_ROW_COUNT = 2
MAX_EXCESS_FRACTION = 1e-4
# unless this fraction of the rows has the same sum, which independent discriminants do not.
MIN_NORMALIZED_FRACTION = 0.99


class ScreenedScores(NamedTuple):
    """The result of `screen_scores`."""

    validator: InputValidator
    valid_mask: np.ndarray  # (N,)
    columns: list[ValueCounts]  # the valid values of each column
    sentinels: list[list[float]]  # those that occur in each column


def screen_scores(scores: Tensor, options: DecorrelatorOptions) -> ScreenedScores:
    """Find the invalid values of `scores`, shape (K, N), with one sort of each column."""
    is_probability = options.score_kind == "probability"
    if is_probability:
        _check_probability_range(scores)
    low, high = PROBABILITY_LIMITS if is_probability else FINITE_LIMITS
    columns, sentinels, occurring_sentinels = [], [], []
    for values in scores.numpy():
        values = values[(values >= low) & (values <= high)]
        column = ValueCounts.from_column(values.clip(0, 1) if is_probability else values)
        excluded = find_score_sentinels(column) if options.sentinels is None else list(options.sentinels)
        sentinels.append(add_float32_copies(excluded))
        columns.append(column.exclude_values(sentinels[-1]))
        occurring_sentinels.append(
            [value for value in excluded if np.isin(column.values, add_float32_copies([value])).any()]
        )
    validator = InputValidator.from_sentinels(
        sentinels, np.full(len(scores), low), np.full(len(scores), high)
    )
    valid_mask = validator(scores)
    if is_probability and options.has_classes(len(scores)):
        valid_mask &= compute_nonzero_mask(scores)
        _check_class_sums(scores.sum(dim=0)[valid_mask].numpy(), columns)
    return ScreenedScores(validator, valid_mask.numpy(), columns, occurring_sentinels)


def _check_class_sums(sums: np.ndarray, columns: list[ValueCounts]) -> None:
    """Raise `InputError` unless the row `sums` of `columns` can be those of some of one tagger's classes."""
    max_excess_count = max(MAX_EXCESS_ROW_COUNT, MAX_EXCESS_FRACTION * len(sums))
    if np.count_nonzero(sums > 1 + RANGE_TOLERANCE) <= max_excess_count:
        return
    grids = filter(None, (detect_grid(column.values) for column in columns))
    tolerance = RANGE_TOLERANCE + sum(grid.min_step + grid.relative_step for grid in grids) / 2
    excess_count = np.count_nonzero(sums > 1 + tolerance)
    if excess_count <= max_excess_count:
        return
    median = np.median(sums)
    if median >= 1 - tolerance and np.mean(np.abs(sums - median) <= tolerance) >= MIN_NORMALIZED_FRACTION:
        return
    raise InputError(
        f"the {len(columns)} score columns cannot be class probabilities: their sum exceeds 1 in "
        f"{excess_count} of {len(sums)} rows (max {sums.max():.3g}); for separate discriminants, "
        "pass joint=False (--separate)"
    )


def _check_probability_range(scores: Tensor) -> None:
    """Raise `InputError` if `scores` has more values outside [0, 1] than sentinels can explain."""
    outside = scores[((scores - 0.5).abs() > 0.5 + RANGE_TOLERANCE) & scores.isfinite()]
    is_frequent = len(outside) > MAX_OUT_OF_RANGE_FRACTION * scores.numel()
    if is_frequent and len(outside.unique()) > MAX_SENTINEL_COUNT:
        raise InputError(
            f"score_kind='probability' requires scores in [0, 1], got {len(outside)} values outside it "
            f"(min {outside.min():.3g}, max {outside.max():.3g}); use score_kind='logit' or 'real'"
        )
