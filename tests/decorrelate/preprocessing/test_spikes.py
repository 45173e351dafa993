"""The rule for spikes in a fit: sentinels are reported and excluded, and saturation is kept."""

import numpy as np
import pytest
from scipy.special import expit, logit

from unsculpt import DDT
from unsculpt.core.sentinels import ValueCounts, find_score_sentinels

RNG = np.random.default_rng(0)
LOGITS = RNG.normal(0, 2, 20_000)
MASS = RNG.uniform(40, 140, 20_000)


def add_spike(scores, value, row_count=200):
    return np.concatenate([np.full(row_count, value, scores.dtype), scores[row_count:]])


def to_float16(values):
    return values.astype(np.float16).astype(float)


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        pytest.param(LOGITS, [], id="continuous"),
        pytest.param(add_spike(LOGITS, 0), [0], id="inside"),
        pytest.param(add_spike(add_spike(LOGITS, 0, 400), -1), [-1, 0], id="two inside"),
        pytest.param(add_spike(LOGITS, 0, 18_000), [0], id="most rows"),
        pytest.param(add_spike(to_float16(expit(LOGITS)), 0.5), [0.5], id="inside 10-bit values"),
        pytest.param(add_spike(LOGITS, 15), [15], id="apart"),
        pytest.param(add_spike(expit(LOGITS / 4), 0), [0], id="probability apart"),
        pytest.param(add_spike(LOGITS.round(1), -50), [-50], id="apart from rounded values"),
        pytest.param(add_spike(add_spike(LOGITS, -999, 400), -1000), [-1000, -999], id="adjacent codes"),
        pytest.param(add_spike(LOGITS.clip(-3, 3), -999), [-999], id="beside saturation"),
        pytest.param(np.where(LOGITS < -1, 0, expit(LOGITS * 9)), [], id="flushed to zero"),
        pytest.param(
            logit(expit(6 * LOGITS).astype("f4").astype(float).clip(max=1 - 1e-12)), [], id="ladder"
        ),
        pytest.param(LOGITS.round(), [], id="integers"),
        pytest.param(expit(LOGITS).round(3), [], id="decimals"),
        pytest.param(RNG.choice(LOGITS, 20_000), [], id="resampled"),
        pytest.param(RNG.choice(np.exp(LOGITS[:60]), 20_000, p=RNG.dirichlet([0.3] * 60)), [], id="discrete"),
        pytest.param(RNG.integers(1, 300, 20_000) / RNG.integers(1, 300, 20_000), [], id="ratio"),
    ],
)
def test_find_score_sentinels(scores, expected):
    assert find_score_sentinels(ValueCounts.from_column(scores)) == expected


def test_clipping_is_never_mistaken_for_a_sentinel():
    """The gap below a clipping limit is random, and often several times the following ones."""
    rng = np.random.default_rng(1)
    for limit in np.tile([-10, -9, -7.3], 100):
        scores = rng.normal(0, 5, 1000).clip(limit, -limit)
        assert find_score_sentinels(ValueCounts.from_column(scores)) == []


def test_sentinel_is_reported_and_gives_nan_in_both_precisions():
    model = DDT(score_kind="logit").fit(add_spike(LOGITS, 0.3), MASS)
    assert model.report.rows_left_out == {"invalid score": 200}
    assert "sentinels of score column 0: 0.3;" in str(model.report)
    flat = model.transform([0.3, np.float32(0.3), 0.3001], [80] * 3)
    assert np.isnan(flat).tolist() == [True, True, False]


@pytest.mark.parametrize("score_kind", ["real", "logit"])
def test_saturated_jets_are_the_most_signal_like(score_kind):
    scores = LOGITS.clip(max=3)
    flat = DDT(score_kind=score_kind).fit(scores, MASS).transform(scores, np.full(len(MASS), 80))
    assert flat[scores == 3].min() > flat[scores < 3].max()


@pytest.mark.parametrize(("sentinels", "expected"), [([], []), ([3, 7], [3]), (None, [0])])
def test_sentinels_option_replaces_detection(sentinels, expected):
    scores = add_spike(LOGITS.clip(max=3), 0)
    model = DDT(score_kind="logit", sentinels=sentinels).fit(scores, MASS)
    assert model.report.sentinels == [expected]
    np.testing.assert_array_equal(np.isnan(model.transform(scores, MASS)), np.isin(scores, expected))
