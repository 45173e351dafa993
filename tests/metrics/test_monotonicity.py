import numpy as np
import pytest
from scipy import stats

from unsculpt.metrics.monotonicity import compute_rank_correlation, estimate_reversed_fraction

POINTS = np.random.default_rng(0).normal(size=(2, 1000))


@pytest.mark.parametrize(
    ("transform", "expected_fraction"),
    [
        (lambda x: x + 3, 0),
        (lambda x: x * np.square(x).sum(0), 0),  # the gradient of a convex function
        (lambda x: np.array([[0.5, -0.8], [0.8, 0.5]]) @ x, 0),  # a rotation by less than 90 degrees
        (lambda x: -x, 1),
        (lambda x: x[::-1], 0.5),
        (lambda x: x * [[3], [-1]], 1 / 3),  # reverses the pairs within 30 degrees of the second axis
    ],
)
def test_reversed_fraction_matches_known_maps(transform, expected_fraction):
    estimate = estimate_reversed_fraction(POINTS, transform(POINTS))
    assert abs(estimate.value - expected_fraction) <= 3 * estimate.error < 0.05


def test_reversed_fraction_matches_kendall_tau_in_one_dimension():
    before = POINTS[:1]
    after = POINTS[:1] + POINTS[1:]
    tau = stats.kendalltau(before, after).statistic
    assert 1 - 2 * estimate_reversed_fraction(before, after).value == pytest.approx(tau)


def test_rank_correlation_averages_tied_ranks():
    before = POINTS[0].round(1)
    after = POINTS.sum(0)
    expected = np.corrcoef(stats.rankdata(before), stats.rankdata(after))[0, 1]
    assert compute_rank_correlation(before, after) == pytest.approx(expected)


@pytest.mark.filterwarnings("error")
def test_rank_correlation_of_a_constant_is_nan():
    assert np.isnan(compute_rank_correlation(np.ones(5), np.arange(5)))
