import numpy as np
import pytest

from unsculpt import SPlot, fit_mass
from unsculpt.splot.classifiers.predictors import SplinePredictor, SumPredictor
from unsculpt.splot.classifiers.reweighting import fit_log_ratio

ROW_COUNT = 15_000


def learn_log_ratio(compute_log_ratio, feature_count, transform_features=lambda features: features):
    """Return the predictor, and the RMS of its error relative to that of a constant."""
    rng = np.random.default_rng(0)
    simulation, test = rng.normal(size=(2, ROW_COUNT, feature_count))
    population = rng.normal(size=(20 * ROW_COUNT, feature_count))
    ratios = np.exp(compute_log_ratio(population))
    signal = rng.choice(population, ROW_COUNT, p=ratios / ratios.sum())
    # Part of the background lies where there is no simulation, so the log-loss would diverge there.
    background = rng.normal(-1.5, 1.5, (ROW_COUNT, feature_count))
    mass = np.append(rng.normal(0.5, 0.04, ROW_COUNT), rng.uniform(0, 1, ROW_COUNT))
    weights = np.append(np.full(ROW_COUNT, 1e-3), SPlot(fit_mass(mass, (0, 1))).weights(mass)["signal"])
    features = transform_features(np.concatenate([simulation, signal, background]))
    indices = np.arange(len(features))
    predictor = fit_log_ratio(features, indices >= ROW_COUNT, weights, indices, seed=0)
    expected = compute_log_ratio(test) - np.log(ratios.mean())
    errors = predictor.predict_logits(transform_features(test))[:, 0] - expected
    return predictor, np.sqrt(np.mean(errors**2)) / expected.std()


@pytest.mark.parametrize("feature_count", [2, 5])
def test_splines_learn_shift_and_correlation_of_features_with_long_tails(feature_count):
    predictor, relative_error = learn_log_ratio(
        lambda x: 0.4 * x[:, 0] + 0.3 * x[:, 0] * x[:, 1] - 0.2 * x[:, 1] ** 2, feature_count, np.exp
    )
    assert isinstance(predictor, SplinePredictor)
    assert relative_error < 0.2


def test_splines_accept_flags_and_constant_features():
    _, relative_error = learn_log_ratio(
        lambda x: 1.0 * (x[:, 0] > 1),
        3,
        lambda x: np.column_stack([x[:, 0] > 1, 0 * x[:, 1], x[:, 2].round()]),
    )
    assert relative_error < 0.15


def test_network_learns_interaction_of_three_features():
    predictor, relative_error = learn_log_ratio(lambda x: np.tanh(x).prod(axis=1) * 2, 3)
    assert isinstance(predictor, SumPredictor)
    assert relative_error < 0.5
