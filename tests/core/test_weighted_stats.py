import numpy as np
import pytest

from unsculpt.core.weighted_stats import (
    compute_effective_size,
    compute_equal_population_edges,
    compute_monotone_cumsum,
    compute_weighted_quantile,
)


@pytest.mark.parametrize(
    ("weights", "expected"), [([3, 3, 3], 3), ([1, 1, 1, -1], 1), ([1, 2], 1.8), ([1, -2], 0), ([], 0)]
)
def test_effective_size_of_known_weights(weights, expected):
    assert compute_effective_size(np.array(weights, float)) == pytest.approx(expected)


def test_weighted_quantile_agrees_with_numpy():
    values, weights = np.random.default_rng(0).random((2, 500))
    levels = np.linspace(0.01, 1, 30)
    expected = np.quantile(values, levels, weights=weights, method="inverted_cdf")
    np.testing.assert_array_equal(compute_weighted_quantile(values, levels, weights), expected)


def test_weighted_quantile_subtracts_negative_weights():
    values = np.array([1.0, 2, 3, 4, 5, 6])
    weights = np.array([1.0, -1, 1, 1, 1, 1])
    assert compute_weighted_quantile(values, 0.5, weights) == 4


def test_monotone_cumsum_never_decreases():
    assert compute_monotone_cumsum(np.array([2.0, -1, 0.5, 2])).tolist() == [0, 2, 2, 2, 3.5]


def test_equal_population_edges_give_equal_counts():
    values = np.random.default_rng(0).exponential(size=1000)
    assert (
        np.bincount(np.searchsorted(compute_equal_population_edges(values, 4), values)).tolist() == [250] * 4
    )
