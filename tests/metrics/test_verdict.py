"""The error rates of the flatness test, on pseudo-experiments."""

import numpy as np
import pytest
from scipy import stats

from unsculpt.metrics.options import DEFAULT_WORKING_POINTS
from unsculpt.metrics.verdict import FlatnessTest

WEIGHT_SAMPLERS = {
    "equal": lambda rng, mass: np.ones(len(mass)),
    "signed": lambda rng, mass: rng.choice([-1.0, 1], len(mass), p=[0.2, 0.8]),
    "sliced": lambda rng, mass: rng.choice([1, 10, 100], len(mass), p=[0.8, 0.17, 0.03]) / mass,
}


def sample_mass(jet_count, rng):
    return 20 + rng.gamma(2.5, 35, jet_count)


@pytest.mark.parametrize(
    ("weight_kind", "experiment_count"), [("equal", 500), ("signed", 250), ("sliced", 250)]
)
def test_perfect_map_is_rejected_at_the_nominal_rate(weight_kind, experiment_count):
    rng = np.random.default_rng(0)
    mass = sample_mass(5000, rng)
    test = FlatnessTest({"mass": mass}, WEIGHT_SAMPLERS[weight_kind](rng, mass), DEFAULT_WORKING_POINTS)
    verdicts = [test.evaluate_score(rng.random(len(mass))) for _ in range(experiment_count)]
    rejection_count = sum(not verdict.is_flat for verdict in verdicts)
    assert stats.binomtest(rejection_count, experiment_count, 0.01).pvalue > 0.01
    # The lower limit needs a threshold that more experiments reach.
    assert 0.03 < np.mean([verdict.p_value < 0.1 for verdict in verdicts]) < 0.14


@pytest.mark.parametrize("peak_mass", [80, 175])
def test_bump_of_five_standard_errors_is_detected_and_located(peak_mass):
    rng = np.random.default_rng(0)
    mass = sample_mass(20_000, rng)
    shape = np.exp(-0.5 * ((mass - peak_mass) / (0.1 * peak_mass)) ** 2)
    # The least-squares error of the bump's height in the pass rate at 95 % rejection.
    height_error = np.sqrt(0.05 * 0.95 / np.sum((shape - shape.mean()) ** 2))
    pass_rates = 0.05 + 5 * height_error * (shape - shape.mean())
    test = FlatnessTest({"mass": mass}, np.ones(len(mass)), DEFAULT_WORKING_POINTS)
    verdicts = [test.evaluate_score(-rng.random(len(mass)) / pass_rates) for _ in range(40)]
    assert np.mean([not verdict.is_flat for verdict in verdicts]) > 0.85
    cut_tests = [verdict.tests[2] for verdict in verdicts]
    assert np.mean([item.spurious_signal for item in cut_tests]) == pytest.approx(5, abs=0.6)
    assert np.median([item.spurious_position for item in cut_tests]) == pytest.approx(peak_mass, rel=0.05)


def test_fit_sample_size_explains_only_what_its_noise_can():
    rng = np.random.default_rng(0)
    mass = sample_mass(20_000, rng)
    test = FlatnessTest({"mass": mass}, np.ones(len(mass)), (0.5, 0.9))
    score = rng.normal(size=len(mass)) + 0.2 * np.sin(mass / 10)
    small_fit, large_fit = (test.evaluate_score(score, fit_row_count) for fit_row_count in (500, 500_000))
    assert small_fit.p_value == large_fit.p_value < 1e-6
    assert small_fit.required_fit_rows > 500
    assert large_fit.required_fit_rows is None


@pytest.mark.parametrize("values", [np.ones(1000), np.full(1000, np.nan)])
def test_variable_without_two_bins_gives_no_verdict(values):
    assert FlatnessTest({"x": values}, np.ones(1000), (0.5,)).evaluate_score(np.arange(1000)) is None


def test_discrete_variable_matches_a_contingency_test():
    rng = np.random.default_rng(0)
    values = rng.integers(4, size=10_000)
    score = rng.random(10_000) + 0.005 * values
    (test,) = FlatnessTest({"x": 1.0 * values}, np.ones(10_000), (0.5,)).evaluate_score(score).tests
    reference = stats.chi2_contingency(stats.contingency.crosstab(values, score > np.median(score)).count)
    assert (test.chi2, test.ndf, test.chi2_p_value) == pytest.approx(
        (reference.statistic, reference.dof, reference.pvalue), rel=1e-4
    )
