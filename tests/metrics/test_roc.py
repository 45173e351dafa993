import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from unsculpt import InputError, sweighted_auc, weighted_auc


def test_weighted_auc_matches_scikit_learn():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=3000)
    weights = rng.exponential(size=3000)
    score = (rng.normal(size=3000) + labels).round(1)
    expected = roc_auc_score(labels, score, sample_weight=weights)
    assert weighted_auc(labels, score, weights).value == pytest.approx(expected)


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 5), st.floats(-1, 3)), max_size=12))
def test_weighted_auc_counts_pairs_with_negative_weights(rows):
    labels, score, weights = np.array([(0, 2, 20), (1, 3, 20), *rows]).T
    pair_weights = np.outer(weights * labels, weights * (1 - labels))
    expected = (pair_weights * (1 + np.sign(score[:, None] - score)) / 2).sum() / pair_weights.sum()
    assert weighted_auc(labels, score, weights).value == pytest.approx(expected)


@pytest.mark.parametrize(
    ("function", "arguments", "expected_message"),
    [
        (weighted_auc, ([1, 1], [0.2, 0.3]), "signal and background weights with positive sums, got 2 and 0"),
        (weighted_auc, ([0, 2], [0.2, 0.3]), "labels must be 0 or 1, got 2"),
        (weighted_auc, ([0, 1], [0.2]), "labels has 2 rows but score has 1"),
        (weighted_auc, ([0, 1], [0.2, np.nan]), "score must not be NaN, got 1"),
        (sweighted_auc, ([0.2, 0.3], [1, np.inf], [1, 0]), "finite weights"),
        (sweighted_auc, ([0.2, 0.3], [1, 0], [1]), "score has 2 rows but background_weight has 1"),
    ],
)
def test_auc_rejects_invalid_input(function, arguments, expected_message):
    with pytest.raises(InputError, match=expected_message):
        function(*arguments)
