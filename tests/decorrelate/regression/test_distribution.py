"""The one-score estimator, against populations whose pass rates are known exactly."""

import numpy as np
import pytest
from scipy.special import expit, ndtr

from unsculpt import DDT, Cnots, QuantileMap
from unsculpt.decorrelate.regression.histogram import Binning

EDGES = np.linspace(30, 330, 51)


def compute_mean(mass):
    return -4 + 3 * np.exp(-0.5 * ((mass - 80) / 15) ** 2)


def draw_jets(row_count, seed=0):
    rng = np.random.default_rng(seed)
    mass = 30 - 70 * np.log1p(-rng.random(row_count) * (1 - np.exp(-300 / 70)))
    return compute_mean(mass) + 1.5 * rng.standard_normal(row_count), mass


def find_cuts(model, conditions, flat_cut):
    """Return the raw score that `model` maps to `flat_cut`, by bisection."""
    low, high = np.full((2, len(conditions)), [[-12.0], [14.0]])
    for _ in range(30):
        middle = (low + high) / 2
        above_mask = model.transform(middle, conditions) > flat_cut
        low, high = np.where(above_mask, low, middle), np.where(above_mask, middle, high)
    return low


def compute_relative_variance(model, mass, compute_pass_rate, rejection):
    """Return the squared error of the pass rate, in units of that of a 50-bin table of the fit sample."""
    points = (EDGES[:-1, None] + np.diff(EDGES)[:, None] * np.linspace(0.05, 0.95, 10)).ravel()
    rates = compute_pass_rate(find_cuts(model, points, rejection), points).reshape(50, 10).mean(axis=1)
    counts = np.histogram(mass, EDGES)[0]
    return np.mean(counts * (rates - (1 - rejection)) ** 2) / (rejection * (1 - rejection))


def compute_gaussian_pass_rate(cuts, mass):
    return ndtr((compute_mean(mass) - cuts) / 1.5)


def test_error_is_a_fraction_of_a_table_at_tight_cuts():
    score, mass = draw_jets(100_000)
    model = QuantileMap(score_kind="logit").fit(score, mass)
    variances = [
        compute_relative_variance(model, mass, compute_gaussian_pass_rate, level)
        for level in (0.5, 0.99, 0.999)
    ]
    assert np.mean(variances) < 0.25


def test_second_mode_in_the_tail_is_fitted_better_than_by_a_table():
    def compute_fraction(mass):
        return 0.03 * np.exp(-0.5 * ((mass - 125) / 8) ** 2)

    def compute_pass_rate(cuts, mass):
        fraction = compute_fraction(mass)
        return (1 - fraction) * compute_gaussian_pass_rate(cuts, mass) + fraction * ndtr(5 - cuts)

    score, mass = draw_jets(200_000)
    rng = np.random.default_rng(1)
    score = np.where(rng.random(len(mass)) < compute_fraction(mass), rng.normal(5, 1, len(mass)), score)
    model = QuantileMap(score_kind="logit").fit(score, mass)
    for rejection in (0.9, 0.99, 0.999):
        assert compute_relative_variance(model, mass, compute_pass_rate, rejection) < 0.8


@pytest.mark.parametrize(
    ("column_index", "value"), [(0, -1e9), (0, 1e20), (1, 1e30), (1, -9999.9), (1, 5000)]
)
def test_outlier_does_not_change_other_rows(column_index, value):
    jets = np.array(draw_jets(5000))
    expected = QuantileMap(score_kind="logit").fit(*jets).transform(*jets[:, 1:])
    jets[column_index, 0] = value
    actual = QuantileMap(score_kind="logit").fit(*jets).transform(*jets[:, 1:])
    assert np.abs(actual - expected).mean() < 0.01


