"""The map's uncertainty and the thresholds, on a population whose pass rates are known for any cut."""

from functools import cache

import numpy as np
import pytest
from evaluation_helpers import evaluate_arrays, get_three_class_result, make_inputs
from helpers import make_toy_jets
from scipy import stats

from unsculpt import DDT, Cnots, QuantileMap
from unsculpt.core.weighted_stats import compute_root_mean_square
from unsculpt.evaluation.options import EvaluationSettings
from unsculpt.evaluation.scores import evaluate_scores
from unsculpt.metrics.bump_hunt import BumpHunt
from unsculpt.metrics.options import MetricsOptions
from unsculpt.report.evaluation_notes import format_map_uncertainties

REPLICA_COUNT = 6
TEST_JET_COUNT = 60_000
BIN_COUNT = 12


def get_score_distribution(mass):
    return stats.norm(np.sin(mass / 25), mass / 100)


def sample_jets(jet_count, seed):
    rng = np.random.default_rng(seed)
    mass = rng.uniform(50, 200, jet_count)
    return get_score_distribution(mass).rvs(random_state=rng), mass


@cache
def evaluate_model(model_class, direction):
    """Return a model of a score whose signal lies on the side `direction`, and its result."""
    (score, mass), (test_score, test_mass) = sample_jets(20_000, 0), sample_jets(TEST_JET_COUNT, 1)
    model = model_class(score_kind="real", replica_count=REPLICA_COUNT).fit(direction * score, mass)
    labels = 1.0 * (np.arange(TEST_JET_COUNT) < 100)
    return model, evaluate_arrays(
        model, direction * (test_score + 2 * labels), test_mass, labels, bins=BIN_COUNT
    )


def compute_true_deviations(model, cut, edges):
    """Return each replica's pass rate over the nominal one, normalized, less 1; shape (replicas, bins)."""
    mass = np.linspace(edges[0], edges[-1], 10 * BIN_COUNT + 1)
    mass = (mass[1:] + mass[:-1]) / 2
    direction = 1 if cut.direction == ">" else -1
    thresholds = [
        direction * model.inverse_transform(np.full(len(mass), cut.cut), mass, replica_index=index)
        for index in (None, *range(REPLICA_COUNT))
    ]
    rates = get_score_distribution(mass).sf(thresholds).reshape(-1, BIN_COUNT, 10).mean(axis=2)
    ratios = rates[1:] / rates[0]
    return ratios / ratios.mean(axis=1, keepdims=True) - 1


def assert_first_order_agreement(errors, expected, tolerance):
    """The second order, which averages out over many replicas, matters at single points."""
    assert np.median(errors / expected) == pytest.approx(1, abs=tolerance)
    assert errors == pytest.approx(expected, rel=0.4)


@pytest.mark.parametrize(
    ("model_class", "direction", "rejections"),
    [(QuantileMap, -1, [0.5, 0.9, 0.95, 0.99, 0.999]), (DDT, 1, [0.95])],
)
def test_band_is_the_spread_of_the_true_pass_rate_over_the_replicas(model_class, direction, rejections):
    model, result = evaluate_model(model_class, direction)
    discriminant = result.discriminants["score"]
    cuts = [cut for cut in discriminant.flat.cuts if cut.map_errors is not None]
    assert [cut.rejection for cut in cuts] == rejections
    assert all(cut.map_errors is None for cut in discriminant.raw.cuts)
    for cut, test in zip(cuts, discriminant.flat.flatness.tests, strict=True):
        expected = compute_root_mean_square(compute_true_deviations(model, cut, result.mass.edges))
        # Only 60 jets measure the slope of the tail at the tightest cut.
        tolerance = 0.25 if cut.rejection > 0.99 else 0.1
        assert_first_order_agreement(cut.map_errors, expected, tolerance)
        assert test.map_errors.mean() == pytest.approx(expected.mean(), rel=2 * tolerance)


def test_contribution_to_the_spurious_signal_is_the_spread_of_the_true_scans():
    model, result = evaluate_model(QuantileMap, -1)
    flat = result.discriminants["score"].flat
    cut = next(cut for cut in flat.cuts if cut.rejection == 0.95)
    total = result.background.counts
    hunt = BumpHunt.from_spectrum(result.mass.edges, total, total, 0.05)
    spectra = 0.05 * total * (1 + compute_true_deviations(model, cut, result.mass.edges))
    expected = compute_root_mean_square(np.array([hunt.scan_pulls(spectrum) for spectrum in spectra]))
    errors = flat.search.spurious.map_errors
    assert errors == pytest.approx(expected, rel=0.2, abs=0.03)
    assert (
        f"contributes up to {errors.max():.2f} standard errors" in format_map_uncertainties({"": result})[0]
    )
    # The map cannot be much noisier than the raw counts of its fit sample.
    assert all(0.1 < test.spurious_map_error < 2 * 3**0.5 for test in flat.flatness.tests)


