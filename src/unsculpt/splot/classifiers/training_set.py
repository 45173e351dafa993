"""The input of a learner: features with targets and a weight per row, and the loss to minimize.

For K classes, logits and targets have K - 1 columns. The last class has the logit 0, and its target is 1
minus the sum of the others. For two classes the losses equal those of `splot/losses.py`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from unsculpt.splot.classifiers.predictors import Predictor, iterate_chunks

MIN_PRIOR = 1e-3
RATIO_FLOOR = 0.01

Derivatives = tuple[np.ndarray, np.ndarray]
History = list[dict[str, float]]
# Returns the test metrics that a learner adds to its history.
MetricsCallback = Callable[[Predictor], dict[str, float]]


class Loss(NamedTuple):
    """A loss in PyTorch, with its derivatives in NumPy for gradient boosting."""

    # (log-probabilities, targets), each of shape (N, K) -> the loss of each row
    compute_row_losses: Callable[[Tensor, Tensor], Tensor]
    # (probabilities, targets, logit index) -> that logit's gradient, and a non-negative Hessian estimate
    compute_derivatives: Callable[[np.ndarray, np.ndarray, int], Derivatives]

    def compute_weighted_losses(self, logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        """Return each row's loss, for `logits` of shape (N, K - 1) and `targets` of shape (N, K)."""
        return weights * self.compute_row_losses(pad(logits, (0, 1)).log_softmax(dim=1), targets)


def _compute_likelihood(log_probabilities: Tensor, targets: Tensor) -> Tensor:
    return -torch.logsumexp(log_probabilities + targets.clamp(min=0).log(), dim=1)


def _compute_likelihood_derivatives(
    probabilities: np.ndarray, targets: np.ndarray, index: int
) -> Derivatives:
    terms = np.maximum(targets, 0) * probabilities
    gradient = probabilities[:, index] - terms[:, index] / np.maximum(np.einsum("nk->n", terms), 1e-300)
    return gradient, gradient**2


def _compute_mse(log_probabilities: Tensor, targets: Tensor) -> Tensor:
    return (log_probabilities.exp() - targets).square().sum(dim=1) / 2


def _compute_mse_derivatives(probabilities: np.ndarray, targets: np.ndarray, index: int) -> Derivatives:
    jacobian = -probabilities[:, index, None] * probabilities
    jacobian[:, index] += probabilities[:, index]
    return np.einsum("nk,nk->n", jacobian, probabilities - targets), np.einsum("nk,nk->n", jacobian, jacobian)


def _compute_log_loss(log_probabilities: Tensor, targets: Tensor) -> Tensor:
    return -(targets * log_probabilities).sum(dim=1)


def _compute_log_loss_derivatives(probabilities: np.ndarray, targets: np.ndarray, index: int) -> Derivatives:
    probability = probabilities[:, index]
    return probability - targets[:, index], probability * (1 - probability)


def _compute_ratio_loss(log_probabilities: Tensor, targets: Tensor) -> Tensor:
    complement = log_probabilities[:, 1].exp()
    return complement - (targets[:, 1] + RATIO_FLOOR) * (complement + RATIO_FLOOR).log()


def _compute_ratio_derivatives(probabilities: np.ndarray, targets: np.ndarray, index: int) -> Derivatives:
    probability, complement = probabilities.T
    factor = probability * complement / (complement + RATIO_FLOOR)
    return factor * (probability - targets[:, index]), factor * probability * complement


# The likelihood's targets are the densities p(m | component), divided by their sum.
LIKELIHOOD = Loss(_compute_likelihood, _compute_likelihood_derivatives)
CONSTRAINED_MSE = Loss(_compute_mse, _compute_mse_derivatives)
LOG_LOSS = Loss(_compute_log_loss, _compute_log_loss_derivatives)
# For data against simulation, with the minimum of the log-loss. It is bounded, as negative weights require,
# but up to a ratio of 1 / RATIO_FLOOR a simulated row's loss grows like the log of its ratio. With a squared
# error, single simulated rows would get huge ratios at almost no cost.
RATIO_LOSS = Loss(_compute_ratio_loss, _compute_ratio_derivatives)


def find_row_indices(mask: np.ndarray) -> np.ndarray:
    """Return the indices at which `mask` is true, in the smallest integer type that holds them."""
    return np.arange(len(mask), dtype=np.min_scalar_type(len(mask)))[mask]


@dataclass(frozen=True)
class TrainingSet:
    """Some of N rows, and their loss. Subsets share the arrays, so that the features are never copied."""

    features: np.ndarray  # (N, F)
    targets: np.ndarray  # (N, K - 1)
    weights: np.ndarray  # (N,), with a mean absolute value of about 1
    row_indices: np.ndarray  # the rows that belong to the set; the others may hold NaN
    loss: Loss
    priors: np.ndarray  # (K,), the fraction of each class
    base_logits: np.ndarray | None = None  # (N, K - 1), of an earlier model that a network is to correct

    def __len__(self) -> int:
        return len(self.row_indices)

    def replace_rows(self, row_indices: np.ndarray) -> Self:
        """Return the set of `row_indices`, which index the N rows."""
        return replace(self, row_indices=row_indices)

    def select_rows(self, selection: slice | np.ndarray) -> Self:
        """Return the subset at `selection`, which indexes the rows of this set."""
        return self.replace_rows(self.row_indices[selection])

    def gather_features(self) -> np.ndarray:
        """Return a copy of the features of this set, shape (len(self), F)."""
        return self.features[self.row_indices]

    def gather_targets(self) -> np.ndarray:
        """Return the targets of all classes, shape (len(self), K)."""
        targets = self.targets[self.row_indices].astype(np.float32, copy=False)
        return np.column_stack([targets, 1 - targets.sum(axis=1)])

    def gather_weights(self) -> np.ndarray:
        """Return the weights of this set, shape (len(self),)."""
        return self.weights[self.row_indices].astype(np.float32, copy=False)

    def gather_base_logits(self) -> np.ndarray:
        """Return the logits that are added to a model's, shape (len(self), K - 1)."""
        if self.base_logits is None:
            return np.zeros((len(self), self.targets.shape[1]), np.float32)
        return self.base_logits[self.row_indices]

    def compute_losses(self, logits: np.ndarray) -> np.ndarray:
        """Return the weighted loss of each row, for a model's `logits` of shape (len(self), K - 1)."""
        losses = np.empty(len(self))
        for chunk in iterate_chunks(len(self)):
            rows = self.select_rows(chunk)
            arrays = (logits[chunk] + rows.gather_base_logits(), rows.gather_targets(), rows.gather_weights())
            losses[chunk] = self.loss.compute_weighted_losses(*map(torch.from_numpy, arrays)).numpy()
        return losses

    @property
    def initial_logits(self) -> np.ndarray:
        """The constant prediction from which training starts, shape (K - 1,)."""
        log_priors = np.log(self.priors.clip(min=MIN_PRIOR))
        return log_priors[:-1] - log_priors[-1]
