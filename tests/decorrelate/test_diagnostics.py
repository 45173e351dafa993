from types import SimpleNamespace

import numpy as np
import pytest
from helpers import make_toy_jets

from unsculpt import Cnots, FitError, QuantileMap
from unsculpt.decorrelate.diagnostics import evaluate_holdout
from unsculpt.decorrelate.preprocessing.preparation import InputArrays


def evaluate_identity(scores, mass, unscored_mask=False):
    """Return the report of a map that returns its input, with NaN in the rows of `unscored_mask`."""
    coder = SimpleNamespace(kind="probability", is_multiclass=scores.shape[1] > 1)
    flat_scores = np.where(np.reshape(unscored_mask, (-1, 1)), np.nan, scores)
    pipeline = SimpleNamespace(encoder=coder, decoder=coder, apply_in_chunks=lambda *inputs: flat_scores)
    holdout = InputArrays(scores, mass[:, None], np.ones(len(mass)))
    preprocessed = SimpleNamespace(
        holdout=holdout, fitted_row_count=len(mass), excluded_counts={}, score_sentinels=[], tie_limit=None
    )
    return evaluate_holdout(pipeline, preprocessed, np.ones(scores.shape[1]), None, 1)


def test_report_excludes_a_few_unscored_jets_and_rejects_many():
    score, mass = np.random.default_rng(0).uniform(size=(2, 5000))
    report = evaluate_identity(score[:, None], mass, unscored_mask=mass > 0.95)
    assert report.is_flat
    assert report.chi2_after == report.chi2_before
    with pytest.raises(FitError, match="diverged"):
        evaluate_identity(score[:, None], mass, unscored_mask=mass > 0.5)


def test_report_uses_worst_condition():
    scores, mass = make_toy_jets(20_000, one_score=True)
    independent = np.random.default_rng(1).uniform(size=len(mass))
    expected = QuantileMap().fit(scores, mass).report.chi2_before
    assert expected > 5
    for conditions in ((mass, independent), (independent, mass)):
        report = QuantileMap().fit(scores, np.column_stack(conditions)).report
        assert report.chi2_before == pytest.approx(expected)
        assert report.chi2_floor == pytest.approx(1 + 2000 / 18_000)


def test_report_has_no_flatness_for_small_holdout():
    report = QuantileMap().fit(*make_toy_jets(400, one_score=True), np.geomspace(1e-6, 1, 400)).report
    assert report.is_flat is None
    assert report.chi2_after is None
    assert "too few jets held out" in str(report)


def test_unconverged_fit_logs_warning(caplog):
    assert Cnots(recipe="paper", steps=1).fit(*make_toy_jets(30_000)).report.is_flat is False
    assert "NOT flat" in caplog.text
