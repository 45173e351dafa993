"""Tie breaking, compared with the continuous scores that were rounded."""

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import compute_chi2_per_ndf
from scipy import stats
from scipy.special import expit, logit, softmax

from unsculpt import DDT, InputError, QuantileMap
from unsculpt.core.sentinels import ValueCounts
from unsculpt.decorrelate.export.onnx import export_onnx
from unsculpt.decorrelate.preprocessing.hashing import hash_to_unit_interval
from unsculpt.decorrelate.preprocessing.tie_breaking import TieBreaker


def round_mantissa(values, bit_count=10):
    mantissa, exponent = np.frexp(values)
    return np.ldexp(np.round(mantissa * 2 ** (bit_count + 1)), exponent - bit_count - 1)


def draw_logits(row_count, seed=0):
    rng = np.random.default_rng(seed)
    mass = rng.uniform(40, 140, row_count)
    return rng.normal(mass / 30 - 3, 3), mass


def to_columns(array):
    return torch.from_numpy(np.array(array, float).reshape(len(array), -1).T)


def fit_tie_breaker(scores, is_probability=True):
    columns = [ValueCounts.from_column(column) for column in to_columns(scores).numpy()]
    return TieBreaker.fit(columns, is_probability, has_tie_key=False)


def break_ties(tie_breaker, scores, mass):
    return tie_breaker(to_columns(scores), to_columns(mass)).numpy().T.reshape(np.shape(scores))


ROUNDINGS = {
    "10 bits": round_mantissa,
    "bfloat16": lambda scores: round_mantissa(scores, 7),
    "float16": lambda scores: scores.astype(np.float16),
    "2 decimals": lambda scores: scores.round(2).astype(np.float32),
    "5 decimals": lambda scores: scores.round(5),
    "8-bit steps": lambda scores: (np.round(scores * 255) / 255).astype(np.float32),
}


@pytest.mark.parametrize("name", ROUNDINGS)
def test_rounded_scores_are_spread_over_their_rounding_interval(name):
    """The fit sample is small, so it lacks most of the values of the fine grids."""
    round_scores = ROUNDINGS[name]
    tie_breaker = fit_tie_breaker(round_scores(expit(draw_logits(2000)[0])))
    logits, mass = draw_logits(50_000, seed=1)
    scores = round_scores(expit(logits))
    untied = break_ties(tie_breaker, scores, mass)
    assert len(np.unique(untied)) > 0.9999 * len(scores)
    assert np.mean(round_scores(untied) == scores) > 0.999
    assert stats.ks_2samp(untied, expit(logits)).statistic < 0.025


@pytest.mark.parametrize(
    ("convert_logits", "is_probability"),
    [
        pytest.param(lambda logits: expit(4 * logits).astype(np.float32), True, id="float32 at 1"),
        pytest.param(lambda logits: expit(20 * logits).astype(np.float32), True, id="float32 at 0"),
        pytest.param(lambda logits: expit(8 * logits), True, id="float64 at 1"),
        pytest.param(lambda logits: expit(logits).clip(0.01, 0.99), True, id="clipped probability"),
        pytest.param(lambda logits: logits.clip(-4.1, 4.3), False, id="clipped logit"),
        pytest.param(np.round, False, id="integers"),
        pytest.param(lambda logits: np.exp(np.round(logits) / 3), False, id="irregular discrete values"),
        pytest.param(lambda logits: logit(round_mantissa(expit(logits / 2), 6)), False, id="derived"),
    ],
)
def test_saturated_and_discrete_scores_are_spread_in_order(convert_logits, is_probability):
    logits, mass = draw_logits(20_000)
    scores = convert_logits(logits.clip(-9, 9))
    untied = break_ties(fit_tie_breaker(scores, is_probability), scores, mass)
    assert np.unique(scores, return_counts=True)[1].max() > 50
    assert np.unique(untied, return_counts=True)[1].max() <= 5
    assert not is_probability or ((untied >= 0) & (untied <= 1)).all()
    # Only the values that the log-odds cannot resolve share an interval.
    ordered = scores[np.argsort(untied)].astype(float)
    assert (np.diff(ordered.clip(1e-25, 1 - 2**-36) if is_probability else ordered) >= 0).all()


