import numpy as np
import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from unsculpt import InputError, fit_mass
from unsculpt.splot import losses
from unsculpt.splot.toy import MASS_RANGE, toy_candidates


def test_likelihood_recovers_probability_with_densities_but_not_posteriors():
    toy = toy_candidates(200_000, signal_share=0.1)
    fit = fit_mass(toy.mass, MASS_RANGE)
    bin_indices = np.digitize(toy.features[:, 0], [-1, 0, 0.5, 1])
    expected = np.bincount(bin_indices, toy.signal_probability) / np.bincount(bin_indices)

    def fit_bin_probabilities(densities):
        logits = torch.zeros(5, dtype=torch.float64, requires_grad=True)
        optimizer = torch.optim.LBFGS([logits], max_iter=60, line_search_fn="strong_wolfe")

        def compute_loss():
            optimizer.zero_grad()
            loss = losses.likelihood(logits[bin_indices], *torch.tensor(densities.T))
            loss.backward()
            return loss

        optimizer.step(compute_loss)
        return logits.sigmoid().detach().numpy()

    np.testing.assert_allclose(fit_bin_probabilities(fit.densities(toy.mass)), expected, atol=0.015)
    assert fit_bin_probabilities(fit.probabilities(toy.mass)).max() < 0.01 < expected.min()


def test_constrained_mse_does_not_broadcast_column_of_logits():
    logits = torch.randn(5, 1)
    sweights = torch.randn(5)
    assert losses.constrained_mse(logits, sweights) == (logits[:, 0].sigmoid() - sweights).square().mean()
    with pytest.raises(InputError, match="logits has 10 elements, but sweights has 5"):
        losses.constrained_mse(torch.randn(5, 2), sweights)


def test_log_loss_matches_binary_cross_entropy():
    logits = torch.linspace(-30, 30, 9)
    targets = torch.linspace(1.5, -0.5, 9)
    weights = torch.linspace(-1, 2, 9)
    expected = binary_cross_entropy_with_logits(logits, targets, weights)
    torch.testing.assert_close(losses.log_loss(logits, targets, weights), expected)
