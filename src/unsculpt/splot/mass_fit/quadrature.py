"""The nodes and widths with which a density is integrated over each fine bin.

Rounded masses take only the values of a lattice, so their probability in a bin is a sum over its lattice
points and not an integral. Excluded mass ranges have zero width.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter

from unsculpt.core.chunked_stats import add_value_counts
from unsculpt.core.sentinels import ValueCounts
from unsculpt.splot.mass_fit.binning import (
    BIN_CENTERS,
    BIN_COUNT,
    BIN_EDGES,
    Ranges,
    compute_bin_indices,
    to_unit_interval,
)

_GAUSS_LEGENDRE_NODES = BIN_CENTERS + np.array([[-0.5], [0.5]]) / np.sqrt(3) / BIN_COUNT
# A finer lattice has 50 points in each fine bin, whose sum equals the integral.
MAX_DISTINCT_COUNT = 200_000
# With fewer ties in a subsample of this size, a lattice point holds too few candidates to affect a histogram.
SUBSAMPLE_SIZE = 50_000
MAX_DISTINCT_FRACTION = 0.9
# Positions that agree to this number of decimals differ only by floating-point error.
POSITION_DECIMAL_COUNT = 9
# The lattice step is a running median of the spacings, because a truncated mantissa changes it with the mass.
STEP_WINDOW_SIZE = 15
STEP_TOLERANCE = 0.1
MIN_REGULAR_FRACTION = 0.5
MAX_POINTS_PER_GAP = BIN_COUNT


@dataclass(frozen=True, eq=False)
class Quadrature:
    """A rule for the probability in each fine bin: the mean density at its nodes, times its width."""

    nodes: np.ndarray  # positions, shape (nodes per bin, BIN_COUNT)
    widths: np.ndarray  # in units of one fine bin, shape (BIN_COUNT,)

    @property
    def is_lattice(self) -> bool:
        """Whether the rule is for rounded masses."""
        return len(self.nodes) == 1


def build_continuous_quadrature(low: float = 0, high: float = 1, excluded_ranges: Ranges = ()) -> Quadrature:
    """Return the two-point Gauss-Legendre rule; the `excluded_ranges` of [low, high] must be disjoint."""
    widths = np.ones(BIN_COUNT)
    for limits in excluded_ranges:
        widths -= BIN_COUNT * np.diff(BIN_EDGES.clip(*(np.array(limits) - low) / (high - low)))
    return Quadrature(_GAUSS_LEGENDRE_NODES, widths.clip(min=0))


def count_distinct_masses(masses: Iterable[np.ndarray], low: float, high: float) -> ValueCounts:
    """Count the distinct values in [low, high] of some chunks; return none if they exceed the limit."""
    distinct = ValueCounts.from_column(np.empty(0))
    for mass in masses:
        distinct = add_value_counts(distinct, mass[(mass >= low) & (mass <= high)])
        if len(distinct) > MAX_DISTINCT_COUNT:
            return distinct[:0]
    return distinct


def build_quadrature(
    distinct: ValueCounts, low: float, high: float, excluded_ranges: Ranges = ()
) -> Quadrature:
    """Return a sum over the lattice of the `distinct` masses if they are rounded, else an integral."""
    row_count = distinct.counts.sum()
    # The expectation for a random subsample, which unlike an actual one does not depend on the rows' order.
    fraction = SUBSAMPLE_SIZE / max(row_count, SUBSAMPLE_SIZE)
    if (1 - (1 - fraction) ** distinct.counts).sum() < MAX_DISTINCT_FRACTION * fraction * row_count:
        included_mask = np.isfinite(to_unit_interval(distinct.values, low, high, excluded_ranges))
        excluded_positions = (np.reshape(excluded_ranges, (-1, 2)) - low) / (high - low)
        positions = to_unit_interval(distinct.values, low, high)
        if quadrature := _build_lattice_quadrature(
            positions, distinct.counts, included_mask, excluded_positions
        ):
            return quadrature
    return build_continuous_quadrature(low, high, excluded_ranges)


def estimate_spacing(distinct: ValueCounts, low: float, high: float, excluded_ranges: Ranges = ()) -> float:
    """Return the median distance between the positions of `distinct` masses, and at least half a fine bin."""
    positions = to_unit_interval(distinct.values, low, high, excluded_ranges)
    spacings = np.diff(np.unique(positions[np.isfinite(positions)].round(POSITION_DECIMAL_COUNT)))
    return max(float(np.median(spacings)) if len(spacings) else 0, 0.5 / BIN_COUNT)


def _build_lattice_quadrature(
    positions: np.ndarray, counts: np.ndarray, included_mask: np.ndarray, excluded_positions: np.ndarray
) -> Quadrature | None:
    """Return the rule for the sorted, distinct `positions`, or None if they are not on a lattice."""
    tolerance = 10.0**-POSITION_DECIMAL_COUNT
    first_mask = np.diff(positions, prepend=-1) > tolerance
    observed_points = positions[first_mask]
    spacings = np.diff(observed_points)
    if len(spacings) < 2:
        return None
    steps = median_filter(spacings, STEP_WINDOW_SIZE, mode="mirror")
    if np.mean(np.abs(spacings - steps) < STEP_TOLERANCE * steps) < MIN_REGULAR_FRACTION:
        return None

    points = _fill_lattice(observed_points, steps)
    point_indices = np.searchsorted(points, observed_points - tolerance / 2)[first_mask.cumsum() - 1]
    point_counts = np.bincount(point_indices, counts, len(points))
    cell_widths = np.gradient(points)
    for end, neighbor, distance_to_limit in ((0, 1, points[0]), (-1, -2, 1 - points[-1])):
        cell_widths[end] = _select_end_width(
            cell_widths[end], distance_to_limit, point_counts[end], point_counts[neighbor]
        )

    empty_mask = point_counts == 0
    for excluded_low, excluded_high in excluded_positions:
        empty_mask &= (points < excluded_low - tolerance) | (points > excluded_high + tolerance)
    # Floating-point variants of one point can lie in two fine bins; they share its cell.
    shares = included_mask * counts / point_counts[point_indices]
    nodes = np.concatenate([positions, points[empty_mask]])
    node_widths = BIN_COUNT * np.concatenate([shares * cell_widths[point_indices], cell_widths[empty_mask]])
    bin_indices = compute_bin_indices(nodes)
    widths = np.bincount(bin_indices, node_widths, BIN_COUNT)
    node_sums = np.bincount(bin_indices, node_widths * nodes, BIN_COUNT)
    return Quadrature(np.divide(node_sums, widths, out=BIN_CENTERS.copy(), where=widths > 0)[None], widths)


def _fill_lattice(observed_points: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return `observed_points` together with the lattice points in [0, 1] that hold no candidate."""
    step_counts = np.rint(np.diff(observed_points) / steps).clip(1, MAX_POINTS_PER_GAP)
    indices = np.concatenate([[0], step_counts.cumsum()])
    inner_points = np.interp(np.arange(indices[-1] + 1), indices, observed_points)

    def compute_offsets(step: float, distance: float) -> np.ndarray:
        step = max(step, distance / MAX_POINTS_PER_GAP)
        return step * np.arange(1, int(distance / step + 1e-3) + 1)

    first, last = observed_points[[0, -1]]
    lower_points = first - compute_offsets(steps[0], first)[::-1]
    upper_points = last + compute_offsets(steps[-1], 1 - last)
    return np.concatenate([lower_points, inner_points, upper_points]).clip(0, 1)


def _select_end_width(step: float, distance_to_limit: float, count: float, neighbor_count: float) -> float:
    """Return the width of the first or last cell that agrees best with its candidate count.

    The cell is complete if the masses were rounded before the selection of the range, partial if they were
    rounded after it, and can be empty if they were truncated.
    """
    widths = [step, min(step, step / 2 + distance_to_limit)] + ([] if count else [0.0])
    return min(widths, key=lambda width: abs(count - neighbor_count * width / step))