def test_exact_zeros_of_class_probabilities_are_spread_independently():
    rng = np.random.default_rng(0)
    scores = softmax(rng.normal([60, 0, 0], 30, (5000, 3)), axis=1).astype(np.float32)
    untied = break_ties(fit_tie_breaker(scores), scores, rng.random(5000))
    zero_mask = (scores[:, 1:] == 0).all(axis=1)
    assert zero_mask.sum() > 100
    assert (untied > 0).all()
    assert abs(np.corrcoef(untied[zero_mask, 1:].T)[0, 1]) < 0.2


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_continuous_scores_are_not_processed(dtype):
    logits, mass = draw_logits(200_000)
    scores = to_columns(expit(logits / 2).astype(dtype))
    assert fit_tie_breaker(scores[0].numpy())(scores, to_columns(mass)) is scores


def test_fine_grid_is_spread_only_where_it_has_ties():
    logits = np.random.default_rng(0).normal([6, 0, 0], 3, (20_000, 3))
    scores = round_mantissa(softmax(logits, axis=1), bit_count=15)
    assert not fit_tie_breaker(scores).is_active
    assert fit_tie_breaker(scores[:, 0]).is_active


def test_scores_off_the_fitted_grid_are_unchanged():
    logits, mass = draw_logits(2000)
    scores = expit(logits / 3)
    np.testing.assert_array_equal(break_ties(fit_tie_breaker(round_mantissa(scores)), scores, mass), scores)


@pytest.mark.parametrize(
    "axes",
    [
        pytest.param([round_mantissa(0.5 + np.arange(1000) / 2048), np.arange(500)], id="integer mass"),
        pytest.param([[1], 64 + np.arange(1000) / 16, np.arange(-250, 250) / 128], id="10-bit mass and phi"),
        pytest.param([1e-12 * np.arange(1000), 1e6 + np.arange(500)], id="extreme magnitudes"),
    ],
)
def test_hash_of_a_regular_lattice_is_uniform_in_the_tail(axes):
    keys = np.array(np.meshgrid(*axes, indexing="ij"), float).reshape(len(axes), -1)
    first, second = hash_to_unit_interval(torch.from_numpy(keys), 2).numpy()
    assert len(np.unique(first)) > 0.999 * len(first)
    assert stats.kstest(first, "uniform").pvalue > 1e-3
    assert stats.binomtest(int((first > 0.9999).sum()), len(first), 1e-4).pvalue > 1e-3
    assert abs(np.corrcoef([first[:-1], first[1:], second[:-1]])[0, 1:]).max() < 0.006
    pass_counts = (first > 0.99).reshape(-1, 500).sum(axis=0)
    assert stats.chisquare(pass_counts).pvalue > 1e-3


def draw_saturated_jets(row_count, seed):
    logits, mass = draw_logits(row_count, seed)
    phi = round_mantissa(np.random.default_rng(seed + 1).uniform(-np.pi, np.pi, row_count))
    return round_mantissa(logits).clip(max=5), mass.round(), phi


def test_tie_key_flattens_cuts_that_ties_limit():
    scores, mass, phi = draw_saturated_jets(50_000, seed=0)
    model = QuantileMap(score_kind="logit").fit(scores, mass)
    # 13 % of the heaviest jets are saturated, which is more than the 10 % that pass the next working point.
    assert model.report.tie_limit == model.find_tie_limit(scores, mass) == 0.5
    assert "tighter than 0.5 rejection" in str(model.report)
    assert not model.pipeline.uses_tie_key
    assert model.fit(scores, mass, tie_key=phi).report.tie_limit is None
    scores, mass, phi = draw_saturated_jets(50_000, seed=2)
    assert compute_chi2_per_ndf(model.transform(scores, mass), mass, (0.99,)) > 10
    assert compute_chi2_per_ndf(model.transform(scores, mass, tie_key=phi), mass, (0.99,)) < 3
    with pytest.raises(InputError, match="50000 rows but tie_key has 5"):
        model.transform(scores, mass, tie_key=phi[:5])


def test_ties_with_a_continuous_mass_limit_no_cut():
    logits, mass = draw_logits(50_000)
    assert DDT(score_kind="logit").find_tie_limit(logits.round().clip(max=5), mass) is None


def test_onnx_export_has_the_same_hash_and_the_tie_key():
    scores, mass, phi = (array.astype(np.float32)[:, None] for array in draw_saturated_jets(5000, seed=0))
    model = DDT(score_kind="logit").fit(scores, mass, tie_key=phi)
    session = onnxruntime.InferenceSession(export_onnx(model.pipeline, {})[0])
    (actual,) = session.run(None, {"scores": scores, "conditions": mass, "tie_key": phi})
    np.testing.assert_allclose(actual, model.transform(scores, mass, tie_key=phi), rtol=2e-7, atol=1e-9)
    assert not model.fit(*draw_logits(5000), tie_key=phi).pipeline.uses_tie_key
