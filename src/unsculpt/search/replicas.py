"""The change of the pass histogram under each replica of the map.

Evaluating every replica on every jet would take many times longer than reading the files, although only
jets near the cut can cross it. The others are skipped by rules that depend on the jet and the cut
alone, so the result does not depend on how the jets are grouped.
"""

from collections.abc import Callable, Sequence

import numpy as np

from unsculpt.search.cuts import Cut

# The first replicas measure how far each jet moves. The others skip a jet whose distance to the cut is more
# than a multiple of its largest displacement, which is typically 7 standard deviations.
PILOT_REPLICA_COUNT = 8
DISPLACEMENT_FACTOR = 4


def compute_replica_shifts(
    compute_values: Callable[[np.ndarray, int], np.ndarray],
    values: np.ndarray,
    bin_indices: np.ndarray,
    weights: np.ndarray,
    cuts: Sequence[Cut],
    shape: tuple[int, int],
) -> np.ndarray:
    """Return, for each cut, the weight that enters the pass histogram minus the weight that leaves it.

    `compute_values(rows, replica_index)` returns a replica's discriminant for some of the N jets, whose
    nominal `values`, `bin_indices` and `weights` have shape (N,). `shape` is (replicas, bins).
    """
    replica_count, bin_count = shape
    shifts = np.zeros((len(cuts), *shape))
    cut_values = np.array([[cut.value] for cut in cuts])
    is_candidate = ~np.isnan(values) & ~(values < np.array([[cut.replica_threshold] for cut in cuts]))
    rows = np.arange(len(values))
    displacements = np.zeros(len(values))
    for replica_index in range(replica_count):
        if replica_index == PILOT_REPLICA_COUNT:
            is_candidate &= ~(np.abs(values - cut_values) > DISPLACEMENT_FACTOR * displacements)
        if replica_index in (0, PILOT_REPLICA_COUNT):
            candidate_mask = is_candidate.any(axis=0)
            rows, values, displacements = (
                rows[candidate_mask],
                values[candidate_mask],
                displacements[candidate_mask],
            )
            is_candidate = is_candidate[:, candidate_mask]
        replica_values = compute_values(rows, replica_index)
        with np.errstate(invalid="ignore"):  # odds can be infinite
            displacements = np.fmax(displacements, np.abs(replica_values - values))
        changes = is_candidate * ((replica_values > cut_values).astype(np.int8) - (values > cut_values))
        for cut_shifts, cut_changes in zip(shifts, changes, strict=True):
            crossing = np.flatnonzero(cut_changes)
            crossing_weights = cut_changes[crossing] * weights[rows[crossing]]
            cut_shifts[replica_index] = np.bincount(bin_indices[rows[crossing]], crossing_weights, bin_count)
    return shifts
