import numpy as np
import pandas as pd
import pytest
from splot_helpers import MASS_RANGE, compute_pull, sample_background

from unsculpt import CustomShape, FitError, InputError, SPlot, fit_mass

LIFETIME = 1.5
TIME_RANGE = (0, 12)
DECAY = CustomShape(lambda x, tau: np.exp(-x / tau), parameters={"tau": (1.0, 0.1, 10)})


def sample_decays(seed):
    rng = np.random.default_rng(seed)
    signal_count, background_count = rng.poisson([1500, 4000])
    mass = np.concatenate([rng.normal(5280, 40, signal_count), sample_background(rng, background_count)])
    times = np.concatenate([rng.exponential(LIFETIME, signal_count), rng.exponential(0.2, background_count)])
    return mass, times, SPlot(fit_mass(mass, MASS_RANGE))


def test_lifetime_has_unit_pulls():
    pulls = []
    for seed in range(50):
        mass, times, splot = sample_decays(seed)
        pulls.append(
            compute_pull(splot.fit_density(mass, times, DECAY, TIME_RANGE).parameters["tau"], LIFETIME)
        )
    assert abs(np.mean(pulls)) < 0.4
    assert 0.8 < np.std(pulls) < 1.2


def test_untruncated_lifetime_equals_sweighted_mean():
    mass, times, splot = sample_decays(0)
    expected = splot.mean(mass, times)
    assert splot.fit_density(mass, times, DECAY, (0, 30)).parameters["tau"] == pytest.approx(
        expected, rel=2e-3
    )
    slope = splot.fit_density(mass, times, "exponential", (0, 30)).parameters["slope"]
    assert slope == pytest.approx((-1 / expected.value, expected.error / expected.value**2), rel=2e-3)


def test_gaussian_covariance_matches_sweighted_moments():
    mass, _, splot = sample_decays(0)
    feature = np.random.default_rng(1).normal(np.where(np.arange(len(mass)) < 1400, 3, 3.5), 0.5)
    result = splot.fit_density(mass, feature, "gaussian", (-2, 8))
    assert result.parameters["mean"] == pytest.approx(splot.mean(mass, feature), rel=2e-3)
    mean, sigma = result.parameters.values()
    variance = splot.mean(mass, (feature - mean.value) ** 2)
    assert (sigma.value**2, 2 * sigma.value * sigma.error) == pytest.approx(variance, rel=5e-3)
    np.testing.assert_allclose(result.covariance.diagonal(), [mean.error**2, sigma.error**2])
    assert splot.fit_density(mass, feature, "gaussian", (-2, 8), fixed={"sigma": 0.5}).parameters[
        "sigma"
    ] == (0.5, 0)


def test_fit_density_rejects_empty_range_and_parameter_at_limit():
    mass, times, splot = sample_decays(0)
    with pytest.raises(InputError, match=r"feature_range \[100, 200\] must hold .* got 0"):
        splot.fit_density(mass, times, DECAY, (100, 200))
    with pytest.raises(FitError, match="tau is at its limit, 10"):
        splot.fit_density(mass, 10 * times, DECAY, (0, 120))


def test_real_d0_lifetime_matches_published_value(real_data_directory):
    table = pd.read_csv(real_data_directory / "lhcb_D0_Kpi.csv.gz").query("ipchi2 < 13 and pt > 2635.66")
    splot = SPlot(fit_mass(table["mass"], (1815, 1915)))
    lifetime = splot.fit_density(table["mass"], table["decaytime"], DECAY, (0.15, 10.15)).parameters["tau"]
    assert lifetime == pytest.approx((0.4197, 0.0041), abs=3e-4)