@pytest.mark.parametrize(
    ("row_count", "max_unscored_fraction", "max_factor"),
    [(500, 0.02, 4), (20_000, 0.002, 2), (500_000, 1e-4, 2)],
)
def test_end_of_spectrum_is_extrapolated_or_unscored(row_count, max_unscored_fraction, max_factor):
    rng = np.random.default_rng(2)
    mass = 50 + rng.exponential(60, row_count)
    model = DDT(score_kind="logit", rejection=0.9).fit(np.log(mass) + rng.standard_normal(row_count), mass)
    points = np.linspace(50, 2 * mass.max(), 2000)
    rates = ndtr(np.log(points) + model.transform(np.zeros(2000), points))
    assert np.isnan(rates[-1])
    assert np.exp(-(points[np.isnan(rates)].min() - 50) / 60) < max_unscored_fraction
    assert 0.1 / max_factor < np.nanmin(rates) < np.nanmax(rates) < 0.2


@pytest.mark.parametrize("rho_index", [0, 1])
def test_fit_in_rho_and_pt_follows_a_peak_in_the_mass(rho_index, run_cli, tmp_path):
    score, mass = draw_jets(20_000)
    pt = 450 * np.exp(np.random.default_rng(1).uniform(0, 1.5, len(mass)))
    conditions = np.roll(np.column_stack([2 * np.log(mass / pt), pt]), rho_index, axis=1)
    model = DDT(score_kind="logit", rejection=0.9).fit(score, conditions)
    rates = compute_gaussian_pass_rate(-model.transform(np.zeros(len(mass)), conditions), mass)
    assert np.isnan(rates).mean() < 0.002
    assert np.nanstd(rates) < 0.012
    # Both conditions are within their ranges, but the mass is 1,100 GeV.
    assert np.isnan(model.transform([0], np.roll([[-1.0, 1800]], rho_index, axis=1))).all()
    # Each export compares itself with `transform`.
    model.save(tmp_path / "model")
    for name in ("model.json", "model.onnx"):
        assert "largest difference" in run_cli("export", tmp_path / "model", "-o", tmp_path / name)


def test_fit_is_the_same_for_a_score_that_spans_many_decades():
    score, mass = draw_jets(20_000)
    expected = QuantileMap(score_kind="real").fit(score, mass).transform(score, mass)
    actual = QuantileMap(score_kind="real").fit(np.exp(2 * score), mass).transform(np.exp(2 * score), mass)
    assert np.abs(actual - expected).mean() < 0.006


def test_final_map_is_fitted_on_all_jets():
    """The seed selects only the held-out jets, which would move the map by 0.003 if they were left out."""
    score, mass = draw_jets(20_000)
    first, second = (QuantileMap(score_kind="logit", seed=seed).fit(score, mass) for seed in (0, 1))
    assert first.report.chi2_after != second.report.chi2_after
    assert np.std(first.transform(score, mass) - second.transform(score, mass)) < 0.0015


def test_independent_score_is_unchanged():
    score, mass = draw_jets(50_000)
    score = score - compute_mean(mass)
    changes = Cnots(score_kind="logit").fit(score, mass).transform(score, mass) - score
    assert np.std(changes) < 0.02
    assert np.abs(changes[score > np.quantile(score, 0.999)]).mean() < 0.05


def test_flat_probabilities_are_distinct_in_float32():
    logit, mass = draw_jets(200_000)
    score = expit(4 * logit + 14)
    flat = Cnots().fit(score, mass).transform(score, mass).astype(np.float32)
    assert len(np.unique(np.sort(score.astype(np.float32))[-40:])) == 1
    assert len(np.unique(np.sort(flat)[-40:])) > 35


def test_histograms_of_chunks_add_up():
    score, mass = draw_jets(3000)
    positions = (mass[None] - 30) / 300
    weights = np.linspace(0.5, 2, 3000)
    binning = Binning.fit(score, positions)
    expected, first, second = (
        binning.fill_histogram(score[rows], positions[:, rows], weights[rows])
        for rows in np.s_[:, :1000, 1000:]
    )
    assert expected.counts.sum() == pytest.approx(weights.sum())
    np.testing.assert_allclose((first + second).counts, expected.counts)
    np.testing.assert_allclose((first + second).sums, expected.sums)
