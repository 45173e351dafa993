from dataclasses import replace

import numpy as np
import pyhf
import pytest
from scipy.stats import norm
from search_helpers import make_search, make_templates

from unsculpt.errors import InputError
from unsculpt.search.analysis import Search
from unsculpt.search.limits import fit_signal_strength


@pytest.mark.parametrize("signal_count", [1e-3, 1e12])
def test_limits_far_from_one_equal_gaussian_formula(signal_count):
    """With two equal bins, the signal is the difference of their pass counts, given the fail counts."""
    background = make_templates([1e8, 1e8], [9e8, 9e8], np.array([[1e4, -1e4]]) * 0.9)
    search = Search(background, {"peak": make_templates([signal_count, 0], [0, 0])})
    limits = search.compute_limits()
    sigmas = np.arange(-2, 3)
    band = norm.isf(0.05 * norm.cdf(sigmas)) + sigmas
    variance = 2 * 1e8 * (1 + 1 / 9)
    for limit, total in (
        (limits.without_map_uncertainty, variance),
        (limits.with_map_uncertainty, variance + 4e8),
    ):
        np.testing.assert_allclose(limit.expected_band, band * total**0.5 / signal_count, rtol=3e-3)
        assert limit.observed is None
    ((_, upper_bound),) = search.build_workspace()["measurements"][0]["config"]["parameters"][0]["bounds"]
    assert upper_bound > max(1, 2 * limits.with_map_uncertainty.expected_band[-1])


@pytest.mark.parametrize(("background_count", "mu"), [(1e5, 20), (100, 0)])
def test_limits_agree_with_default_optimizer_of_pyhf(background_count, mu):
    search = make_search(background_count, background_count**0.5, bin_count=6)
    expected_counts = search.simulation.sums[0] + mu * search.signals["peak"].sums[0]
    search = replace(search, observed=np.random.default_rng(0).poisson(expected_counts).astype(float))
    limit = search.compute_limits().with_map_uncertainty
    assert abs(limit.best_fit.value - mu) < 3 * limit.best_fit.error

    assert pyhf.get_backend()[1].name == "scipy"
    workspace = pyhf.Workspace(search.build_workspace())
    model = workspace.model()
    data = workspace.data(model)
    assert pyhf.infer.hypotest(limit.observed, data, model) == pytest.approx(0.05, abs=1e-3)
    assert pyhf.infer.hypotest(limit.expected, data, model, return_expected=True)[1] == pytest.approx(
        0.05, abs=1e-3
    )


def test_signal_in_fail_region_is_not_taken_for_background():
    search = make_search(signal_count=2e4)
    search = replace(search, observed=search.simulation.sums[0] + 3 * search.signals["peak"].sums[0])
    assert fit_signal_strength(search.build_workspace()).value == pytest.approx(3, rel=1e-4)


def test_signal_far_above_background_has_finite_limits():
    search = make_search(1e4, 300, map_error=0.5)
    search = replace(search, observed=search.simulation.sums[0] + 300 * search.signals["peak"].sums[0])
    limit = search.compute_limits().with_map_uncertainty
    assert 0 < limit.expected < 300 < limit.observed < 330
    assert limit.best_fit.value == pytest.approx(300, abs=limit.best_fit.error)
    assert limit.best_fit.error < 10


def test_variations_pair_up_or_are_mirrored():
    signal = make_templates([[4, 2], [5, 5], [3, 1], [6, -1], [9, 9]], np.ones((5, 2)))
    names = ["jmsUp", "jmsDown", "jmrDown", "other"]
    search = Search(make_templates([10, 10], [90, 90]), {"background": signal}, names)
    workspace = pyhf.Workspace(search.build_workspace())
    assert workspace.samples == ["background", "background_"]
    modifiers = {item["name"]: item["data"] for item in workspace["channels"][0]["samples"][1]["modifiers"]}
    assert modifiers == {
        "mu": None,
        "jms": {"hi_data": [5, 5], "lo_data": [3, 1]},
        "jmr": {"hi_data": [2, 4], "lo_data": [6, 0]},
    }
    notes = " ".join(search.list_notes(search.compute_limits()))
    assert "jmrDown has no partner" in notes
    assert "other ends in neither Up nor Down" in notes


def test_signal_that_never_passes_has_no_limit():
    search = make_search()
    failing = make_templates(np.zeros(8), np.ones(8))
    assert list(replace(search, signals={**search.signals, "a": failing}).compute_signal_limits()) == ["peak"]
    with pytest.raises(InputError, match="no signal jet passes"):
        replace(search, signals={"a": failing}).compute_limits()


def test_limit_of_few_events_is_flagged():
    search = make_search(background_count=10, signal_count=5)
    assert "too few for the asymptotic formulas" in search.list_notes(search.compute_limits())[-1]


def test_sculpted_simulation_is_flagged_unless_map_was_fitted_on_data():
    search = Search(make_templates([100, 150], [900, 850]), {"peak": make_templates([50, 0], [0, 0])})
    limits = search.compute_limits()
    (note,) = search.list_notes(limits)
    assert "mu is biased" in note
    (note,) = replace(search, is_map_of_data=True).list_notes(limits)
    assert "sidebands of data" in note
