"""The tagger's loss: a class-balanced cross-entropy, with an optional decorrelation penalty."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from unsculpt.core.weighted_stats import compute_equal_population_edges
from unsculpt.tagger.options import TrainingPenaltyOptions
from unsculpt.tagger.penalties import (
    PENALTY_BIN_COUNT,
    Adversary,
    compute_moment_penalty,
    compute_planing_weights,
    compute_squared_distance_correlation,
)

# The fractions of the training between which DisCo and MoDe rise linearly to their full strength.
# Without this warm-up, the scores stay constant.
PENALTY_WARMUP_INTERVAL = (0.1, 0.4)


class Objective(nn.Module):
    """The loss of a batch. A penalty applies to each signal class's score of the background jets."""

    weights: Tensor  # (classes, planing bins)
    planing_edges: Tensor
    penalty_edges: Tensor

    def __init__(self, labels: np.ndarray, mass: np.ndarray, options: TrainingPenaltyOptions | None) -> None:
        """Compute the weights and the mass bins from `labels` and `mass` of all training jets."""
        super().__init__()
        self.method = options.method if options else None
        self.strength = options.strength if options else 0.0
        planing_strength = self.strength if self.method == "planing" else 0
        planing_edges, weights = compute_planing_weights(labels, mass, planing_strength)
        penalty_edges = compute_equal_population_edges(mass[labels == 0], PENALTY_BIN_COUNT)
        buffers = {"weights": weights, "planing_edges": planing_edges, "penalty_edges": penalty_edges}
        for name, values in buffers.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), persistent=False)
        if self.method == "adversary":
            self.adversaries = nn.ModuleList(Adversary() for _ in weights[1:])

    def forward(self, logits: Tensor, labels: Tensor, mass: Tensor, progress: float = 1.0) -> Tensor:
        """Compute the loss of `logits`, (N, classes); `progress` is the completed fraction of training."""
        weights = self.weights[labels, torch.bucketize(mass, self.planing_edges)]
        loss = (weights * cross_entropy(logits, labels, reduction="none")).mean()
        if self.method in (None, "planing"):
            return loss
        background_mask = labels == 0
        if background_mask.sum() < 2:
            return loss
        return loss + self._compute_penalty(logits[background_mask], mass[background_mask], progress)

    def _compute_penalty(self, logits: Tensor, mass: Tensor, progress: float) -> Tensor:
        bin_indices = torch.bucketize(mass, self.penalty_edges)
        if self.method == "adversary":
            return self._compute_adversarial_penalty(logits, bin_indices)
        signal_scores = logits.softmax(dim=1).T[1:]
        if self.method == "disco":
            terms = [compute_squared_distance_correlation(scores, mass.log1p()) for scores in signal_scores]
        else:
            terms = [compute_moment_penalty(scores, bin_indices) for scores in signal_scores]
        warmup_factor = float(np.interp(progress, PENALTY_WARMUP_INTERVAL, (0, 1)))
        return self.strength * warmup_factor * torch.stack(terms).sum()

    def _compute_adversarial_penalty(self, logits: Tensor, bin_indices: Tensor) -> Tensor:
        """Return the tagger's penalty plus the adversaries' losses, so that one step trains all of them."""
        losses = []
        information_terms = []
        for adversary, scores in zip(self.adversaries, logits.log_softmax(dim=1).T[1:], strict=True):
            loss, information = adversary(scores, bin_indices)
            losses.append(loss)
            information_terms.append(information)
        return torch.stack(losses).sum() + self.strength * torch.stack(information_terms).sum()
