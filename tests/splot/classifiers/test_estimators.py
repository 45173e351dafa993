import tracemalloc
from functools import cache

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_predict, cross_val_score
from sklearn.utils.estimator_checks import check_estimator

from unsculpt import InputError, SPlot, SWeightClassifier, TwoSampleClassifier, fit_mass, weighted_auc
from unsculpt.splot.classifiers.options import LearnerOptions
from unsculpt.splot.toy import MASS_RANGE, toy_candidates

# docs/learning.md gives the reasons.
INAPPLICABLE_CHECKS = {
    SWeightClassifier: {
        "check_sample_weight_equivalence_on_dense_data",
        "check_classifiers_regression_target",
    },
    TwoSampleClassifier: {"check_sample_weight_equivalence_on_dense_data"},
}
FAST_OPTIONS = {"hidden": (16,), "epochs": 15, "learning_rate": 0.02, "batch_size": 1024}
OPTIONS_BY_MODEL = {"network": {}, "catboost": {"trees": 50, "learning_rate": 0.2}}


@cache
def make_sweighted_toy(size, signal_fraction=0.3, sample=0):
    toy = toy_candidates(size, signal_fraction, sample=sample)
    return toy, SPlot(fit_mass(toy.mass, MASS_RANGE)).weights(toy.mass)["signal"]


@pytest.mark.parametrize("model", ["network", "catboost"])
@pytest.mark.parametrize("loss", ["likelihood", "constrained_mse", "labels"])
def test_sweight_classifier_learns_probability_at_low_signal_fraction(model, loss):
    toy, sweights = make_sweighted_toy(40_000, signal_fraction=0.1)
    test = toy_candidates(10_000, 0.1, seed=1)
    classifier = SWeightClassifier(model, loss, **OPTIONS_BY_MODEL[model])
    classifier.fit(toy.features, toy.label if loss == "labels" else sweights)
    predicted = classifier.predict_proba(test.features)[:, 1]
    assert predicted.mean() == pytest.approx(0.1, abs=0.025)
    constant_prediction_error = np.abs(0.1 - test.signal_probability).mean()
    assert np.abs(predicted - test.signal_probability).mean() < 0.5 * constant_prediction_error


def test_sweight_classifier_diverges_only_with_sweighted_log_loss():
    toy, sweights = make_sweighted_toy(1000)
    final_losses = {}
    for loss in ("sweights", "likelihood", "constrained_mse"):
        classifier = SWeightClassifier(loss=loss, epochs=150, validation_share=0, learning_rate=3e-3)
        final_losses[loss] = classifier.fit(toy.features, sweights).history_[-1]["loss"]
    assert final_losses["sweights"] < -10
    assert min(final_losses["likelihood"], final_losses["constrained_mse"]) > 0


@pytest.mark.parametrize("model", ["network", "catboost"])
def test_two_sample_classifier_has_higher_auc_with_sweights(model):
    first_toy, first_sweights = make_sweighted_toy(8000, sample=0)
    second_toy, second_sweights = make_sweighted_toy(8000, sample=1)
    features = np.concatenate([first_toy.features, second_toy.features])
    sweights = np.concatenate([first_sweights, second_sweights])
    test_features = np.concatenate([toy_candidates(4000, 1, 1, sample).features for sample in (0, 1)])
    aucs = {}
    for loss in ("constrained_mse", "sweights", "ignore"):
        classifier = TwoSampleClassifier(model, loss, **OPTIONS_BY_MODEL[model] or FAST_OPTIONS)
        classifier.fit(features, np.repeat([0, 1], 8000), sweights)
        aucs[loss] = classifier.score(test_features, np.repeat([0, 1], 4000))
    assert min(aucs["constrained_mse"], aucs["sweights"]) > aucs["ignore"] + 0.1


def test_sweight_classifier_supports_clone_and_cross_validation():
    toy, sweights = make_sweighted_toy(9000)
    sweights = np.where(np.arange(9000) < 20, np.nan, sweights)
    classifier = clone(SWeightClassifier(hidden=(16,), epochs=30)).set_params(learning_rate=0.01)
    expected_auc = pytest.approx(weighted_auc(toy.label, toy.signal_probability).value, abs=0.05)
    assert cross_val_score(classifier, toy.features[20:], sweights[20:], cv=3).mean() == expected_auc
    assert classifier.fit(toy.features, sweights).score(toy.features, sweights) == expected_auc


@pytest.mark.parametrize("classifier_class", [SWeightClassifier, TwoSampleClassifier])
def test_get_params_returns_every_option(classifier_class):
    expected = LearnerOptions(epochs=3).model_dump() | {"loss": None}
    assert classifier_class(epochs=3).get_params() == expected


def test_constructor_and_set_params_reject_unknown_keyword():
    with pytest.raises(TypeError, match="'epoch'"):
        SWeightClassifier(epoch=3)
    with pytest.raises(ValueError, match="'epoch'"):
        SWeightClassifier().set_params(epoch=3)


def test_predict_requires_fit():
    with pytest.raises(InputError, match="not fitted") as error_info:
        SWeightClassifier().predict(np.zeros((3, 2)))
    assert isinstance(error_info.value, NotFittedError)


