"""SOAP (arXiv:2409.11321): Adam in the eigenbasis of each weight matrix's gradient covariance.

Neighboring planes and spline coefficients are strongly correlated, which makes plain Adam converge slowly.
For matrices this small the cost of the rotations is negligible.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

BETA1 = 0.9
BETA2 = 0.99
EPSILON = 1e-12


class ParameterState:
    """The optimizer's state for one parameter, viewed as a matrix."""

    def __init__(self, parameter: Tensor) -> None:
        self.weights = parameter.detach().view(-1, parameter.shape[-1])
        self.exp_avg = torch.zeros_like(self.weights)
        self.exp_avg_sq = torch.zeros_like(self.weights)  # in the eigenbases
        self.eigenbases = [torch.eye(size, device=parameter.device) for size in self.weights.shape]
        self.covariances = [torch.zeros_like(eigenbasis) for eigenbasis in self.eigenbases]

    def update_weights(self, gradient: Tensor, learning_rate: Tensor) -> None:
        gradient = gradient.reshape(self.weights.shape)
        left, right = self.eigenbases
        left_covariance, right_covariance = self.covariances
        left_covariance.addmm_(gradient, gradient.T, beta=BETA2)
        right_covariance.addmm_(gradient.T, gradient, beta=BETA2)
        self.exp_avg.lerp_(gradient, 1 - BETA1)
        self.exp_avg_sq.lerp_((left.T @ gradient @ right).square_(), 1 - BETA2)
        direction = (left.T @ self.exp_avg @ right).mul_((self.exp_avg_sq + EPSILON).rsqrt_())
        self.weights.addmm_(left @ direction.mul_(learning_rate), right.T, alpha=-1)

    def update_eigenbases(self) -> None:
        """Recompute the eigenbases, and transform the second moments to them."""
        squared_rotations = []
        for eigenbasis, covariance in zip(self.eigenbases, self.covariances, strict=True):
            decomposition = torch.linalg.eigh(covariance.double().nan_to_num(0, 0, 0))
            eigenvectors = decomposition.eigenvectors.to(eigenbasis.dtype)
            squared_rotations.append((eigenvectors.T @ eigenbasis).square())
            eigenbasis.copy_(eigenvectors)
        left, right = squared_rotations
        self.exp_avg_sq.copy_(left @ self.exp_avg_sq @ right.T)


class Soap:
    """The optimizer. Its state and learning rate are updated in place, so a CUDA graph can replay `step`."""

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        self._parameters = list(parameters)
        self._states = [ParameterState(parameter) for parameter in self._parameters]
        self._learning_rate = self._parameters[0].new_zeros(())

    def prepare_step(self, step_index: int, learning_rate: float) -> None:
        """Set the bias-corrected learning rate, and update the eigenbases at regular intervals."""
        self._learning_rate.fill_(learning_rate * (1 - BETA2 ** (step_index + 1)) ** 0.5)
        update_interval = 5 if step_index < 50 else 25
        if step_index and step_index % update_interval == 0:
            for state in self._states:
                state.update_eigenbases()

    def step(self, loss: Tensor) -> None:
        """Differentiate `loss` and update the parameters."""
        gradients = torch.autograd.grad(loss, self._parameters)
        for state, gradient in zip(self._states, gradients, strict=True):
            state.update_weights(gradient, self._learning_rate)
