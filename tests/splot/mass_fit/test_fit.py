import numpy as np
import pytest
from iminuit import Minuit
from iminuit.cost import ExtendedUnbinnedNLL
from scipy import stats
from splot_helpers import MASS_RANGE, sample_background, sample_masses

from unsculpt import FitError, InputError, SPlot, Template, fit_mass, load_fit, plot_fit, save_fit


def test_fit_mass_matches_unbinned_iminuit_fit():
    mass = sample_masses()

    def compute_density(x, signal, background, mean, sigma, scale):
        signal_density = stats.norm(mean, sigma).pdf(x)
        background_density = stats.truncexpon(600 / scale, 5000, scale).pdf(x)
        return signal + background, signal * signal_density + background * background_density

    cost = ExtendedUnbinnedNLL(mass, compute_density)
    reference = Minuit(cost, 4000, 16_000, 5280, 18, 300).migrad().hesse()
    fit = fit_mass(mass, MASS_RANGE)
    for name, estimate in (fit.yields | fit.parameters["signal"]).items():
        assert abs(estimate.value - reference.values[name]) < 0.03 * reference.errors[name]
        assert estimate.error == pytest.approx(reference.errors[name], rel=0.03)
    assert not fit.quality.is_poor


def test_fit_mass_is_independent_of_mass_unit():
    mev_fit = fit_mass(sample_masses(), MASS_RANGE)
    gev_fit = fit_mass(sample_masses() / 1000, np.array([5, 5.6]))
    assert gev_fit.yields["signal"] == pytest.approx(mev_fit.yields["signal"], rel=1e-4)
    assert gev_fit.parameters["signal"]["sigma"].value * 1000 == pytest.approx(
        mev_fit.parameters["signal"]["sigma"].value, rel=1e-4
    )


# By shape name: a sampler of the signal, and its true parameters.
PEAK_CASES = {
    "double_gaussian": (
        lambda rng, size: rng.normal(5280, np.where(rng.random(size) < 0.6, 10, 25)),
        {"sigma": 10, "width_ratio": 2.5, "core_share": 0.6},
    ),
    "crystal_ball": (
        lambda rng, size: stats.crystalball(1.2, 4, 5280, 15).rvs(size, rng),
        {"alpha": 1.2, "n": 4},
    ),
    "Crystal-Ball": (
        lambda rng, size: 5280 - stats.crystalball(1.2, 4, 0, 15).rvs(size, rng),
        {"alpha": -1.2},
    ),
    "voigtian": (
        lambda rng, size: rng.normal(5280, 10, size) + 8 * rng.standard_cauchy(size),
        {"sigma": 10, "width": 16},
    ),
}


