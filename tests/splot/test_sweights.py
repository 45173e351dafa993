from functools import lru_cache

import numpy as np
import pytest
import sweights
from hepstats.splot import compute_sweights
from hepstats_adapter import build_hepstats_model
from scipy import stats

from unsculpt import InputError, SPlot, Template, fit_mass
from unsculpt.splot.toy import MASS_RANGE, toy_candidates

# The true mean of the toy signal's first feature, which is a unit Gaussian.
SIGNAL_MEAN = 0.6


@pytest.fixture(scope="module")
def toy():
    return toy_candidates(30_000)


@pytest.fixture(scope="module")
def fit(toy):
    return fit_mass(toy.mass, MASS_RANGE)


def get_density_functions(fit):
    return [
        lambda mass, index=index: fit.densities(np.ravel(mass))[:, index].reshape(np.shape(mass))
        for index in (0, 1)
    ]


def get_yield_values(fit):
    return [estimate.value for estimate in fit.yields.values()]


def test_weights_match_sweights_package(toy, fit):
    reference = sweights.SWeight(
        toy.mass, get_density_functions(fit), get_yield_values(fit), [MASS_RANGE], checks=False
    )
    for index, actual in enumerate(SPlot(fit).weights(toy.mass).values()):
        np.testing.assert_allclose(actual, reference.get_weight(index, toy.mass), atol=1e-4)


def test_cows_match_sweights_package(toy, fit):
    signal, background = get_density_functions(fit)
    background_basis = [background, lambda mass: mass * background(mass)]
    reference = sweights.Cow(MASS_RANGE, signal, background_basis, verbose=False)
    actual = SPlot(fit, method="cows", degree=1, variance="uniform").weights(toy.mass)["signal"]
    np.testing.assert_allclose(actual, reference.get_weight(0, toy.mass), atol=1e-4)


def test_weights_match_hepstats(toy, fit):
    model = build_hepstats_model(get_density_functions(fit), get_yield_values(fit))
    reference = compute_sweights(model, toy.mass)
    for actual, expected in zip(SPlot(fit).weights(toy.mass).values(), reference.values(), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-9)


def test_probabilities_sum_to_yields(toy, fit):
    np.testing.assert_allclose(fit.probabilities(toy.mass).sum(axis=0), get_yield_values(fit))


def test_weights_are_nan_outside_fit_range(fit):
    assert np.isnan(SPlot(fit).weights([-0.1, 0, 1, 1.1, np.nan])["signal"]).tolist() == [1, 0, 0, 1, 1]


@lru_cache(maxsize=200)  # sWeights and COWs use the same fits
def fit_pseudo_experiment(seed, has_event_weights, has_templates):
    rng = np.random.default_rng(seed)
    toy = toy_candidates(rng.poisson(4000), 0.3, seed)
    event_weights = rng.choice([-0.5, 1.0, 1.0, 2.5], len(toy.mass)) if has_event_weights else None
    components = None
    if has_templates:
        simulation = toy_candidates(4000, 0.3, 1000 + seed)
        components = {
            "signal": Template(simulation.mass[simulation.label == 1]),
            "background": Template(simulation.mass[simulation.label == 0]),
        }
    return toy, event_weights, fit_mass(toy.mass, MASS_RANGE, components, event_weights)


@pytest.mark.parametrize("case", ["sweights", "cows", "event weights", "templates"])
def test_histogram_and_mean_have_standard_normal_pulls(case):
    edges = np.array([-20, 0, 1, 20])
    true_yield = 1200
    true_counts = true_yield * np.diff(stats.norm(SIGNAL_MEAN).cdf(edges))
    pulls = []
    naive_error_ratios = []
    for seed in range(200):
        toy, event_weights, fit = fit_pseudo_experiment(seed, case == "event weights", case == "templates")
        feature = toy.features[:, 0]
        splot = SPlot(fit, method="cows" if case == "cows" else "sweights")
        histogram = splot.histogram(toy.mass, feature, edges, sample_weight=event_weights)
        total = splot.histogram(toy.mass, feature, edges[[0, -1]], sample_weight=event_weights)
        mean = splot.mean(toy.mass, feature, sample_weight=event_weights)
        pulls.append(
            [
                *(histogram.counts - true_counts) / histogram.errors,
                *(total.counts - true_yield) / total.errors,
                (mean.value - SIGNAL_MEAN) / mean.error,
            ]
        )
        naive_error = np.linalg.norm(splot.weights(toy.mass, event_weights)["signal"])
        naive_error_ratios.append(naive_error / total.errors[0])
    np.testing.assert_allclose(np.std(pulls, axis=0), 1, atol=0.15)
    np.testing.assert_allclose(np.mean(pulls, axis=0), 0, atol=0.3)
    assert np.mean(naive_error_ratios) < 0.9


def test_mean_of_other_sample_requires_independent(fit):
    other = toy_candidates(30_000, 0.5, seed=1)
    with pytest.raises(InputError, match="independent=True"):
        SPlot(fit).mean(other.mass, other.features[:, 0])
    mean = SPlot(fit).mean(other.mass, other.features[:, 0], independent=True)
    assert abs(mean.value - SIGNAL_MEAN) < 3 * mean.error < 0.06


