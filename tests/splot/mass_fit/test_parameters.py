import pickle

import numpy as np
import pytest
from iminuit import Minuit
from iminuit.cost import ExtendedUnbinnedNLL, NormalConstraint
from scipy import stats
from splot_helpers import MASS_RANGE, compute_pull, sample_background, sample_masses

from unsculpt import InputError, SPlot, Template, fit_mass

UPSILON_MEANS = np.array([9.46, 10.023, 10.355])
UPSILON_TIES = {
    "y2.mean": "y1.mean + 0.563",
    "y3.mean": "y2.mean + 0.332",
    "y2.sigma": "y1.sigma * y2.mean / y1.mean",
    "y3.sigma": "y1.sigma * y3.mean / y1.mean",
}


def test_constrained_and_tied_fit_matches_unbinned_iminuit_fit():
    rng = np.random.default_rng(0)
    mass = np.concatenate([sample_masses(0, 2000, 6000), rng.normal(5340, 20, 600)])

    def compute_density(x, signal, other, background, sigma, scale):
        peaks = signal * stats.norm.pdf(x, 5280, sigma) + other * stats.norm.pdf(x, 5340, 1.1 * sigma)
        return signal + other + background, peaks + background * stats.truncexpon.pdf(
            x, 600 / scale, 5000, scale
        )

    cost = ExtendedUnbinnedNLL(mass, compute_density) + NormalConstraint(
        ["sigma", "other"], [17.5, 650], [0.4, 40]
    )
    reference = Minuit(cost, 2000, 600, 6000, 18, 300).migrad().hesse()
    fit = fit_mass(
        mass,
        MASS_RANGE,
        {"signal": "gaussian", "other": "gaussian", "background": "exponential"},
        fixed={"signal.mean": 5280},
        constraints={"signal.sigma": (17.5, 0.4), "other.yield": (650, 40)},
        ties={"other.mean": "signal.mean + 60", "other.sigma": "1.1 * signal.sigma"},
    )
    for name, estimate in (fit.yields | {"sigma": fit.parameters["signal"]["sigma"]}).items():
        assert abs(estimate.value - reference.values[name]) < 0.03 * reference.errors[name]
        assert estimate.error == pytest.approx(reference.errors[name], rel=0.03)
    assert fit.parameters["signal"]["mean"] == (5280, 0)
    assert fit.parameters["other"]["mean"] == pytest.approx((5340, 0))
    assert fit.parameters["other"]["sigma"] == pytest.approx(
        1.1 * np.array(fit.parameters["signal"]["sigma"])
    )
    assert all(text in str(fit) for text in ("mean 5280, fixed", "tied to 1.1 *", "constrained to 650 +- 40"))
    assert pickle.loads(pickle.dumps(fit)).yields == fit.yields


def test_error_of_sweighted_sum_includes_constraint():
    mass = sample_masses()
    fit = fit_mass(mass, MASS_RANGE, constraints={"signal.sigma": (18, 0.3)})
    histogram = SPlot(fit).histogram(mass, np.zeros(len(mass)), [-1, 1])
    assert histogram.errors[0] == pytest.approx(fit.yields["signal"].error, rel=0.01)


@pytest.mark.parametrize("hinted_name", ["y1", "y3", None])
def test_three_tied_overlapping_peaks_have_unit_pulls(hinted_name):
    true_yields = np.array([3000, 1000, 600])
    components = {
        name: f"gaussian:{mean}" if name == hinted_name else "gaussian"
        for name, mean in zip(("y1", "y2", "y3"), UPSILON_MEANS, strict=True)
    }
    pulls = []
    for seed in range(20 if hinted_name == "y1" else 3):
        rng = np.random.default_rng(seed)
        means = UPSILON_MEANS.repeat(rng.poisson(true_yields))
        mass = np.concatenate(
            [rng.normal(means, 0.014 * means), 8.5 + rng.exponential(4, rng.poisson(30_000))]
        )
        fit = fit_mass(mass, (8.5, 11.5), components | {"background": "exponential"}, ties=UPSILON_TIES)
        pulls += map(compute_pull, fit.yields.values(), true_yields)
    assert np.abs(pulls).max() < 3.5
    assert hinted_name != "y1" or 0.75 < np.std(pulls) < 1.25


def test_limits_replace_default_limits():
    fit = fit_mass(sample_masses(), MASS_RANGE, limits={"signal.sigma": (20, np.inf)})
    assert fit.parameters["signal"]["sigma"].value == pytest.approx(20, rel=1e-3)
    assert "sigma 20, at its limit" in str(fit)
    mass = sample_masses(0, 0, 5000)
    fixed = {"signal.mean": 5280, "signal.sigma": 18}
    fit = fit_mass(
        mass[(abs(mass - 5280) > 3)], MASS_RANGE, fixed=fixed, limits={"signal.yield": (0, np.inf)}
    )
    assert 0 <= fit.yields["signal"].value < 0.1


