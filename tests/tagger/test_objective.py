"""The effect of each objective on a linear classifier."""

import numpy as np
import pytest
import torch

from unsculpt.tagger.objective import Objective
from unsculpt.tagger.options import TrainingPenaltyOptions

JET_COUNT = 30_000
STEP_COUNT = 500


def fit_linear_coefficients(options):
    """Return the fitted coefficients of two equally discriminating features; the second is the mass."""
    labels = np.arange(JET_COUNT) % 3
    features = np.random.default_rng(0).normal(size=(JET_COUNT, 2)) + (labels > 0)[:, None]
    mass = 100 + 10 * features[:, 1]
    torch.manual_seed(0)
    network = torch.nn.Linear(2, 3)
    objective = Objective(labels, mass, options)
    optimizer = torch.optim.Adam(
        [{"params": network.parameters(), "lr": 0.02}, {"params": objective.parameters(), "lr": 0.05}]
    )
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEP_COUNT)
    features = torch.tensor(features).float()
    mass = torch.tensor(mass).float()
    labels = torch.tensor(labels)
    for indices in torch.randint(JET_COUNT, (STEP_COUNT, 512)):
        optimizer.zero_grad()
        objective(network(features[indices]), labels[indices], mass[indices]).backward()
        optimizer.step()
        scheduler.step()
    return (network.weight[1:].mean(0) - network.weight[0]).detach().numpy()


def test_objective_without_penalty_uses_both_features():
    assert fit_linear_coefficients(None) == pytest.approx([1, 1], abs=0.12)


@pytest.mark.parametrize(
    ("method", "strength"), [("planing", 1), ("disco", 3), ("mode", 100), ("adversary", 10)]
)
def test_objective_with_penalty_suppresses_only_mass_feature(method, strength):
    options = TrainingPenaltyOptions(method=method, strength=strength)
    independent_coefficient, mass_coefficient = fit_linear_coefficients(options)
    assert independent_coefficient > 0.6
    assert abs(mass_coefficient) < 0.12 * independent_coefficient
