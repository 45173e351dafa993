"""PyTorch losses for a classifier f(x) = sigmoid(logit) on sWeighted data.

`constrained_mse` and `likelihood` are the losses of Borisyak and Kazeev. Both are bounded below, and
are minimized by f(x) = p(signal | x). Every tensor holds N values, with shape (N,) or (N, 1).
"""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from unsculpt.errors import InputError


def _flatten_inputs(logits: Tensor, **inputs: Tensor) -> list[Tensor]:
    """Flatten `logits` and `inputs` to shape (N,), so that (N, 1) and (N,) cannot broadcast to (N, N)."""
    for name, tensor in inputs.items():
        if tensor.numel() != logits.numel():
            raise InputError(f"logits has {logits.numel()} elements, but {name} has {tensor.numel()}")
    return [tensor.flatten() for tensor in (logits, *inputs.values())]


def _average_losses(row_losses: Tensor, weight: Tensor | None) -> Tensor:
    if weight is None:
        return row_losses.mean()
    row_losses, weight = _flatten_inputs(row_losses, weight=weight)
    return (row_losses * weight).mean()


def constrained_mse(logits: Tensor, sweights: Tensor, weight: Tensor | None = None) -> Tensor:
    """Compute the mean of (f - w)^2. The mean signal sWeight w at fixed features is p(signal | x).

    Parameters
    ----------
    logits : Tensor of shape (N,) or (N, 1)
        Outputs of the classifier, with f = sigmoid(logits).
    sweights : Tensor of shape (N,)
        Signal sWeights, without event weights.
    weight : Tensor of shape (N,), optional
        Factor on each row's loss. It is not normalized.

    Returns
    -------
    Tensor
        Scalar loss.

    Raises
    ------
    InputError
        If the tensors have different numbers of elements.
    """
    logits, sweights = _flatten_inputs(logits, sweights=sweights)
    return _average_losses((logits.sigmoid() - sweights).square(), weight)


def likelihood(
    logits: Tensor, signal_density: Tensor, background_density: Tensor, weight: Tensor | None = None
) -> Tensor:
    """Compute the mean of -log[p(m | signal) f + p(m | background) (1 - f)].

    Parameters
    ----------
    logits : Tensor of shape (N,) or (N, 1)
        Outputs of the classifier, with f = sigmoid(logits).
    signal_density, background_density : Tensor of shape (N,)
        Normalized mass densities, as from `MassFit.densities`. The posteriors p(signal | m) are not
        valid here: they count the signal fraction twice, and drive f to 0 if that fraction is small.
    weight : Tensor of shape (N,), optional
        Factor on each row's loss. It is not normalized.

    Returns
    -------
    Tensor
        Scalar loss.

    Raises
    ------
    InputError
        If the tensors have different numbers of elements.
    """
    logits, signal_density, background_density = _flatten_inputs(
        logits, signal_density=signal_density, background_density=background_density
    )
    signal_term = signal_density.log() + logsigmoid(logits)
    background_term = background_density.log() + logsigmoid(-logits)
    return _average_losses(-torch.logaddexp(signal_term, background_term), weight)


def log_loss(logits: Tensor, targets: Tensor, weight: Tensor | None = None) -> Tensor:
    """Compute the mean of -t log f - (1 - t) log(1 - f).

    With sWeights as the targets t, each row counts once as signal and once as background. The loss then
    has no lower bound: a network that isolates one negative weight can drive it to minus infinity.

    Parameters
    ----------
    logits : Tensor of shape (N,) or (N, 1)
        Outputs of the classifier, with f = sigmoid(logits).
    targets : Tensor of shape (N,)
        Labels, or signal sWeights without event weights.
    weight : Tensor of shape (N,), optional
        Factor on each row's loss. It is not normalized.

    Returns
    -------
    Tensor
        Scalar loss.

    Raises
    ------
    InputError
        If the tensors have different numbers of elements.
    """
    logits, targets = _flatten_inputs(logits, targets=targets)
    return _average_losses(-targets * logsigmoid(logits) - (1 - targets) * logsigmoid(-logits), weight)
