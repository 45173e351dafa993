"""The tightest cut that ties allow.

Rows that agree in every hashed value pass or fail a cut together, which adds variance to its pass rate.
"""

import numpy as np
import torch

from unsculpt.core.weighted_stats import compute_equal_population_edges
from unsculpt.decorrelate.preprocessing.hashing import hash_rows

REJECTIONS = (0.5, 0.9, 0.95, 0.99, 0.999, 0.9999)
BIN_COUNT = 20
MIN_PASSING_ROW_COUNT = 5
# Ties limit a cut if they add this fraction to the Poisson variance of its pass count in any bin, and
# that estimate rests on at least this many pairs of equal rows.
MAX_EXCESS_VARIANCE = 0.1
MIN_PAIR_COUNT = 10


def compute_tie_limit(scores: np.ndarray, keys: np.ndarray, directions: np.ndarray) -> float | None:
    """Return the last of `REJECTIONS` before the first that ties limit, or 0; None if they limit none.

    `scores` has shape (K, N). `keys`, shape (C, N), holds the conditions, and the tie key if there is one.
    """
    bin_indices = np.searchsorted(compute_equal_population_edges(keys[0], BIN_COUNT), keys[0]).astype(
        np.uint8
    )
    bins = np.split(np.argsort(bin_indices, kind="stable"), np.bincount(bin_indices).cumsum()[:-1])
    pass_rates = [1 - value for value in REJECTIONS if (1 - value) * keys.shape[1] >= MIN_PASSING_ROW_COUNT]
    allowed_count = len(pass_rates)
    for row_indices in filter(len, bins):
        rows = np.vstack([scores.take(row_indices, axis=1), keys.take(row_indices, axis=1)])
        for column, direction in zip(rows, directions, strict=False):
            allowed_count = _count_allowed_cuts(-direction * column, rows, pass_rates[:allowed_count])
    return None if allowed_count == len(pass_rates) else (0.0, *REJECTIONS)[allowed_count]


def _count_allowed_cuts(values: np.ndarray, rows: np.ndarray, pass_rates: list[float]) -> int:
    """Return the number of leading `pass_rates` that ties allow in one bin, where low `values` pass."""
    sorted_values = np.sort(values)
    for index, pass_rate in enumerate(pass_rates):
        pass_count = pass_rate * len(values)
        cut = sorted_values[int(pass_count)]
        tied_mask = values == cut
        if (tied_count := np.count_nonzero(tied_mask)) < 2:
            continue
        probability = (pass_count - np.searchsorted(sorted_values, cut)) / tied_count
        group_sizes = np.unique(hash_rows(torch.from_numpy(rows[:, tied_mask])).numpy(), return_counts=True)[
            1
        ]
        pair_count = (group_sizes * (group_sizes - 1)).sum() / 2
        excess_variance = 2 * pair_count * probability * (1 - probability)
        if pair_count >= MIN_PAIR_COUNT and excess_variance > MAX_EXCESS_VARIANCE * pass_count:
            return index
    return len(pass_rates)