def test_thresholds_are_the_conditional_quantiles_with_the_spread_of_the_replicas():
    model, result = evaluate_model(QuantileMap, -1)
    discriminant = result.discriminants["score"]
    mass = discriminant.thresholds.conditions["mass"]
    assert discriminant.thresholds.direction == "<"
    cuts = [cut for cut in discriminant.flat.cuts if cut.spectrum]
    for cut, threshold in zip(cuts, discriminant.thresholds.cuts, strict=True):
        flat_cut = np.full(len(mass), cut.cut)
        assert model.transform(threshold.values, mass) == pytest.approx(flat_cut)
        true_quantiles = stats.norm.ppf(get_score_distribution(mass).cdf(-threshold.values))
        assert np.median(true_quantiles) == pytest.approx(stats.norm.ppf(threshold.rejection), abs=0.1)
        replicas = [
            model.inverse_transform(flat_cut, mass, replica_index=index) for index in range(REPLICA_COUNT)
        ]
        expected = compute_root_mean_square(replicas - threshold.values)
        assert (threshold.map_band.high - threshold.map_band.low) / 2 == pytest.approx(expected)
        assert threshold.spread is None


def test_thresholds_of_two_conditions_have_one_axis_for_each():
    rng = np.random.default_rng(0)
    conditions = rng.uniform([50, 400], [200, 800], (10_000, 2))
    score = rng.normal(conditions @ [0.02, -0.005])
    model = DDT(score_kind="real", rejection=0.5).fit(score, conditions)
    thresholds = evaluate_arrays(model, score, conditions).discriminants["score"].thresholds
    mass, pt = thresholds.conditions.values()
    assert thresholds.cuts[0].values == pytest.approx(0.02 * mass[:, None] - 0.005 * pt, abs=0.25)
    assert thresholds.cuts[0].map_band is None


def test_median_threshold_of_a_joint_map_has_about_the_rejection_of_its_cut():
    jets = make_inputs({name: name for name in ("p_qcd", "p_top", "p_vb")}, {0: 20_000}, seed=2)
    p_qcd, _, p_vb = jets.scores.T
    thresholds = get_three_class_result().discriminants["p_vb_vs_background"].thresholds
    for cut in thresholds.cuts[:3]:
        assert np.all((cut.spread.low <= cut.values) & (cut.values <= cut.spread.high))
        pass_mask = p_vb / (p_vb + p_qcd) > np.interp(
            jets.conditions[:, 0], thresholds.conditions["mass"], cut.values
        )
        assert pass_mask.mean() == pytest.approx(1 - cut.rejection, rel=0.25)


def test_bands_of_a_joint_map_match_its_replicas():
    (scores, mass), (test_scores, test_mass) = make_toy_jets(2000), make_toy_jets(100_000, seed=2)
    model = Cnots(replica_count=3).fit(scores, mass)
    inputs = make_inputs({name: name for name in ("p_qcd", "p_top", "p_vb")}, {0: 10_000}, seed=1)
    options = MetricsOptions(bins=5, working_points=(0.5,), search_rejection=0.5, bootstraps=20)
    result = evaluate_scores(inputs, model, options, EvaluationSettings(mass_range=(30, 200)), seed=0)
    discriminant = result.discriminants["p_vb"]
    cut = next(cut for cut in discriminant.flat.cuts if cut.spectrum)
    bin_indices = np.digitize(test_mass, result.mass.edges[1:-1])
    spectra = np.array(
        [
            np.bincount(
                bin_indices, model.transform(test_scores, test_mass, replica_index=index)[:, 2] > cut.cut
            )
            for index in (None, 0, 1, 2)
        ]
    )
    spectra /= spectra.sum(axis=1, keepdims=True)
    # A fit of so few jets has large displacements.
    assert_first_order_agreement(cut.map_errors, compute_root_mean_square(spectra[1:] / spectra[0] - 1), 0.25)
    (threshold,) = discriminant.thresholds.cuts
    finite_mask = np.isfinite(threshold.values)
    assert np.all(
        ((threshold.map_band.low < threshold.values) & (threshold.values < threshold.map_band.high))[
            finite_mask
        ]
    )
    assert finite_mask.mean() > 0.9
