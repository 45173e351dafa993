"""Training-time decorrelation: planing, DisCo, MoDe and an adversary (section 2.2 of arXiv:2307.05187)."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import cross_entropy

PLANING_BIN_COUNT = 40
PENALTY_BIN_COUNT = 8
ADVERSARY_WIDTH = 32


def compute_planing_weights(
    labels: np.ndarray, mass: np.ndarray, strength: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the inner edges of the mass bins, (bins - 1,), and the jet weights, (classes, bins).

    The weights have mean 1 over the jets, and the same sum in each class. With `strength` 1, every class
    is reweighted to the mean of the classes' mass spectra; with 0, the spectra are unchanged.
    """
    class_counts = np.bincount(labels)
    levels = np.arange(1, PLANING_BIN_COUNT) / PLANING_BIN_COUNT
    edges = np.quantile(mass, levels, weights=1 / class_counts[labels], method="inverted_cdf")
    counts = np.zeros((len(class_counts), PLANING_BIN_COUNT))
    np.add.at(counts, (labels, np.searchsorted(edges, mass)), 1)
    weights = counts.clip(min=1) ** -strength
    return edges, weights * class_counts.mean() / (weights * counts).sum(axis=1, keepdims=True)


def _compute_distances(values: Tensor) -> Tensor:
    """Return the absolute differences of `values`, (N,), as an (N, N) matrix."""
    return (values[:, None] - values).abs()


def _center_matrix(matrix: Tensor) -> Tensor:
    """Shift `matrix` so that every row and every column has mean 0."""
    return matrix - matrix.mean(dim=0) - matrix.mean(dim=1, keepdim=True) + matrix.mean()


def compute_squared_distance_correlation(x: Tensor, y: Tensor) -> Tensor:
    """Compute DisCo of `x` and `y`, both (N,): 0 only if they are independent, 1 for a linear relation."""
    x_distances = _center_matrix(_compute_distances(x))
    y_distances = _center_matrix(_compute_distances(y))
    covariance = (x_distances * y_distances).mean()
    return covariance / (x_distances.square().mean() * y_distances.square().mean() + 1e-20).sqrt()


def _compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Return the mean of `values` where `mask` is true; 0 if it is false everywhere."""
    return (values * mask).sum() / mask.sum().clamp(min=1)


def compute_moment_penalty(scores: Tensor, bin_indices: Tensor) -> Tensor:
    """Compute MoDe of order zero: the integral of (F(s | bin) - F(s))^2 over s, averaged over the bins.

    Both arguments have shape (N,). The integral equals half the mean distance between any two scores,
    minus half the mean distance within a bin. Unlike a histogram, this form is differentiable.
    """
    distances = _compute_distances(scores)
    off_diagonal_mask = ~torch.eye(len(scores), dtype=torch.bool, device=scores.device)
    same_bin_mask = off_diagonal_mask & (bin_indices[:, None] == bin_indices)
    overall_mean = _compute_masked_mean(distances, off_diagonal_mask)
    within_bin_mean = _compute_masked_mean(distances, same_bin_mask)
    return (overall_mean - within_bin_mean) / 2


class Adversary(nn.Module):
    """A classifier that predicts the mass bin of a jet from one score."""

    def __init__(self) -> None:
        super().__init__()
        self.classifier = nn.Sequential(
            nn.Linear(1, ADVERSARY_WIDTH), nn.Tanh(), nn.Linear(ADVERSARY_WIDTH, PENALTY_BIN_COUNT)
        )

    def forward(self, scores: Tensor, bin_indices: Tensor) -> tuple[Tensor, Tensor]:
        """Return the adversary's loss, and the mutual information of the arguments, both (N,), in nats.

        The loss has a gradient only for the adversary's parameters, and the information only for `scores`.
        """
        loss = cross_entropy(self.classifier(scores.detach()[:, None]), bin_indices)
        frozen_parameters = {name: value.detach() for name, value in self.classifier.named_parameters()}
        logits = functional_call(self.classifier, frozen_parameters, scores[:, None])
        information = math.log(PENALTY_BIN_COUNT) - cross_entropy(logits, bin_indices)
        # A negative penalty would reward the tagger for wrong predictions, and the training would oscillate.
        return loss, information.relu()
