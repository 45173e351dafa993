from dataclasses import replace

import numpy as np
import pytest
from search_helpers import make_search, make_templates

from unsculpt.errors import InputError
from unsculpt.search.background import build_background_model


def test_prediction_is_fail_histogram_times_one_factor():
    background = build_background_model(make_templates([12, 18, 10], [100, 200, 100], weight=1), None)
    np.testing.assert_allclose(background.counts, [[10, 20, 10], [100, 200, 100]])
    assert background.closure.ndf == 2
    assert background.notes == []


def test_modes_reproduce_covariance_of_replicas_without_normalization():
    totals = np.full(4, 1e6)
    step, slope = np.array([1, 1, -1, -1]), np.array([1, -1, 0, 0])
    log_ratio_shifts = np.array([0.02 * step + 0.3, -0.02 * step, 0.01 * slope, 1e-5 * slope[::-1]])
    # So many replicas that their correlations are not damped.
    shifts = np.tile(0.1 * 0.9 * totals * log_ratio_shifts, (100_000, 1))
    simulation = make_templates(0.1 * totals, 0.9 * totals, shifts)
    modes = build_background_model(simulation, None).map_modes
    np.testing.assert_allclose(np.abs(modes), np.abs([0.02 * step / 2**0.5, 0.01 * slope / 2]), atol=1e-5)


def test_few_replicas_leave_no_shape_without_uncertainty():
    totals = np.full(8, 1e6)
    shifts = 0.01 * np.random.default_rng(0).normal(size=(3, 8))
    simulation = make_templates(0.1 * totals, 0.9 * totals, 0.1 * 0.9 * totals * shifts)
    modes = build_background_model(simulation, None).map_modes
    assert np.linalg.matrix_rank(modes) == 7
    assert np.sum(modes**2) == pytest.approx(8 * shifts.var(axis=1).mean())


def test_empty_and_negative_bins_are_not_free_of_background():
    simulation = make_templates([10, 0, 0, 10], [100, 0, -8, 100], weight=2)
    background = build_background_model(simulation, None)
    np.testing.assert_allclose(background.counts[1], [100, 2, 4, 100])
    assert (background.counts[0] > 0).all()
    assert "empty or negative in 2 of 4 bins" in background.notes[0]


def test_prediction_follows_scored_fraction_only_if_it_depends_on_mass():
    totals, scored_fractions = np.full(4, 1000), np.array([1, 0.8, 0.5, 0])
    pass_counts = 0.1 * scored_fractions * totals
    simulation = make_templates(pass_counts, totals - pass_counts, weight=1)
    background = build_background_model(
        replace(simulation, unscored_sums=totals * (1 - scored_fractions)), None
    )
    np.testing.assert_allclose(background.counts[0], pass_counts, atol=1e-3)
    assert "no background jet in 1 of 4 bins" in background.notes[0]

    constant = build_background_model(replace(simulation, unscored_sums=np.array([20, 25, 17, 22])), None)
    assert np.ptp(constant.counts[0] / constant.counts[1]) < 1e-12
    assert constant.fails_closure
    assert not background.fails_closure


def test_observed_fail_histogram_replaces_simulation():
    simulation = make_search().simulation
    observed = np.array([np.full(8, 5e6), np.full(8, 2e7)])
    np.testing.assert_allclose(build_background_model(simulation, observed).counts, observed)
    with pytest.raises(InputError, match="requires data in the fail region"):
        build_background_model(simulation, 0 * observed)


def test_closure_allows_for_map_uncertainty():
    totals, deviations = np.full(4, 1e4), np.array([100, 100, -100, -100])
    without, within = (
        build_background_model(
            make_templates(0.1 * totals + deviations, 0.9 * totals, scale * deviations[None], weight=1), None
        ).closure.chi2
        for scale in (0, 1)
    )
    assert without > 30
    assert within < 4
