import numpy as np
import pytest

from unsculpt import InputError, SPlot, fit_mass, mass_dependence
from unsculpt.splot.toy import MASS_RANGE, toy_candidates


@pytest.fixture(scope="module")
def toy():
    return toy_candidates(1_000_000)


@pytest.fixture(scope="module")
def fit(toy):
    return fit_mass(toy.mass, MASS_RANGE)


def test_mass_dependence_detects_oscillation_and_measures_effect_size(toy, fit):
    feature = toy.features[:, 0]
    oscillation = np.cos(8 * np.pi * toy.mass)
    independent = mass_dependence(fit, toy.mass, feature)
    weak = mass_dependence(fit, toy.mass, feature + 0.015 * oscillation)
    strong = mass_dependence(fit, toy.mass, feature + 0.4 * oscillation)
    assert independent.p_value > 0.01
    assert weak.p_value < 1e-4
    assert [independent.matters, weak.matters, strong.matters] == [False, False, True]
    assert mass_dependence(fit, toy.mass, feature + 0.4 * oscillation > 1.5).matters


@pytest.mark.parametrize(("signal_nan_rate", "background_nan_rate"), [(0.3, 0.3), (0, 0.9), (0, 1)])
def test_mass_dependence_passes_when_nan_rate_depends_only_on_component(
    toy, fit, signal_nan_rate, background_nan_rate
):
    nan_rates = np.where(toy.label, signal_nan_rate, background_nan_rate)
    nan_mask = np.random.default_rng(7).random(len(toy.mass)) < nan_rates
    dependence = mass_dependence(fit, toy.mass, np.where(nan_mask, np.nan, toy.features[:, 0]))
    assert dependence.size < 0.01
    assert dependence.p_value > 1e-3


def test_mass_dependence_size_is_not_diluted_by_nan_rows(toy, fit):
    feature = toy.features[:, 0] + 0.4 * np.cos(8 * np.pi * toy.mass)
    sparse_feature = np.where(np.arange(len(feature)) % 10 == 0, feature, np.nan)
    expected_size = mass_dependence(fit, toy.mass, feature).size
    assert mass_dependence(fit, toy.mass, sparse_feature).size == pytest.approx(expected_size, rel=0.05)


def test_mass_dependence_detects_nan_rate_that_depends_on_mass(toy, fit):
    # Without the upper sideband, the background no longer cancels in an sWeighted sum.
    assert mass_dependence(fit, toy.mass, np.where(toy.mass > 0.8, np.nan, toy.features[:, 0])).matters


def test_mass_dependence_rejects_too_few_finite_values(toy, fit):
    with pytest.raises(InputError, match=r"at least 40 candidates .* got 30"):
        mass_dependence(fit, toy.mass[:100], np.where(np.arange(100) < 30, 1, np.nan))


@pytest.mark.parametrize(("peak_mean", "power", "expected_degree"), [(0.25, 1, 1), (0.5, 2, 2)])
def test_mass_dependence_estimates_bias_of_mean_and_recommends_cows(peak_mean, power, expected_degree):
    rng = np.random.default_rng(0)
    background_mass = rng.random(200_000)
    trend = (background_mass - 0.5) ** power
    mass = np.concatenate([rng.normal(peak_mean, 0.04, 10_000), background_mass])
    noise = rng.standard_normal(len(mass))
    feature = noise + np.concatenate([np.zeros(10_000), 0.05 * trend / trend.std()])
    fit = fit_mass(mass, (0, 1))
    true_bias = SPlot(fit).mean(mass, feature - noise).value
    dependence = mass_dependence(fit, mass, feature)
    assert dependence.size < 0.05
    assert dependence.matters
    assert abs(dependence.bias.value - true_bias) < 3 * dependence.bias.error < 0.6 * abs(true_bias)
    assert dependence.cow_degree == expected_degree
    assert f"COWs of degree {expected_degree}" in str(dependence)
    assert not mass_dependence(fit, mass, feature, degree=expected_degree).matters
    corrected = SPlot(fit, method="cows", degree=expected_degree).mean(mass, feature)
    assert abs(corrected.value) < 3 * corrected.error
    assert not mass_dependence(fit, mass, noise).matters


def test_mass_dependence_recommends_no_cows_for_dependence_in_signal(toy, fit):
    rows = slice(100_000)
    feature = toy.features[rows, 0] + 15 * toy.label[rows] * (toy.mass[rows] - 0.5)
    dependence = mass_dependence(fit, toy.mass[rows], feature)
    assert dependence.matters
    assert dependence.cow_degree is None