def test_cows_are_unbiased_when_background_shape_depends_on_feature():
    rng = np.random.default_rng(0)
    feature = np.concatenate([np.zeros(20_000), rng.integers(2, size=200_000)])
    mass = np.concatenate([rng.normal(0.3, 0.05, 20_000), np.sqrt(rng.random(200_000))])
    mass[feature == 1] = 1 - mass[feature == 1]
    fit = fit_mass(mass, (0, 1))
    classic_mean = SPlot(fit).mean(mass, feature)
    cow_mean = SPlot(fit, method="cows", degree=1).mean(mass, feature)
    assert abs(cow_mean.value) < 3 * cow_mean.error
    assert abs(classic_mean.value) > 10 * classic_mean.error


def test_mean_excludes_nan_features(toy, fit):
    nan_mask = np.random.default_rng(7).random(len(toy.mass)) < np.where(toy.label, 0.2, 0.6)
    splot = SPlot(fit)
    assert splot.mean(toy.mass, np.where(nan_mask, np.nan, 7)) == pytest.approx((7, 0), abs=1e-9)
    mean = splot.mean(toy.mass, np.where(nan_mask, np.nan, toy.features[:, 0]))
    assert abs(mean.value - SIGNAL_MEAN) < 3 * mean.error < 0.06
    assert mean == pytest.approx(splot.mean(toy.mass[~nan_mask], toy.features[~nan_mask, 0]))


def test_histogram_excludes_nan_features(toy, fit):
    finite_mask = np.arange(len(toy.mass)) % 4 > 0
    feature = np.where(finite_mask, toy.features[:, 0], np.nan)
    splot = SPlot(fit)
    histogram = splot.histogram(toy.mass, feature, bins=6)
    signal_weights = splot.weights(toy.mass)["signal"]
    expected_counts, expected_edges = np.histogram(
        feature[finite_mask], 6, weights=signal_weights[finite_mask]
    )
    np.testing.assert_allclose(histogram.edges, expected_edges)
    np.testing.assert_allclose(histogram.counts, expected_counts)
    subset_histogram = splot.histogram(toy.mass[finite_mask], feature[finite_mask], bins=6)
    np.testing.assert_allclose(histogram.covariance, subset_histogram.covariance)


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"bins": [2, 1, 0]}, r"bins must be .* increasing edges, got \[2, 1, 0\]"),
        ({"bins": [0, np.nan]}, "bins must be"),
        ({"bins": [0]}, "bins must be"),
        ({"bins": 0}, "bins must be .* got 0"),
        ({"bins": 1001}, "at most 1000 bins, got 1001"),
        ({"component": "sig"}, "component must be one of .*'signal'.* got 'sig'"),
        ({"feature": np.zeros(3)}, "mass has 30000 rows but feature has 3"),
        ({"feature": np.full(30_000, np.nan)}, "feature must be finite"),
    ],
)
def test_histogram_rejects_invalid_arguments(toy, fit, overrides, expected_message):
    with pytest.raises(InputError, match=expected_message):
        SPlot(fit).histogram(**{"mass": toy.mass, "feature": toy.features[:, 0]} | overrides)


@pytest.mark.parametrize(("name", "value"), [("degree", 2), ("variance", "uniform")])
def test_splot_rejects_cow_option_for_classic_method(fit, name, value):
    with pytest.raises(InputError, match=f"{name}={value!r} requires method='cows'"):
        SPlot(fit, **{name: value})


def test_splot_accepts_default_cow_options_for_classic_method(fit):
    assert SPlot(fit, method="sweights", degree=0, variance="fit").options == SPlot(fit).options


def test_from_pdfs_matches_sweights_package_and_true_mean(toy, fit):
    signal, background = get_density_functions(fit)
    pdfs = {"signal": lambda mass: 7 * signal(mass), "background": background}
    splot = SPlot.from_pdfs(pdfs, get_yield_values(fit), MASS_RANGE)
    reference = sweights.SWeight(
        toy.mass,
        [signal, background],
        get_yield_values(fit),
        [MASS_RANGE],
        method="integration",
        checks=False,
    )
    actual = splot.weights(toy.mass)["signal"]
    np.testing.assert_allclose(actual, reference.get_weight(0, toy.mass), atol=1e-4)
    assert actual.sum() == pytest.approx(fit.yields["signal"].value)
    mean = splot.mean(toy.mass, toy.features[:, 0])
    assert mean == pytest.approx(SPlot(fit).mean(toy.mass, toy.features[:, 0]), rel=0.1)


@pytest.mark.parametrize(
    ("second_pdf", "yields", "expected_message"),
    [
        (np.exp, [1], "one entry for each of the 2 pdfs, got 1"),
        (np.exp, {"a": 1, "c": 2}, "the keys of pdfs"),
        (np.exp, [1, np.nan], "yields.b: .*finite"),
        (np.exp, [10, -5], "positive total density"),
        (np.negative, [1, 1], r"pdfs\['b'\]: density must be finite and non-negative"),
        (np.ones_like, [1, 1], "linearly independent"),
    ],
)
def test_from_pdfs_rejects_invalid_arguments(second_pdf, yields, expected_message):
    with pytest.raises(InputError, match=expected_message):
        SPlot.from_pdfs({"a": np.ones_like, "b": second_pdf}, yields, (0, 3))
