"""`joint=False`, and the error that asks for it."""

import correctionlib
import numpy as np
import onnxruntime
import pytest
from helpers import make_toy_jets
from scipy.special import expit

import unsculpt
from unsculpt import DDT, CFlow, Cnots, InputError, QuantileMap


def make_discriminants(column_count, row_count=2000, mean=-2):
    rng = np.random.default_rng(0)
    mass = rng.uniform(30, 300, row_count)
    return expit(rng.normal(mean, 2, (row_count, column_count)) + mass[:, None] / 200), mass


@pytest.mark.parametrize(
    ("model_class", "options"), [(Cnots, {}), (CFlow, {"steps": 3}), (QuantileMap, {}), (DDT, {})]
)
def test_each_column_equals_its_one_score_fit(model_class, options, tmp_path):
    scores, mass = make_discriminants(2)
    scores[:100, 0] = 0.5
    model_class(joint=False, **options).fit(scores, mass).save(tmp_path / "model")
    model = unsculpt.load(tmp_path / "model")
    flat = model.transform(scores, mass)
    for column, actual in zip(scores.T, flat.T, strict=True):
        np.testing.assert_array_equal(
            actual, model_class(**options).fit(column, mass).transform(column, mass)
        )
    assert np.isnan(flat).sum(axis=0).tolist() == [100, 0]
    assert model.report.sentinels == [[0.5], []]
    assert model.report.rows_left_out == {"invalid score (map of column 0)": 100}
    assert model.directions(2).tolist() == [1, 1]


def test_column_count_is_unlimited():
    scores, mass = make_discriminants(11, row_count=300)
    assert DDT(joint=False, rejection=0.5).fit(scores, mass).transform(scores, mass).shape == (300, 11)


def test_target_array_has_one_column_per_score():
    scores, mass = make_discriminants(2)
    target = np.random.default_rng(1).uniform([0.1, 0.6], [0.3, 0.8], (1000, 2))
    flat = Cnots(joint=False, target=target).fit(scores, mass).transform(scores, mass)
    np.testing.assert_allclose(np.median(flat, axis=0), [0.2, 0.7], atol=0.02)


def test_error_names_the_column():
    scores, mass = make_discriminants(2)
    scores[100:, 1] = np.nan
    with pytest.raises(InputError, match="score column 1: too few jets"):
        DDT(joint=False).fit(scores, mass)


def test_exports_have_every_column(run_cli, tmp_path):
    scores, mass = (array.astype(np.float32) for array in make_discriminants(2))
    scores[:100, 0] = 0.3
    model = DDT(joint=False).fit(scores, mass)
    model.save(tmp_path / "model")
    expected = model.transform(scores, mass)
    assert np.isnan(expected).sum(axis=0).tolist() == [100, 0]
    for name in ("model.json", "model.onnx"):
        run_cli("export", tmp_path / "model", "-o", tmp_path / name)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (actual,) = session.run(None, {"scores": scores, "conditions": mass[:, None]})
    np.testing.assert_allclose(actual, expected, atol=1e-6)
    corrections = correctionlib.CorrectionSet.from_file(str(tmp_path / "model.json"))
    for index, column in enumerate(scores.T):
        actual = corrections[f"score{index}_flat"].evaluate(column.astype(float), mass.astype(float))
        np.testing.assert_allclose(actual, expected[:, index], atol=1e-5)


@pytest.mark.parametrize(("column_count", "mean"), [(2, -2), (3, -2), (2, -4)])
def test_joint_fit_rejects_separate_discriminants(column_count, mean):
    with pytest.raises(InputError, match=r"cannot be class probabilities.*joint=False \(--separate\)"):
        Cnots().fit(*make_discriminants(column_count, 10_000, mean))


@pytest.mark.parametrize(
    "convert_scores",
    [
        pytest.param(lambda scores: scores[:, [0, 2]], id="subset"),
        pytest.param(lambda scores: scores[:, 1:], id="subset without background"),
        pytest.param(lambda scores: scores.round(1), id="one decimal"),
        pytest.param(lambda scores: np.ceil(scores * 255) / 255, id="rounded up"),
    ],
)
def test_joint_fit_accepts_subsets_and_rounded_classes(convert_scores):
    scores, mass = make_toy_jets(1000)
    scores = convert_scores(scores)
    model = Cnots(steps=2 if scores.shape[1] > 2 else None).fit(scores, mass)
    assert model.report.rows_left_out == {}
