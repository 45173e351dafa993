from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from unsculpt.evaluation.results import BlindWindow, MassAxis, MassSpectrum
from unsculpt.evaluation.spectrum_ratios import MIN_EXPECTED_COUNT, compute_spectrum_ratio

EDGES = np.linspace(0, 100, 51)


def compute_ratio(mass, weights, pass_mask, blind_window=None, map_errors=None):
    def fill_spectrum(values):
        counts, variances = (np.histogram(mass, EDGES, weights=values**power)[0] for power in (1, 2))
        return MassSpectrum(counts, np.sqrt(variances))

    axis = MassAxis("mass", None, EDGES)
    result = SimpleNamespace(mass=axis, background=fill_spectrum(weights), blind_window=blind_window)
    cut = SimpleNamespace(spectrum=fill_spectrum(weights * pass_mask), map_errors=map_errors)
    return compute_spectrum_ratio(result, cut)


@pytest.mark.parametrize("rate", [0.5, 0.02])
def test_ratio_of_a_flat_cut_on_weighted_jets_has_unit_pulls(rate):
    rng = np.random.default_rng(0)
    mass = rng.exponential(30, 20_000)
    weights = rng.choice([-0.5, 1, 1, 2], len(mass))
    ratios = [compute_ratio(mass, weights, rng.random(len(mass)) < rate) for _ in range(30)]
    pulls = np.concatenate([(ratio.values - 1) / ratio.errors for ratio in ratios])
    assert pulls.std() == pytest.approx(1, abs=0.13)


def test_merged_bins_cover_the_range_and_expect_enough_jets():
    mass = np.random.default_rng(0).exponential(20, 20_000).clip(max=99)
    pass_mask = (mass < 30) & (np.arange(len(mass)) % 100 == 0)
    ratio = compute_ratio(mass, np.ones(len(mass)), pass_mask, map_errors=np.full(50, 0.1))
    edges = [0, *ratio.upper_edges]
    assert_allclose([*ratio.lower_edges, 100], edges)
    expected_counts = np.histogram(mass, edges)[0] * pass_mask.mean()
    assert expected_counts.min() >= MIN_EXPECTED_COUNT
    assert_allclose(ratio.values, np.histogram(mass[pass_mask], edges)[0] / expected_counts)
    assert ratio.values[-1] == 0 < ratio.errors[-1]
    assert_allclose(ratio.map_errors, 0.1)


def test_no_bin_spans_the_blind_window():
    mass = np.linspace(0, 100, 5000)
    mass = mass[(mass < 41) | (mass > 60)]
    pass_mask = np.arange(len(mass)) % 100 == 0
    ratio = compute_ratio(mass, np.ones(len(mass)), pass_mask, BlindWindow("mass", 41, 60))
    assert_allclose([ratio.lower_edges, ratio.upper_edges], [[0, 60], [42, 100]])


def test_cut_that_nothing_passes_has_no_ratio():
    assert compute_ratio(np.linspace(0, 100, 100), np.ones(100), False) is None
