import numpy as np
import pytest

from unsculpt.errors import InputError
from unsculpt.search.cuts import find_cut
from unsculpt.search.replicas import compute_replica_shifts
from unsculpt.search.score_histogram import ScoreHistogram


def test_skipping_distant_jets_gives_shifts_of_all_jets():
    rng = np.random.default_rng(0)
    values, bin_indices, weights = (
        rng.normal(size=20_000),
        rng.integers(5, size=20_000),
        rng.normal(1, 1, 20_000),
    )
    values[:500] = np.nan
    # The displacement varies by a factor of 100 between the bins.
    replicas = values + (np.geomspace(1e-3, 0.1, 5) * rng.normal(size=(40, 5)))[:, bin_indices]
    cuts = [find_cut(ScoreHistogram().add_values(values, weights), rejection) for rejection in (0.9, 0.99)]
    evaluated_counts = []

    def compute_values(rows, replica_index):
        evaluated_counts.append(len(rows))
        return replicas[replica_index, rows]

    shifts = compute_replica_shifts(compute_values, values, bin_indices, weights, cuts, (40, 5))
    for cut, cut_shifts in zip(cuts, shifts, strict=True):
        nominal, *varied = (
            np.bincount(bin_indices, weights * (row > cut.value)) for row in (values, *replicas)
        )
        np.testing.assert_allclose(cut_shifts, varied - nominal, atol=1e-9)
    assert sum(evaluated_counts) < 0.2 * replicas.size


def test_cut_inside_tie_at_maximum_is_rejected():
    histogram = ScoreHistogram().add_values(np.array([0, 1, 1.0]), np.ones(3))
    with pytest.raises(InputError, match="no background jet passes"):
        find_cut(histogram, 0.5)
