import numpy as np
import pytest
from splot_helpers import (
    MASS_RANGE,
    PEAK_MEAN,
    PEAK_SIGMA,
    compute_pull,
    sample_masses,
    sample_pseudo_experiment,
)

from unsculpt import FitError, SPlot, fit_mass

TRUE_SHAPE = {"signal.mean": PEAK_MEAN, "signal.sigma": PEAK_SIGMA}


@pytest.mark.parametrize("shape", ["gaussian", "gaussian:5280"])
def test_free_peak_in_pure_background_raises_and_names_parameters(shape):
    for seed in range(5):
        with pytest.raises(FitError, match=r"too weak .* fix or constrain .*signal\.sigma"):
            fit_mass(sample_masses(seed, 0, 5000), MASS_RANGE, {"signal": shape, "background": "exponential"})


def test_narrow_spike_raises_unless_its_width_is_fixed():
    mass = np.concatenate([sample_masses(0, 0, 5000), np.random.default_rng(0).normal(PEAK_MEAN, 0.3, 21)])
    with pytest.raises(FitError, match=r"significance is [45]\.\d and must be [56]\.\d"):
        fit_mass(mass, MASS_RANGE)
    assert fit_mass(mass, MASS_RANGE, fixed={"signal.sigma": 0.3}).yields["signal"].value > 12


def test_error_names_only_unknown_parameter():
    with pytest.raises(FitError, match=r"fix or constrain signal\.mean$"):
        fit_mass(sample_masses(0, 0, 5000), MASS_RANGE, fixed={"signal.sigma": PEAK_SIGMA})


def test_peak_of_five_sigma_rarely_raises_and_has_unit_pulls():
    pulls = []
    for seed in range(40):
        try:
            fit = fit_mass(sample_pseudo_experiment(seed, 125, 5000), MASS_RANGE)
        except FitError:
            continue
        pulls.append(compute_pull(fit.yields["signal"], 125))
    assert len(pulls) >= 36
    assert 0.75 < np.std(pulls) < 1.3


def test_fixed_peak_in_pure_background_has_unbiased_yield():
    masses = [sample_pseudo_experiment(seed, 0, 2000) for seed in range(60)]
    fits = [fit_mass(mass, MASS_RANGE, fixed=TRUE_SHAPE) for mass in masses]
    pulls = [compute_pull(fit.yields["signal"], 0) for fit in fits]
    assert abs(np.mean(pulls)) < 0.35
    assert 0.8 < np.std(pulls) < 1.25
    mass, fit = masses[np.argmin(pulls)], fits[np.argmin(pulls)]
    assert SPlot(fit).weights(mass)["signal"].sum() == pytest.approx(fit.yields["signal"].value, rel=1e-4)
    assert fit.yields["signal"].value < 0
    assert fit.probabilities(mass).min() == 0


def test_constrained_peak_in_pure_background_does_not_raise():
    constraints = {"signal.mean": (PEAK_MEAN, 2), "signal.sigma": (PEAK_SIGMA, 2)}
    for seed in range(4):
        fit = fit_mass(sample_masses(seed, 0, 5000), MASS_RANGE, constraints=constraints)
        assert abs(compute_pull(fit.yields["signal"], 0)) < 3


def test_negative_yield_keeps_total_density_positive():
    mass = sample_masses(0, 0, 300)
    fit = fit_mass(mass[abs(mass - PEAK_MEAN) > 60], MASS_RANGE, fixed=TRUE_SHAPE)
    assert fit.yields["signal"].value < 0
    assert np.sum(list(fit.spectrum()["curves"].values()), axis=0).min() > 0


@pytest.mark.parametrize(("signal_count", "shape"), [(20_000, "double_gaussian"), (0, "gaussian")])
def test_peak_that_absorbs_curvature_of_background_raises(signal_count, shape):
    rng = np.random.default_rng(0)
    background = rng.random(200_000)
    background = background[rng.random(len(background)) < 1 - 0.9 * (background - 0.5) ** 2]
    mass = np.concatenate([rng.normal(0.5, 0.07, signal_count), background])
    with pytest.raises(FitError, match=r"(degenerate|indistinguishable).* signal\.sigma"):
        fit_mass(mass, (0, 1), {"signal": shape, "background": "exponential"})
    if signal_count:
        fit = fit_mass(mass, (0, 1), {"signal": shape, "background": "polynomial:2"})
        assert abs(compute_pull(fit.yields["signal"], signal_count)) < 3


def test_double_gaussian_on_real_d0_peak_raises(real_data_directory):
    mass = np.genfromtxt(real_data_directory / "lhcb_D0_Kpi.csv.gz", delimiter=",", names=True)["mass"]
    with pytest.raises(FitError, match=r"degenerate with background.* signal\.width_ratio"):
        fit_mass(mass, (1815, 1915), {"signal": "double_gaussian", "background": "exponential"})
