"""The metrics of cuts and of the separation, on samples whose true values are known."""

import numpy as np
import pytest
from evaluation_helpers import evaluate_arrays
from scipy import stats
from sklearn.metrics import roc_auc_score

from unsculpt.evaluation.options import EvaluationSettings
from unsculpt.evaluation.sample import build_sample
from unsculpt.evaluation.scoring import ScoredJets
from unsculpt.evaluation.separation import average_mass_bin_aucs, compute_mass_bin_aucs
from unsculpt.metrics.options import MetricsOptions

JET_COUNT = 6000
TRUE_AUC = stats.norm.cdf(0.5**0.5)


def make_gaussian_jets(seed):
    """Return a mass-independent score whose signal is one sigma higher, the mass, the labels and weights."""
    rng = np.random.default_rng(seed)
    labels = 1.0 * (np.arange(JET_COUNT) % 3 == 0)
    return (
        rng.normal(size=JET_COUNT) + labels,
        rng.uniform(0, 1, JET_COUNT),
        labels,
        rng.uniform(0.2, 2, JET_COUNT),
    )


def evaluate_gaussian_jets(*arrays, **options):
    return evaluate_arrays(None, *arrays, score_kind="real", bins=9, working_points=(0.9,), **options)


def test_estimates_and_errors_match_the_truth_over_many_samples():
    true_efficiency = stats.norm.sf(stats.norm.ppf(0.9) - 1)
    efficiency_pulls = []
    auc_pulls = []
    chi2_values = []
    is_in_band = []
    for seed in range(100):
        result = evaluate_gaussian_jets(*make_gaussian_jets(seed), bootstraps=100)
        metrics = result.discriminants["score"].raw
        index = [cut.rejection for cut in metrics.cuts].index(0.9)
        cut, band = metrics.cuts[index], result.ideal_inverse_jsd[index]
        efficiency = cut.efficiency["label 1"]
        auc = metrics.signals["label 1"].auc
        efficiency_pulls.append((efficiency.value - true_efficiency) / efficiency.error)
        auc_pulls.append((auc.value - TRUE_AUC) / auc.error)
        chi2_values.append(cut.chi2_per_ndf["mass"])
        is_in_band.append(band.low < cut.inverse_jsd.value < band.high)
    for pulls in (efficiency_pulls, auc_pulls):
        assert abs(np.mean(pulls)) < 0.35
        assert np.std(pulls) == pytest.approx(1, abs=0.22)
    assert np.mean(chi2_values) == pytest.approx(1, abs=0.15)
    assert np.mean(is_in_band) == pytest.approx(0.68, abs=0.14)


def test_cuts_and_auc_from_histograms_equal_those_of_the_single_jets():
    score, mass, labels, weights = make_gaussian_jets(0)
    metrics = evaluate_gaussian_jets(score, mass, labels, weights).discriminants["score"].raw
    expected_auc = roc_auc_score(labels, score, sample_weight=weights)
    assert metrics.signals["label 1"].auc.value == pytest.approx(expected_auc, abs=1e-12)
    background = labels == 0
    for cut in metrics.cuts:
        quantile = np.quantile(
            score[background], cut.rejection, weights=weights[background], method="inverted_cdf"
        )
        assert np.array_equal(score > cut.cut, score > quantile)


def test_mass_bin_aucs_ignore_a_shift_that_depends_only_on_the_mass():
    score, mass, labels, weights = make_gaussian_jets(0)
    jets = ScoredJets({"mass": mass}, weights, labels, np.ones(JET_COUNT, bool), {})
    sample = build_sample(jets, MetricsOptions(bins=10), EvaluationSettings(mass_range=(0, 1)), seed=0)
    bin_aucs = compute_mass_bin_aucs(sample, score + 5 * np.floor(10 * mass), score, labels == 1, labels == 0)
    assert [auc.ratio.value for auc in bin_aucs] == pytest.approx([1] * 10)
    mean_auc = average_mass_bin_aucs(bin_aucs)
    assert mean_auc.raw == pytest.approx(TRUE_AUC, abs=0.02)
    assert mean_auc.loss.value == pytest.approx(0)
