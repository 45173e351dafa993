import numpy as np
import pytest
from scipy import optimize, special, stats

from unsculpt.metrics.bump_hunt import BumpHunt

EDGES = np.linspace(20, 450, 51)
TOTAL = 200_000 * np.diff(stats.gamma(3, scale=35).cdf(EDGES))
BUMP = np.diff(stats.norm(90, 9).cdf(EDGES))


@pytest.mark.parametrize("weight", [1, 0.01])
def test_fit_signal_yield_has_standard_normal_pulls(weight):
    rng = np.random.default_rng(0)
    hunt = BumpHunt.from_spectrum(EDGES, weight * TOTAL, weight**2 * TOTAL, 0.05)
    for signal_count in (0, 500):
        spectra = rng.binomial(TOTAL.astype(int), 0.05, (200, 50)) + signal_count * BUMP
        estimates = [hunt.fit_signal_yield(weight * counts, BUMP) for counts in spectra]
        pulls = [(estimate.value - weight * signal_count) / estimate.error for estimate in estimates]
        assert abs(np.mean(pulls)) < 0.4
        assert np.std(pulls) == pytest.approx(1, abs=0.15)


def test_deficit_of_few_jets_has_the_significance_of_the_likelihood_ratio():
    edges = np.linspace(1000, 1100, 51)
    total = np.full(50, 100.0)
    hunt = BumpHunt.from_spectrum(edges, total, total, 0.05)
    index = 15
    bump = np.diff(stats.norm(hunt.scan_masses[index], np.ptp(hunt.scan_masses) / 8).cdf(edges))
    counts = 5 - 60 * bump

    def fit_background(parameters):
        expected = np.exp(parameters[0] + parameters[1] * np.linspace(-1, 1, 48))
        return 2 * special.kl_div(counts[1:-1], expected).sum() / 0.95

    # With the bump the fit is exact, so the deviance without it is the likelihood ratio.
    expected_pull = -np.sqrt(optimize.minimize(fit_background, [1, 0]).fun)
    assert hunt.scan_pulls(counts)[index] == pytest.approx(expected_pull, rel=0.01)
    estimate = hunt.fit_signal_yield(counts, bump)
    assert estimate.value / estimate.error < 1.1 * expected_pull


def test_scan_pulls_locates_a_sculpted_bump():
    hunt = BumpHunt.from_spectrum(EDGES, TOTAL, TOTAL, 0.05)
    assert abs(hunt.scan_pulls(0.05 * TOTAL).max()) < 1
    pulls = hunt.scan_pulls(0.04 * TOTAL + 2000 * BUMP)
    assert pulls.max() > 20
    assert hunt.scan_masses[pulls.argmax()] == pytest.approx(90, abs=6)


@pytest.mark.parametrize("scale", [1, 10_000])
def test_structure_of_the_spectrum_without_a_cut_is_no_spurious_signal(scale):
    # A kink and a shoulder, which no low-order polynomial follows.
    total = scale * (TOTAL * np.where(EDGES[1:] < 200, 1, 200 / EDGES[1:]) + 10_000 * BUMP)
    pulls = BumpHunt.from_spectrum(EDGES, total, total, 0.05).scan_pulls(0.05 * total)
    assert np.abs(pulls).max() < 0.1


def test_scan_omits_a_gap_and_finds_a_bump_beside_it():
    total = np.where((EDGES[1:] > 150) & (EDGES[1:] < 200), 0, TOTAL)
    hunt = BumpHunt.from_spectrum(EDGES, total, total, 0.05)
    pulls = hunt.scan_pulls(0.05 * total + 1000 * BUMP)
    assert np.array_equal(np.isnan(pulls), (hunt.scan_masses > EDGES[15]) & (hunt.scan_masses < EDGES[20]))
    assert hunt.scan_masses[np.nanargmax(pulls)] == pytest.approx(90, abs=6)


def test_from_spectrum_returns_none_for_too_few_jets():
    assert BumpHunt.from_spectrum(EDGES, TOTAL / 1000, TOTAL / 1000, 0.05) is None
