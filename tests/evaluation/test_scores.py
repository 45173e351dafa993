import json
import re
from pathlib import Path

import numpy as np
import pytest
from evaluation_helpers import (
    MARKUP_NAME,
    evaluate_arrays,
    evaluate_toy_jets,
    get_one_score_result,
    get_raw_result,
    get_three_class_result,
    make_inputs,
)
from helpers import make_toy_jets
from sklearn.metrics import roc_auc_score

from unsculpt import DDT, InputError, QuantileMap
from unsculpt.core.jets import SCORE_COLUMNS
from unsculpt.core.results import encode_result
from unsculpt.evaluation.options import EvaluationSettings
from unsculpt.evaluation.results import DecorrelatorResult, EvaluationResult, TrainingPenalty
from unsculpt.report.summary_tables import format_verdicts

RAW_KEYS = ["rows", "mass", "background", "ideal_inverse_jsd", "in_training", "discriminants"]
DECORRELATOR_KEYS = [*RAW_KEYS, "method", "options", "target", "fit", "order"]


@pytest.mark.parametrize(
    ("get_result", "expected_class", "expected_keys"),
    [
        (get_raw_result, EvaluationResult, RAW_KEYS),
        (get_one_score_result, DecorrelatorResult, DECORRELATOR_KEYS),
        (get_three_class_result, DecorrelatorResult, [*DECORRELATOR_KEYS, "transport"]),
    ],
)
def test_result_is_decoded_as_its_class_and_has_only_its_keys(get_result, expected_class, expected_keys):
    assert type(get_result()) is expected_class
    assert list(json.loads(encode_result(get_result()))) == expected_keys


def test_schema_page_lists_the_keys_of_every_object():
    page = (Path(__file__).parents[2] / "docs/metrics_schema.md").read_text("utf-8")
    sections = dict(re.findall(r"^## (\w+)\n(.*?)(?=^## |\Z)", page, re.MULTILINE | re.DOTALL))

    def check_object(content, section_name):
        rows = dict(re.findall(r"^\| `(\w+)` +\|([^|]*)", sections[section_name], re.MULTILINE))
        assert {key for key, kind in rows.items() if "optional" not in kind} <= set(content) <= set(rows)
        for key, value in content.items():
            if value and (link := re.search(r"\[(\w+)\]", rows[key])):
                items = value.values() if "by name" in rows[key] else [value]
                for item in filter(None, items):
                    for nested in item if isinstance(item, list) else [item]:
                        check_object(nested, link[1])

    check_object(json.loads(encode_result(get_three_class_result())), "DecorrelatorResult")


def test_decorrelation_removes_the_spurious_signal_and_preserves_an_injected_one():
    discriminant = get_one_score_result().discriminants[MARKUP_NAME]
    assert discriminant.raw.search.spurious.largest > 10
    assert abs(discriminant.flat.search.spurious.largest) < 4
    injection = discriminant.flat.search.injections["vb"]
    assert abs(injection.fitted.value - injection.injected) < 3 * injection.fitted.error
    assert injection.fitted.value > 3 * injection.fitted.error


@pytest.mark.parametrize("unscored_signal_fraction", [0.3, 1])
def test_unscored_jets_count_in_every_efficiency(unscored_signal_fraction):
    rng = np.random.default_rng(0)
    labels = np.repeat([0.0, 1], [4000, 1000])
    mass = rng.uniform(50, 150, 5000)
    score = rng.beta(1 + 3 * labels, 3)
    model = QuantileMap().fit(score[:4000], mass[:4000])
    score[:400] = np.nan
    mass[4000 : 4000 + round(1000 * unscored_signal_fraction)] += 300
    result = evaluate_arrays(model, score, mass, labels)
    assert result.rows.unscored_fraction == pytest.approx(
        {"background": 0.1, "label 1": unscored_signal_fraction}
    )
    discriminant = result.discriminants["score"]
    for metrics, values in ((discriminant.raw, score), (discriminant.flat, model.transform(score, mass))):
        for cut in metrics.cuts:
            assert cut.efficiency["label 1"].value == pytest.approx(np.mean(values[4000:] > cut.cut))
            assert cut.achieved_rejection == pytest.approx(1 - np.mean(values[:4000] > cut.cut))
    has_atlas_point = np.isfinite(discriminant.flat.signals["label 1"].atlas_rejection.value)
    assert has_atlas_point == (unscored_signal_fraction < 0.5)


