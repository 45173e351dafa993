"""Each training-time decorrelation method against a closed-form result."""

import numpy as np
import pytest
import torch
from scipy import stats

from unsculpt.tagger.penalties import (
    PENALTY_BIN_COUNT,
    Adversary,
    compute_moment_penalty,
    compute_planing_weights,
    compute_squared_distance_correlation,
)


@pytest.mark.parametrize(("strength", "expected_mean_range"), [(0, 20), (1, 0)])
def test_planing_weights_equalize_class_totals_and_mass_spectra(strength, expected_mean_range):
    labels = np.repeat([0, 1, 2], [60_000, 20_000, 30_000])
    mass = np.random.default_rng(0).normal(100 + 10 * labels, 20)
    edges, weight_table = compute_planing_weights(labels, mass, strength)
    weights = weight_table[labels, np.searchsorted(edges, mass)]
    class_totals = np.bincount(labels, weights)
    class_means = np.bincount(labels, weights * mass) / class_totals
    assert class_totals == pytest.approx([len(labels) / 3] * 3)
    assert np.ptp(class_means) == pytest.approx(expected_mean_range, abs=0.5)


@pytest.mark.parametrize("rho", [0, 0.5, 0.9, 1])
def test_distance_correlation_matches_bivariate_normal_formula(rho):
    x, noise = torch.from_numpy(np.random.default_rng(0).normal(size=(2, 2000)))
    numerator = rho * (np.arcsin(rho) - np.arcsin(rho / 2)) + np.sqrt(1 - rho**2) - np.sqrt(4 - rho**2) + 1
    actual = compute_squared_distance_correlation(x, rho * x + np.sqrt(1 - rho**2) * noise)
    assert actual.item() == pytest.approx(numerator / (1 + np.pi / 3 - np.sqrt(3)), abs=0.03)


@pytest.mark.parametrize("shift", [0, 0.5, 2])
def test_moment_penalty_equals_integrated_squared_cdf_difference(shift):
    bin_indices = torch.arange(2000) % 2
    scores = torch.from_numpy(np.random.default_rng(0).normal(size=2000)) + shift * bin_indices
    grid = np.linspace(-10, 10, 2001)
    expected = np.trapezoid(((stats.norm.cdf(grid) - stats.norm.cdf(grid - shift)) / 2) ** 2, grid)
    assert compute_moment_penalty(scores, bin_indices).item() == pytest.approx(expected, rel=0.1, abs=3e-3)


@pytest.mark.parametrize(("odd_bin_shift", "expected_nats"), [(0, 0), (20, np.log(2))])
def test_adversary_estimates_mutual_information(odd_bin_shift, expected_nats):
    torch.manual_seed(0)
    adversary = Adversary()
    bin_indices = torch.arange(4000) % PENALTY_BIN_COUNT
    scores = 0.1 * (torch.randn(4000) + odd_bin_shift * (bin_indices % 2))
    optimizer = torch.optim.Adam(adversary.parameters(), 0.02)
    for _ in range(150):
        optimizer.zero_grad()
        loss, information = adversary(scores, bin_indices)
        loss.backward()
        optimizer.step()
    assert information.item() == pytest.approx(expected_nats, abs=0.02)
