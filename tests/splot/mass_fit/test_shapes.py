import numpy as np
import pytest
from scipy import stats
from splot_helpers import MASS_RANGE, compute_pull, sample_background, sample_masses

from unsculpt import CustomShape, InputError, SPlot, fit_mass, load_fit, save_fit


class DoubleCrystalBall:
    """The two halves of SciPy's Crystal Ball, joined at the mean."""

    def __init__(self, mean, sigma, alpha_low, n_low, alpha_high, n_high):
        self.mean, self.sigma = mean, sigma
        self.halves = stats.crystalball(alpha_low, n_low), stats.crystalball(alpha_high, n_high)

    def pdf(self, mass):
        z = (mass - self.mean) / self.sigma
        return np.where(z < 0, *(half.pdf(-abs(z)) / half.pdf(0) for half in self.halves))


# By shape: its true parameters, and the reference distribution as a function of them.
SHAPE_CASES = {
    "double_crystal_ball": (
        {"mean": 5280, "sigma": 15, "alpha_low": 1.1, "n_low": 3, "alpha_high": 1.6, "n_high": 5},
        DoubleCrystalBall,
    ),
    "johnson_su": (
        {"mean": 5290, "sigma": 22, "gamma": 0.5, "delta": 1.4},
        lambda mean, sigma, gamma, delta: stats.johnsonsu(gamma, delta, mean, sigma),
    ),
    "argus": (
        {"endpoint": 5500, "curvature": -18, "power": 0.5},
        lambda endpoint, curvature, power: stats.argus(np.sqrt(-2 * curvature), scale=endpoint),
    ),
    "threshold": (
        {"threshold": 5050, "power": 0.7, "slope": -0.004},
        lambda threshold, power, slope: stats.gamma(power + 1, threshold, -1 / slope),
    ),
}
GRID = np.linspace(*MASS_RANGE, 60_001)


def sample_from_density(densities, rng, size):
    cumulative = np.concatenate([[0], np.cumsum(densities[1:] + densities[:-1])])
    return np.interp(rng.random(size) * cumulative[-1], cumulative, GRID)


@pytest.mark.parametrize("shape", SHAPE_CASES)
def test_shape_matches_scipy_and_recovers_parameters(shape):
    true_parameters, build_reference = SHAPE_CASES[shape]
    mass = sample_from_density(build_reference(**true_parameters).pdf(GRID), np.random.default_rng(0), 50_000)
    fit = fit_mass(mass, MASS_RANGE, {"only": shape})
    estimates = fit.parameters["only"]
    for name, value in true_parameters.items():
        assert abs(estimates[name].value - value) <= 3.5 * estimates[name].error < 0.4 * abs(value)
    expected = build_reference(**{name: estimate.value for name, estimate in estimates.items()}).pdf(GRID)
    # Within 1 MeV of a kinematic limit the shape is smoothed.
    compared_mask = (np.abs(GRID - 5050) > 1) & (np.abs(GRID - 5500) > 1)
    np.testing.assert_allclose(
        fit.densities(GRID)[compared_mask, 0],
        (expected / np.trapezoid(expected, GRID))[compared_mask],
        rtol=1e-3,
        atol=1e-8,
    )
    assert not fit.quality.is_poor


@pytest.mark.parametrize("shape", ["threshold", "threshold:5050", "argus", "argus:5500"])
def test_peak_on_kinematic_background_has_true_yield(shape):
    true_parameters, build_reference = SHAPE_CASES[shape.partition(":")[0]]
    rng = np.random.default_rng(1)
    background = sample_from_density(build_reference(**true_parameters).pdf(GRID), rng, 20_000)
    mass = np.concatenate([rng.normal(5280, 18, 4000), background])
    fit = fit_mass(mass, MASS_RANGE, {"signal": "gaussian", "background": shape})
    assert abs(compute_pull(fit.yields["signal"], 4000)) < 2.5
    assert (next(iter(fit.parameters["background"].values())).error == 0) == (":" in shape)
    assert not fit.quality.is_poor


def test_argus_below_peak_finds_its_endpoint():
    rng = np.random.default_rng(0)
    partial = sample_from_density(stats.argus.pdf(GRID, 6, scale=5150), rng, 5000)
    components = {"signal": "gaussian", "partial": "argus", "background": "exponential"}
    fit = fit_mass(np.concatenate([sample_masses(), partial]), MASS_RANGE, components)
    assert fit.parameters["partial"]["endpoint"].value == pytest.approx(5150, abs=5)
    assert abs(compute_pull(fit.yields["signal"], 4000)) < 2.5


def test_custom_shape_matches_built_in_shape_and_is_stored_as_table(tmp_path):
    mass = sample_masses()
    components = {
        "signal": CustomShape(
            lambda x, sigma, mean: stats.norm.pdf(x, mean, sigma),
            {"mean": (5270, 5200, 5400), "sigma": (10, 1, 50)},
        ),
        "background": CustomShape(lambda x, slope: np.exp(slope * x), {"slope": (-0.001, -0.05, 0)}),
    }
    expected = fit_mass(mass, MASS_RANGE, constraints={"signal.sigma": (18, 0.5)})
    fit = fit_mass(mass, MASS_RANGE, components, constraints={"signal.sigma": (18, 0.5)})
    save_fit(fit, tmp_path / "fit.json")
    for actual in (fit, load_fit(tmp_path / "fit.json")):
        for name in expected.names:
            assert actual.yields[name] == pytest.approx(expected.yields[name], rel=1e-3)
            for key, estimate in expected.parameters[name].items():
                assert actual.parameters[name][key] == pytest.approx(estimate, rel=2e-3)
        np.testing.assert_allclose(
            SPlot(actual).weights(mass)["signal"], SPlot(fit).weights(mass)["signal"], atol=1e-5
        )


@pytest.mark.parametrize(
    ("density", "parameters", "expected_message"),
    [
        (lambda x, tau: x, {"t": (1, 0, 2)}, r"must accept the call density\(x, t=...\)"),
        (lambda x, tau: x, {"tau": (3, 0, 2)}, r"between the limits, got \(3, 0, 2\)"),
        (lambda x, tau: x, {"tau": 1}, "parameters.tau: "),
        (lambda x: x - 5300, {}, "non-negative in .* got -299.* at 5000"),
        (lambda x: 0 * x, {}, "positive somewhere"),
        (lambda x: x[:3], {}, r"one value per element of x.* got shape \(3,\)"),
        ("gaussian", {}, "must be callable, got str"),
    ],
)
def test_custom_shape_rejects_invalid_density(density, parameters, expected_message):
    mass = sample_background(np.random.default_rng(0), 100)
    with pytest.raises(InputError, match=expected_message):
        fit_mass(mass, MASS_RANGE, {"only": CustomShape(density, parameters)})
