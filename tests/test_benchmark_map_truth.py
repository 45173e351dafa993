"""The benchmarks' measure of a map's error, on maps whose error is known."""

from types import SimpleNamespace

import numpy as np
import pytest
from decorrelators import BinnedQuantiles
from map_truth import Task, TruthSample
from populations import POPULATIONS, Population
from smoothed_table import measure_best_table

FIT_JET_COUNT = 20_000
ONE_SCORE = Task(is_multiclass=False)
INDEPENDENT = Population(POPULATIONS["skewed"].sample_mass, lambda mass, pt, latent, rng: latent - 3)


@pytest.fixture(scope="module")
def truth():
    return TruthSample(INDEPENDENT, 200_000, condition_count=1)


def test_identity_has_no_error_on_independent_scores_and_noise_has_no_efficiency(truth):
    task = Task(is_multiclass=True)
    error = truth.measure_map(SimpleNamespace(transform=lambda scores, mass: scores), task, FIT_JET_COUNT)
    assert error.relative_variances[:3] == pytest.approx(0, abs=0.06)
    for ratios in error.efficiency_ratios.values():
        assert ratios[:3] == pytest.approx(1, abs=0.05)
    noise = SimpleNamespace(transform=lambda scores, mass: np.random.default_rng(0).random(len(mass)))
    (ratios,) = truth.measure_map(noise, ONE_SCORE, FIT_JET_COUNT).efficiency_ratios.values()
    assert ratios[2] < 0.05


def test_unsmoothed_table_has_the_fit_samples_variance_and_smoothing_lowers_it(truth):
    fit_samples = [INDEPENDENT.sample_jets(FIT_JET_COUNT, 0, seed) for seed in range(3)]
    tables = [BinnedQuantiles().fit(*ONE_SCORE.select_inputs(jets)) for jets in fit_samples]
    variances = [truth.measure_map(table, ONE_SCORE, FIT_JET_COUNT).relative_variances[0] for table in tables]
    # The table's bins are wider than the test's at high mass, which lowers the variance there.
    assert 0.4 < np.mean(variances) < 1.1
    assert measure_best_table(truth, fit_samples, ONE_SCORE.discriminants)[0] < np.mean(variances) / 2
