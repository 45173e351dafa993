from itertools import product

import numpy as np
import pytest
import torch

from unsculpt.splot import losses
from unsculpt.splot.classifiers.predictors import to_probabilities
from unsculpt.splot.classifiers.training_set import CONSTRAINED_MSE, LIKELIHOOD, LOG_LOSS, RATIO_LOSS


@pytest.mark.parametrize(
    ("loss", "class_count"), [*product([LIKELIHOOD, CONSTRAINED_MSE, LOG_LOSS], [2, 4]), (RATIO_LOSS, 2)]
)
def test_loss_derivatives_match_autograd(loss, class_count):
    rng = np.random.default_rng(0)
    logits = torch.tensor(rng.normal(0, 2, (9, class_count - 1)), requires_grad=True)
    targets = rng.dirichlet(np.ones(class_count), 9)
    targets[0] = np.eye(class_count)[0]
    loss.compute_weighted_losses(logits, torch.tensor(targets), torch.ones(9)).sum().backward()
    for index in range(class_count - 1):
        gradient, hessian = loss.compute_derivatives(
            to_probabilities(logits.detach().numpy()), targets, index
        )
        np.testing.assert_allclose(gradient, logits.grad[:, index], atol=1e-12)
        assert (hessian >= 0).all()


def test_losses_of_two_classes_equal_public_losses():
    logits = torch.linspace(-4, 4, 9)[:, None]
    targets = torch.linspace(1, 0, 9)
    weights = torch.linspace(-1, 2, 9)
    for loss, expected in (
        (LIKELIHOOD, losses.likelihood(logits, targets, 1 - targets, weights)),
        (CONSTRAINED_MSE, losses.constrained_mse(logits, targets, weights)),
        (LOG_LOSS, losses.log_loss(logits, targets, weights)),
    ):
        actual = loss.compute_weighted_losses(logits, torch.column_stack([targets, 1 - targets]), weights)
        torch.testing.assert_close(actual.mean(), expected)
