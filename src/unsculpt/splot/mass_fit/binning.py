"""The fit range as the unit interval, and its fine bins.

Shapes are functions of the position u = (mass - low) / (high - low), which makes every initial
value and limit independent of the mass unit. The likelihood is summed over fine bins of u. They are
much narrower than any structure of a shape, so no information is lost, and the cost of a fit does
not depend on the number of candidates.
"""

from collections.abc import Iterator, Sequence

import numpy as np

# Part of the stored format: a saved fit holds one sum per bin, and its shapes are normalized on these bins.
BIN_COUNT = 4096
BIN_CENTERS = (np.arange(BIN_COUNT) + 0.5) / BIN_COUNT
BIN_EDGES = np.linspace(0, 1, BIN_COUNT + 1)

# Arrays of this many rows stay in the processor's cache, where NumPy is several times as fast.
BLOCK_SIZE = 2**14

Ranges = Sequence[tuple[float, float]]


def to_unit_interval(mass: np.ndarray, low: float, high: float, excluded_ranges: Ranges = ()) -> np.ndarray:
    """Return the position of each of `mass`, shape (N,), in [low, high].

    It is NaN outside that range and in `excluded_ranges`. All limits are inclusive.
    """
    in_range_mask = (mass >= low) & (mass <= high)
    for excluded_low, excluded_high in excluded_ranges:
        in_range_mask &= (mass < excluded_low) | (mass > excluded_high)
    positions = mass - low
    positions /= high - low
    positions[~in_range_mask] = np.nan
    return positions


def iterate_row_blocks(row_count: int) -> Iterator[slice]:
    """Yield consecutive slices of at most `BLOCK_SIZE` rows."""
    return (slice(start, start + BLOCK_SIZE) for start in range(0, row_count, BLOCK_SIZE))


def compute_bin_indices(positions: np.ndarray) -> np.ndarray:
    """Return the fine bin of each of the finite `positions`; the last bin includes 1."""
    return np.minimum((positions * BIN_COUNT).astype(np.intp), BIN_COUNT - 1)


def sum_weights_in_bins(positions: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sums of `weights` and of their squares in the fine bins, each of shape (BIN_COUNT,)."""
    weight_sums, squared_weight_sums = np.zeros((2, BIN_COUNT))
    for rows in iterate_row_blocks(len(positions)):
        bin_indices = compute_bin_indices(positions[rows])
        weight_sums += np.bincount(bin_indices, weights[rows], BIN_COUNT)
        squared_weight_sums += np.bincount(bin_indices, weights[rows] ** 2, BIN_COUNT)
    return weight_sums, squared_weight_sums
