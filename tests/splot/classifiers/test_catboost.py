import catboost
import numpy as np

from unsculpt import SWeightClassifier
from unsculpt.splot.classifiers.catboost import _convert_trees


def test_converted_trees_equal_catboost_predictions():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(2000, 4)).astype(np.float32)
    targets = features[:, 1] * features[:, 3]
    features[:, 0] = 1
    features[targets > 1, 1] = np.nan
    parameters = {"iterations": 20, "depth": 4, "boost_from_average": False, "thread_count": 1}
    model = catboost.CatBoost(parameters | {"allow_writing_files": False, "logging_level": "Silent"})
    model.fit(features, targets)
    features[-60:, 2] = [np.nan, np.inf, -np.inf] * 20
    logits = _convert_trees(model, logit_index=1, logit_count=2).predict_logits(features)
    np.testing.assert_allclose(logits, np.column_stack([np.zeros(2000), model.predict(features)]), atol=1e-12)


def test_trees_learn_from_missing_and_infinite_values():
    features = np.tile([np.nan, -np.inf, 0, np.inf], 50)[:, None]
    labels = np.tile([0, 0, 1, 0], 50)
    classifier = SWeightClassifier("catboost", trees=10, learning_rate=0.3).fit(features, labels)
    np.testing.assert_array_equal(classifier.predict(features), labels)


def test_turns_on_subsets_of_large_sample_learn_probability(monkeypatch):
    monkeypatch.setattr("unsculpt.splot.classifiers.catboost.MAX_ROW_COUNT", 1500)
    rng = np.random.default_rng(0)
    feature = rng.integers(5, size=(5000, 1))
    expected = 0.1 + 0.2 * feature[:, 0]
    classifier = SWeightClassifier("catboost", trees=100, validation_share=0)
    classifier.fit(feature, rng.normal(expected, 0.1))
    np.testing.assert_allclose(classifier.predict_proba(feature)[:, 1], expected, atol=0.02)