def test_small_fit_sample_is_named_and_does_not_excuse_sculpting():
    model = QuantileMap().fit(*make_toy_jets(1000, one_score=True))
    result = evaluate_arrays(model, *make_toy_jets(40_000, seed=1, one_score=True), np.zeros(40_000))
    flatness = result.discriminants["score"].flat.flatness
    assert not flatness.is_flat
    assert flatness.chi2_per_ndf < flatness.floor
    assert 10_000 < flatness.required_fit_rows < 400_000
    assert f"about {flatness.required_fit_rows:,} jets are needed" in format_verdicts({"": result})[1]


@pytest.mark.parametrize(
    ("get_result", "tightest"), [(get_three_class_result, 0.99), (get_raw_result, 0.999)]
)
def test_default_working_points_end_where_the_sample_does(get_result, tightest):
    cuts = next(iter(get_result().discriminants.values())).raw.cuts
    assert max(cut.rejection for cut in cuts if cut.spectrum) == tightest


def test_map_of_one_score_preserves_order():
    order = get_one_score_result().order
    assert order.reversed_pairs.value == 0
    assert order.rank_correlation[MARKUP_NAME] == pytest.approx(1)


def test_classes_determine_cut_directions_and_target_signals():
    discriminants = get_three_class_result().discriminants
    assert list(discriminants) == ["p_qcd", "p_top", "p_vb", "p_top_vs_background", "p_vb_vs_background"]
    assert [discriminant.flat.cuts[0].direction for discriminant in discriminants.values()] == list("<>>>>")
    assert [list(discriminant.auc_kept) for discriminant in discriminants.values()] == [
        ["top", "vb"],
        ["top"],
        ["vb"],
        ["top"],
        ["vb"],
    ]


def test_cuts_of_classes_are_fractions_with_the_stated_rejection():
    p_qcd, p_top, p_vb = make_inputs({name: name for name in SCORE_COLUMNS}, {0: 4000}, seed=1).scores.T
    expected = {"p_vb": p_vb / (p_qcd + p_top + p_vb), "p_vb_vs_background": p_vb / (p_vb + p_qcd)}
    for name, values in expected.items():
        for cut in get_three_class_result().discriminants[name].raw.cuts:
            assert np.mean(values > cut.cut) == pytest.approx(1 - cut.rejection, abs=1e-3)


def test_score_name_of_a_ratio_is_rejected():
    with pytest.raises(InputError, match="'a_vs_background' is reserved"):
        evaluate_toy_jets(None, {"qcd": "p_qcd", "a": "p_top", "a_vs_background": "p_vb"}, {0: 100})


def test_transport_is_sampled_at_the_w_mass_inside_the_triangle():
    transport = get_three_class_result().transport
    assert transport.conditions.tolist() == [80.377]
    assert transport.axes == ["p_top", "p_vb"]
    assert np.all(transport.end >= 0)
    assert np.all(transport.end.sum(axis=1) <= 1)
    assert transport.histogram.counts.sum() == len(transport.fine.change)


def test_ddt_is_evaluated_at_its_fitted_rejection():
    result = evaluate_toy_jets(DDT(rejection=0.8), {"p_vb": "p_vb"}, {0: 10_000})
    flat = result.discriminants["p_vb"].flat
    working_points = {cut.rejection: cut for cut in flat.cuts if cut.spectrum}
    assert list(working_points) == [0.5, 0.8, 0.9, 0.95, 0.99]
    assert flat.flatness.chi2_per_ndf == working_points[0.8].chi2_per_ndf["mass"]
    assert flat.search.rejection == 0.8


def test_settings_convert_the_training_penalty_of_a_rule():
    settings = EvaluationSettings.from_mapping({"in_training": {"method": "disco", "strength": 2.0}})
    assert settings.in_training == TrainingPenalty("disco", 2.0)


@pytest.mark.parametrize(("label", "name"), list(enumerate(SCORE_COLUMNS)))
def test_auc_against_rest_matches_scikit_learn(label, name):
    result = get_three_class_result()
    inputs = make_inputs({name: name for name in SCORE_COLUMNS}, {0: 4000, 1: 1000, 2: 1000}, seed=1)
    bin_indices = np.digitize(inputs.conditions[:, 0], result.mass.edges[1:-1])
    bin_aucs = result.discriminants[name].auc_against_rest
    assert len(bin_aucs) >= 2
    for auc in bin_aucs:
        bin_mask = bin_indices == auc.bin
        expected = roc_auc_score(inputs.labels[bin_mask] == label, inputs.scores[bin_mask, label])
        assert auc.raw.value == pytest.approx(expected, abs=1e-4)
    assert result.discriminants["p_vb_vs_background"].auc_against_rest is None
