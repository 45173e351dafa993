"""The posterior and the marginal likelihood, against the textbook formulas of Gaussian-process regression."""

import pytest
import torch

from unsculpt.decorrelate.regression import gaussian_process


def test_posterior_and_evidence_match_dense_formulas(monkeypatch):
    monkeypatch.setattr(gaussian_process, "MIN_INFORMATION", 0)
    generator = torch.Generator().manual_seed(0)
    roots, design, observations, start = (
        torch.randn(shape, generator=generator, dtype=torch.float64)
        for shape in ((3, 5, 5), (40, 15), 40, 15)
    )
    covariances = (roots @ roots.mT).requires_grad_()
    prior = torch.block_diag(*covariances)
    marginal = design @ prior @ design.T + torch.eye(40)
    expected_loss = (marginal.logdet() + observations @ torch.linalg.solve(marginal, observations)) / 2
    expected_loss.backward()

    residuals = observations - design @ start
    equations = gaussian_process.NormalEquations(start, design.T @ residuals, design.T @ design)
    loss, gradient = gaussian_process._compute_evidence_loss(equations, covariances.detach())
    assert loss + residuals.square().sum().item() / 2 == pytest.approx(expected_loss.item())
    torch.testing.assert_close(gradient, covariances.grad)
    mode = start + gaussian_process._compute_posterior(equations, covariances.detach()).step
    torch.testing.assert_close(mode, prior @ design.T @ torch.linalg.solve(marginal, observations))
