from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from unsculpt.search import score_histogram
from unsculpt.search.score_histogram import ScoreHistogram


@given(st.lists(st.floats(allow_nan=False), min_size=2))
def test_keys_preserve_order(values):
    keys = score_histogram._compute_keys(np.sort(values))
    assert (keys[1:] >= keys[:-1]).all()


@pytest.mark.parametrize("level", [0.5, 0.9, 0.95, 0.999])
def test_quantile_of_small_sample_equals_numpy(level):
    rng = np.random.default_rng(0)
    values = rng.normal(size=2000)
    for weights in (rng.exponential(size=2000), np.full(2000, 0.1)):
        expected = np.quantile(values, level - 1e-9, weights=weights, method="inverted_cdf")
        assert ScoreHistogram().add_values(values, weights).compute_quantile(level) == expected


def test_unscored_values_rank_lowest_and_negative_weights_cancel():
    histogram = ScoreHistogram().add_values(
        np.array([np.nan, np.nan, 1, 2, 2, 3]), np.array([1.0, 1, 1, 5, -5, 1])
    )
    assert [histogram.compute_quantile(level) for level in (0.5, 0.75, 0.8)] == [-np.inf, 1, 3]


def test_coarse_bins_do_not_depend_on_order_or_grouping(monkeypatch):
    monkeypatch.setattr(score_histogram, "MAX_BIN_COUNT", 256)
    rng = np.random.default_rng(1)
    values, weights = rng.normal(size=5000), rng.choice([-1.0, 1, 2, 4], 5000)
    expected = ScoreHistogram().add_values(values, weights)
    assert 128 <= len(expected.maxima) <= 256
    for order, part_count in ((np.argsort(values), 3), (rng.permutation(5000), 40)):
        parts = [
            ScoreHistogram().add_values(values[i], weights[i]) for i in np.array_split(order, part_count)
        ]
        merged = reduce(ScoreHistogram.add_histogram, parts)
        np.testing.assert_array_equal(merged.maxima, expected.maxima)
        np.testing.assert_array_equal(merged.weights, expected.weights)


@pytest.mark.parametrize("convert", [expit, lambda logits: -expit(-logits), lambda logits: 1e6 + logits])
def test_coarse_bins_resolve_tight_cuts(convert):
    values = convert(np.random.default_rng(2).normal(0, 6, 400_000))
    histogram = ScoreHistogram().add_values(values, np.ones(len(values)))
    assert histogram.dropped_bit_count
    for efficiency in (0.5, 1e-2, 1e-3):
        assert np.mean(values > histogram.compute_quantile(1 - efficiency)) == pytest.approx(efficiency, 5e-3)