@pytest.mark.parametrize("shape", PEAK_CASES)
def test_fit_mass_recovers_peak_parameters(shape):
    rng = np.random.default_rng(1)
    sample_signal, true_parameters = PEAK_CASES[shape]
    signal = sample_signal(rng, 100_000)
    mass = np.concatenate([signal, sample_background(rng, 100_000)])
    fit = fit_mass(mass, MASS_RANGE, {"signal": shape, "background": "exponential"})
    expected = true_parameters | {"mean": 5280, "signal": ((signal > 5000) & (signal < 5600)).sum()}
    estimates = fit.yields | fit.parameters["signal"]
    for name, value in expected.items():
        assert abs(estimates[name].value - value) < 3.5 * estimates[name].error < 0.6 * abs(value)
    grid = np.linspace(*MASS_RANGE, 20_001)
    np.testing.assert_allclose(np.trapezoid(fit.densities(grid), grid, axis=0), 1, rtol=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_fit_mass_locates_peak_of_random_mean_and_width(seed):
    rng = np.random.default_rng(seed)
    mean = rng.uniform(0.1, 0.9)
    sigma = 10 ** rng.uniform(-2.7, -1.2)
    slope = rng.uniform(0.3, 9)
    signal = rng.normal(mean, sigma, 1500)
    background = stats.truncexpon(slope, 0, 1 / slope).rvs(20_000, rng)
    estimate = fit_mass(np.concatenate([signal, background]), (0, 1)).parameters["signal"]["mean"]
    assert abs(estimate.value - mean) < 4 * estimate.error < 2 * sigma


def test_fit_mass_separates_two_peaks_template_and_polynomial():
    rng = np.random.default_rng(0)
    samples = {
        "bd": rng.normal(5280, 15, 9000),
        "bs": rng.normal(5370, 15, 3000),
        "partial": 5000 + 150 * rng.beta(3, 2, 5000),
    }
    mass = np.concatenate([*samples.values(), rng.triangular(4000, 4000, 6000, 100_000)])
    template = Template(5000 + 150 * rng.beta(3, 2, 50_000))
    components = {"bs": "gaussian:5370", "bd": "gaussian", "partial": template, "other": "polynomial:1"}
    yields = fit_mass(mass, MASS_RANGE, components).yields
    for name, sample in samples.items():
        assert abs(yields[name].value - len(sample)) < 3 * yields[name].error < 0.15 * len(sample)


def test_fit_mass_treats_integer_weights_as_repeated_rows():
    mass = sample_masses()
    repeat_counts = np.random.default_rng(0).integers(0, 4, len(mass))
    weighted = fit_mass(mass, MASS_RANGE, sample_weight=repeat_counts).yields["signal"]
    repeated = fit_mass(np.repeat(mass, repeat_counts), MASS_RANGE).yields["signal"]
    assert weighted.value == pytest.approx(repeated.value, rel=1e-3)
    # The weights have E[w^2] = 3.5 and E[w] = 1.5.
    assert weighted.error / repeated.error == pytest.approx((3.5 / 1.5) ** 0.5, rel=0.05)


def test_fit_mass_does_not_fit_rounding_spikes():
    rounded_mass = (sample_masses(signal_count=1500) / 4).round() * 4
    sigma = fit_mass(rounded_mass, (5002, 5598)).parameters["signal"]["sigma"]
    assert sigma.value == pytest.approx(18, abs=3)


@pytest.mark.parametrize(
    ("signal_count", "background_count"), [(350, 20_000), (5000, 0), (5000, 10), (15, 30)]
)
def test_fit_mass_accepts_small_and_empty_components(signal_count, background_count):
    mass = sample_masses(3, signal_count, background_count)
    fit = fit_mass(mass, MASS_RANGE)
    assert abs(fit.yields["signal"].value - signal_count) < 5 * fit.yields["signal"].error
    assert np.isfinite(SPlot(fit).weights(mass)["signal"]).all()


def test_fit_mass_reports_poor_quality_for_wrong_shape():
    rng = np.random.default_rng(0)
    mass = np.concatenate([5280 + 10 * rng.standard_cauchy(30_000), sample_background(rng, 30_000)])
    fit = fit_mass(mass, MASS_RANGE)
    assert fit.quality.is_poor
    assert "POOR" in str(fit)


@pytest.mark.parametrize("signal_count", [4000, 0])
@pytest.mark.parametrize("shape", ["exponential", Template(sample_masses(1))])
def test_fit_mass_rejects_indistinguishable_components(signal_count, shape):
    with pytest.raises(FitError, match="indistinguishable"):
        fit_mass(sample_masses(signal_count=signal_count), MASS_RANGE, {"a": shape, "b": shape})


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"mass_range": (5, 5.6)}, "is empty: mass has values from 5000"),
        ({"mass_range": (5600, 5000)}, "mass_range: the lower limit .* got 5600 to 5000"),
        ({"mass_range": (5000, 5000)}, "mass_range: the lower limit .* got 5000 to 5000"),
        ({"mass_range": (5000, np.inf)}, "mass_range.* finite"),
        ({"mass": sample_masses()[:5]}, "too few candidates .* got 5"),
        ({"mass": np.full(100, 5280)}, "distinct values .* got only 5280"),
        ({"mass": np.full(100, np.nan)}, "no finite value"),
        ({"components": {}}, "components must have 1 to 8 entries, got 0"),
        ({"components": {"a": "gauss", "b": "exponential"}}, "unknown shape 'gauss'"),
        ({"components": {"a": "gaussian:1", "b": "exponential"}}, "must be in the fit range .* got 1"),
        ({"components": {"a": "gaussian", "b": "exponential:2"}}, "invalid shape 'exponential:2'"),
        ({"components": {"a": "gaussian", "b": "polynomial:1.5"}}, "degree .* got 1.5"),
        ({"components": {"a": np.ones(3), "b": "exponential"}}, r"components\['a'\] .* got ndarray"),
        ({"components": {"a": Template([5280] * 5), "b": "exponential"}}, "template requires .* got 5"),
        ({"sample_weight": np.full(20_000, np.nan)}, "sample_weight must be finite"),
        ({"sample_weight": np.full(20_000, -1)}, "sample_weight must have a positive sum"),
    ],
)
def test_fit_mass_rejects_invalid_arguments(overrides, expected_message):
    with pytest.raises(InputError, match=expected_message):
        fit_mass(**{"mass": sample_masses(), "mass_range": MASS_RANGE} | overrides)


def test_summary_returns_dictionaries_that_match_attributes():
    fit = fit_mass(sample_masses(), MASS_RANGE)
    summary = fit.summary()
    assert list(summary) == ["yields", "parameters", "quality", "spectrum"]
    assert summary["yields"]["signal"] == fit.yields["signal"]._asdict()
    assert summary["parameters"]["signal"]["mean"] == fit.parameters["signal"]["mean"]._asdict()
    assert summary["quality"] == fit.quality._asdict() | {"is_poor": False}
    np.testing.assert_equal(summary["spectrum"], fit.spectrum())


def test_spectrum_returns_histogram_of_data_as_copy():
    mass = sample_masses()
    fit = fit_mass(mass, MASS_RANGE)
    fit.spectrum()["counts"][:] = 0
    spectrum = fit.spectrum()
    assert list(spectrum) == ["edges", "counts", "errors", "pulls", "curves"]
    np.testing.assert_array_equal(spectrum["counts"], np.histogram(mass, spectrum["edges"])[0])
    signal_integral = spectrum["curves"]["signal"].mean() * len(spectrum["counts"])
    assert signal_integral == pytest.approx(fit.yields["signal"].value)


def test_load_fit_restores_weights_and_rejects_corrupted_file(tmp_path):
    path = tmp_path / "fit.json"
    background = Template(sample_background(np.random.default_rng(5), 9000))
    fit = fit_mass(sample_masses(), MASS_RANGE, {"signal": "crystal_ball", "background": background})
    save_fit(fit, path)
    loaded = load_fit(path)
    assert str(loaded) == str(fit)
    other_mass = sample_masses(1)
    np.testing.assert_equal(SPlot(loaded).weights(other_mass), SPlot(fit).weights(other_mass))
    path.write_text('{"format_version": 1}')
    with pytest.raises(InputError, match="corrupted"):
        load_fit(path)


def test_plot_fit_accepts_label_that_is_invalid_mathtext(tmp_path):
    plot_fit(fit_mass(sample_masses(), MASS_RANGE), tmp_path / "fit.png", label=r"$\no{such$ command")
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")