def test_tied_yield_follows_its_expression():
    rng = np.random.default_rng(0)
    mass = np.concatenate([sample_masses(), rng.normal(5450, 30, 400)])
    fit = fit_mass(
        mass,
        MASS_RANGE,
        {"signal": "gaussian", "misid": "gaussian", "background": "exponential"},
        fixed={"misid.mean": 5450, "misid.sigma": 30},
        ties={"misid.yield": "signal.yield / 10"},
    )
    assert fit.yields["misid"] == pytest.approx(np.array(fit.yields["signal"]) / 10)
    assert abs(compute_pull(fit.yields["signal"], 4000)) < 2


def test_shape_of_simulation_fit_keeps_tails_and_frees_mean_and_sigma():
    rng = np.random.default_rng(0)
    simulation = stats.crystalball(1.2, 4, 5279, 15).rvs(50_000, rng)
    simulation_fit = fit_mass(simulation, (4900, 5500), {"peak": "crystal_ball"})
    assert simulation_fit.yields["peak"].value == pytest.approx((simulation > 4900).sum())
    signal = stats.crystalball(1.2, 4, 5284, 18).rvs(5000, rng)
    mass = np.concatenate([signal, sample_background(rng, 20_000)])
    components = {"signal": simulation_fit, "background": "exponential"}
    fit = fit_mass(mass, MASS_RANGE, components)
    parameters = fit.parameters["signal"]
    assert parameters["alpha"] == (simulation_fit.parameters["peak"]["alpha"].value, 0)
    assert abs(compute_pull(parameters["mean"], 5284)) < 3
    assert abs(compute_pull(parameters["sigma"], 18)) < 3
    assert abs(compute_pull(fit.yields["signal"], (signal > 5000).sum())) < 3
    released = fit_mass(mass, MASS_RANGE, components, constraints={"signal.alpha": (1.2, 0.05)})
    assert 0.02 < released.parameters["signal"]["alpha"].error < 0.05


def test_morphed_template_recovers_shift_and_scale():
    rng = np.random.default_rng(0)
    simulation = rng.gumbel(5270, 14, 200_000)
    median = np.median(simulation)
    signal = median + 6 + 1.2 * (rng.gumbel(5270, 14, 10_000) - median)
    mass = np.concatenate([signal, sample_background(rng, 20_000)])
    fit = fit_mass(
        mass, MASS_RANGE, {"signal": Template(simulation, morph=True), "background": "exponential"}
    )
    assert abs(compute_pull(fit.parameters["signal"]["shift"], 6)) < 3
    assert abs(compute_pull(fit.parameters["signal"]["scale"], 1.2)) < 3
    assert abs(compute_pull(fit.yields["signal"], 10_000)) < 3
    assert not fit.quality.is_poor


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (
            {"fixed": {"signal.sigm": 1}},
            "fixed: the fit has no parameter 'signal.sigm'; did you mean 'signal.sigma'",
        ),
        ({"fixed": {"signal.sigma": 0}}, "signal.sigma must be positive, got 0"),
        ({"fixed": {"signal.mean": 5.28}}, "signal.mean must be near the fit range .* got 5.28"),
        ({"fixed": {"signal.mean": np.nan}}, "fixed.signal.mean: .*finite"),
        ({"limits": {"signal.mean": (5.2, 5.3)}}, "signal.mean must be near the fit range"),
        ({"limits": {"signal.sigma": (3, 2)}}, "lower limit .* got 3 to 2"),
        (
            {"limits": {"signal.sigma": (1, 2)}, "fixed": {"signal.sigma": 3}},
            r"in its limits \[1, 2\], got 3",
        ),
        ({"constraints": {"signal.sigma": (18, 0)}}, "constraints.signal.sigma.1: .*greater than 0"),
        ({"ties": {"signal.sigma": "1"}, "fixed": {"signal.sigma": 3}}, "both fixed and tied"),
        ({"ties": {"signal.sigma": "signal.man / 300"}}, "no parameter 'signal.man'"),
        ({"ties": {"signal.sigma": "signal.mean", "signal.mean": "signal.sigma"}}, "the ties form a cycle"),
        ({"ties": {"signal.sigma": "-signal.mean / 300"}}, "ties: signal.sigma must be positive"),
        ({"ties": {"signal.sigma": "log(-signal.mean)"}}, "ties: signal.sigma must be finite"),
    ],
)
def test_fit_mass_rejects_invalid_parameter_options(options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        fit_mass(sample_masses(0, 400, 1600), MASS_RANGE, **options)