@pytest.mark.parametrize(
    ("parameters", "overrides", "expected_message"),
    [
        ({"loss": "mse"}, {}, "loss must be one of .* got 'mse'"),
        ({"epochs": 0}, {}, "epochs: .* got 0"),
        ({"validation_share": 0.9999}, {}, "validation_share=0.9999 leaves none"),
        ({"loss": "labels"}, {}, "labels in y must be 0 or 1"),
        ({}, {"y": np.zeros(1999)}, "y has 1999"),
        ({}, {"features": np.tile([0, 1, 2, np.nan], (2000, 1))}, "feature 3 has NaN"),
        ({}, {"y": np.linspace(-1, 5, 2000)}, "sum to 2 times the total event weight"),
        ({}, {"sweights": np.zeros(2000)}, "either y or sweights"),
        ({}, {"densities": np.ones(2000)}, "densities must have 2 columns"),
        ({}, {"densities": np.zeros((2000, 2))}, r"non-negative with a positive sum .* got \[0.0, 0.0\]"),
    ],
)
def test_sweight_classifier_fit_rejects_invalid_input(parameters, overrides, expected_message):
    toy, sweights = make_sweighted_toy(2000)
    with pytest.raises(InputError, match=expected_message):
        SWeightClassifier(**parameters).fit(**{"features": toy.features, "y": sweights} | overrides)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("classifier_class", INAPPLICABLE_CHECKS)
def test_estimator_passes_every_applicable_scikit_learn_check(classifier_class):
    results = check_estimator(classifier_class(hidden=(8,), epochs=20, learning_rate=0.05), on_fail=None)
    failures = {
        result["check_name"]: result["exception"] for result in results if result["status"] == "failed"
    }
    assert set(failures) == INAPPLICABLE_CHECKS[classifier_class], failures


def test_cross_val_predict_takes_sweights_as_parameter_and_rejects_them_as_y():
    toy, sweights = make_sweighted_toy(6000)
    classifier = SWeightClassifier(**FAST_OPTIONS)
    probabilities = cross_val_predict(
        classifier, toy.features, params={"sweights": sweights}, cv=2, method="predict_proba"
    )
    assert probabilities.shape == (6000, 2)
    assert weighted_auc(toy.label, probabilities[:, 1]).value > 0.8
    with pytest.warns(UserWarning, match="unique classes"), pytest.raises(InputError, match="omit y there"):
        cross_val_predict(classifier, toy.features, sweights, cv=2, method="predict_proba")


def test_score_takes_event_weights_from_all_columns_and_stays_in_unit_interval():
    toy, sweights = make_sweighted_toy(6000)
    classifier = SWeightClassifier(**FAST_OPTIONS).fit(toy.features, sweights)
    columns = 2.5 * np.column_stack([sweights, 1 - sweights])
    assert classifier.score(toy.features, columns) == pytest.approx(classifier.score(toy.features, sweights))
    small_sample_scores = [
        classifier.score(toy.features[rows], sweights[rows]) for rows in np.split(np.arange(1800), 30)
    ]
    assert max(small_sample_scores) == 1


@pytest.mark.parametrize(
    ("loss", "scale", "negative_fraction"),
    [("constrained_mse", 1e-5, 0), ("constrained_mse", 300, 0.15), ("likelihood", 3, 0.15)],
)
def test_two_sample_classifier_finds_constant_ratio_for_matching_weighted_simulation(
    loss, scale, negative_fraction
):
    rng = np.random.default_rng(0)
    row_count = 20_000
    mass = np.append(rng.normal(0.5, 0.04, row_count), rng.uniform(0, 1, row_count))
    data_weights = rng.uniform(1, 4, 2 * row_count)
    fit = fit_mass(mass, MASS_RANGE, sample_weight=data_weights)
    sweights = SPlot(fit).weights(mass, data_weights)["signal"]
    data = np.append(rng.normal(0.6, 1, row_count), rng.normal(-1, 1, row_count))
    simulation = rng.normal(0, 1, row_count)
    weights = scale * np.exp(0.6 * simulation) * np.where(rng.random(row_count) < negative_fraction, -1, 1)
    classifier = TwoSampleClassifier(loss=loss, **FAST_OPTIONS).fit(
        np.append(simulation, data)[:, None],
        np.repeat(["a: simulation", "b: data"], [row_count, 2 * row_count]),
        np.append(weights, sweights),
        sample_weight=np.append(weights, data_weights),
    )
    ratios = np.exp(classifier.decision_function([[-1], [0], [1], [2]]))
    np.testing.assert_allclose(ratios, sweights.sum() / weights.sum(), rtol=0.15)


def test_network_is_insensitive_to_long_tails_and_offsets():
    toy, sweights = make_sweighted_toy(6000)
    features = toy.features[:, :3] + [1e9, 0, 0]
    features[:5, 1:] = 1e7
    classifier = SWeightClassifier(**FAST_OPTIONS).fit(features, sweights)
    best_auc = weighted_auc(toy.label, toy.signal_probability).value
    assert weighted_auc(toy.label, classifier.decision_function(features)).value > best_auc - 0.02


def test_fit_allocates_less_than_feature_matrix():
    toy, sweights = make_sweighted_toy(5000)
    features = np.tile(toy.features.astype(np.float32), (160, 1))
    sweights = np.tile(sweights, 160)
    classifier = SWeightClassifier(hidden=(2,), epochs=1, batch_size=4096).fit(toy.features, sweights[:5000])
    tracemalloc.start()
    classifier.fit(features, sweights)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < features.nbytes
