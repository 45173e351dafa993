import numpy as np
import pytest
from scipy.stats import entropy

from unsculpt.metrics.divergence import compute_inverse_jsd, compute_jsd

PASSING = np.array([3.0, 0, 9, 1])
TOTAL = np.array([10.0, 5, 12, 30])


def compute_jsd_from_entropies(first, second, base=None):
    mixture = (first / first.sum() + second / second.sum()) / 2
    return entropy(mixture, base=base) - (entropy(first, base=base) + entropy(second, base=base)) / 2


def test_inverse_jsd_matches_the_definition_in_both_conventions():
    assert compute_inverse_jsd(PASSING, TOTAL) == pytest.approx(
        1 / compute_jsd_from_entropies(PASSING, TOTAL)
    )
    assert compute_inverse_jsd(PASSING, TOTAL, "atlas") == pytest.approx(
        1 / compute_jsd_from_entropies(PASSING, TOTAL - PASSING, base=2)
    )


def test_jsd_treats_negative_bins_as_empty():
    assert compute_jsd(np.array([3.0, -2, 9, 1]), TOTAL) == compute_jsd(PASSING, TOTAL)


@pytest.mark.filterwarnings("error")
def test_inverse_jsd_is_nan_for_an_empty_spectrum_and_infinite_for_an_identical_one():
    values = compute_inverse_jsd(np.array([np.zeros(4), TOTAL]), TOTAL)
    np.testing.assert_array_equal(values, [np.nan, np.inf])
