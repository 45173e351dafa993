import numpy as np
import pytest
from splot_helpers import MASS_RANGE, compute_pull, sample_background, sample_masses

from unsculpt import InputError, SPlot, fit_mass

SIGNAL_COUNT = 100_000


def truncate_mantissa(mass):
    """Round to the 10 mantissa bits of a NanoAOD mass, whose step doubles at 4096."""
    return (mass - 1100).astype(np.float16).astype(float) + 1100


@pytest.fixture(scope="module")
def wide_masses():
    """Masses that extend beyond `MASS_RANGE` on both sides."""
    rng = np.random.default_rng(0)
    return np.concatenate([rng.normal(5280, 18, SIGNAL_COUNT), 4950 + rng.exponential(300, 600_000)])


ROUNDINGS = {
    "nearest": np.round,
    "nearest 5": lambda mass: 5 * np.round(mass / 5),
    "after the selection": lambda mass: 4 * np.round(mass[(mass > 5000) & (mass < 5600)] / 4),
    "truncated": lambda mass: np.floor(mass[mass < 5600]),
    "float32 tenths": lambda mass: mass.round(1).astype(np.float32),
    "difference": lambda mass: (mass.round() + (offset := np.arange(len(mass)) % 97 / 10)) - offset,
    "mantissa": truncate_mantissa,
}


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_rounded_masses_give_good_fit_and_true_yield(rounding, wide_masses):
    mass = ROUNDINGS[rounding](wide_masses)
    fit = fit_mass(mass, MASS_RANGE)
    assert fit.model.quadrature.is_lattice
    assert fit.quality.p_value > 0.01
    assert abs(compute_pull(fit.yields["signal"], SIGNAL_COUNT)) < 2.5
    assert np.nansum(SPlot(fit).weights(mass)["signal"]) == pytest.approx(fit.yields["signal"].value)


def test_rounded_masses_still_reveal_wrong_shape(wide_masses):
    fit = fit_mass(wide_masses.round(), MASS_RANGE, {"signal": "gaussian", "background": "polynomial:1"})
    assert fit.quality.is_poor


def test_repeated_rows_are_not_taken_for_rounding():
    assert not fit_mass(np.repeat(sample_masses(0, 400, 1600), 3), MASS_RANGE).model.quadrature.is_lattice


@pytest.mark.parametrize("convert", [np.asarray, np.round])
@pytest.mark.parametrize("options", [{}, {"method": "cows", "degree": 1, "variance": "uniform"}])
def test_excluded_ranges_remove_contamination(convert, options):
    rng = np.random.default_rng(0)
    samples = [rng.normal(5280, 18, 8000), sample_background(rng, 40_000), rng.uniform(5341, 5399, 9000)]
    mass = convert(np.concatenate(samples))
    labels = np.repeat([0, 1, 2], list(map(len, samples)))
    fit = fit_mass(mass, MASS_RANGE, excluded_ranges=[(5360, 5400), (5340, 5370), (5590, 6000)])
    excluded_mask = ((mass >= 5340) & (mass <= 5400)) | (mass >= 5590)
    assert fit.quality.p_value > 0.01
    for label, name in enumerate(fit.names):
        assert abs(compute_pull(fit.yields[name], (labels[~excluded_mask] == label).sum())) < 2
    splot = SPlot(fit, **options)
    np.testing.assert_array_equal(np.isnan(splot.weights(mass)["signal"]), excluded_mask)
    mean = splot.mean(mass, labels)
    assert abs(mean.value) < 3 * mean.error < 0.05


def test_excluded_range_must_overlap_fit_range():
    with pytest.raises(InputError, match=r"excluded_ranges: .* got \[5.3, 5.4\]"):
        fit_mass(sample_masses(), MASS_RANGE, excluded_ranges=[(5.3, 5.4)])
