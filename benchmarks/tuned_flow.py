"""A reference implementation: a conditional flow of stock nflows layers, tuned for speed.

The log-odds are whitened by the Gaussian optimal transport map at each mass, transformed towards a standard
normal by two autoregressive spline layers, and mapped to the inclusive mean and covariance.
"""

from typing import Self

import numpy as np
import torch
from nflows.transforms import MaskedPiecewiseRationalQuadraticAutoregressiveTransform as SplineLayer
from scipy.interpolate import BSpline
from torch import Tensor

from unsculpt.decorrelate.preprocessing.encoding import compute_class_probabilities
from unsculpt.decorrelate.transforms.gaussian import compute_matrix_power

BASIS_SIZE = 20
NODE_COUNT = 1024
LAYER_COUNT = 2
HIDDEN_WIDTH = 48
SPLINE_BIN_COUNT = 10
TAIL_BOUND = 5.0
BATCH_SIZE = 2048
CHUNK_SIZE = 2**14
MAX_LEARNING_RATE = 1e-2
PROBABILITY_OFFSET = 3e-8


def _compute_log_odds(scores: np.ndarray) -> np.ndarray:
    """Convert class probabilities, (N, 3), to the log-odds of the two signal classes, (N, 2)."""
    probabilities = scores.astype(float) + PROBABILITY_OFFSET
    return np.log(probabilities[:, 1:] / (probabilities[:, :1] + probabilities[:, :0:-1]))


def _create_identity_layer() -> SplineLayer:
    """Create a spline layer that is initialized to the identity."""
    layer = SplineLayer(2, HIDDEN_WIDTH, BASIS_SIZE + 1, SPLINE_BIN_COUNT, "linear", TAIL_BOUND, num_blocks=1)
    final_layer = layer.autoregressive_net.final_layer
    final_layer.weight.data.zero_()
    final_layer.bias.data.zero_()
    # The derivative at a knot is 1e-3 plus the softplus of its parameter.
    final_layer.bias.data.view(2, -1)[:, 2 * SPLINE_BIN_COUNT :] = np.log(np.expm1(1 - 1e-3))
    return layer


class TunedFlow:
    """A decorrelator of three class probabilities, conditioned on a grid of nodes in log(mass)."""

    def __init__(self, seed: int = 0, step_count: int = 1000) -> None:
        self.seed = seed
        self.step_count = step_count

    def fit(self, scores: np.ndarray, mass: np.ndarray) -> Self:
        torch.manual_seed(self.seed)
        self._min_log_mass = np.log(mass.min())
        self._max_log_mass = np.log(mass.max())
        log_odds = _compute_log_odds(scores)
        node_indices = self._find_nearest_nodes(mass)
        self._fit_whitening(log_odds, node_indices)
        self._layers = torch.nn.ModuleList(_create_identity_layer() for _ in range(LAYER_COUNT))
        self._train_layers(self._whiten_log_odds(log_odds, node_indices), torch.from_numpy(node_indices))
        return self

    @torch.inference_mode()
    def transform(self, scores: np.ndarray, mass: np.ndarray) -> np.ndarray:
        transformed = np.empty(scores.shape)
        for start in range(0, len(scores), CHUNK_SIZE):
            chunk = slice(start, start + CHUNK_SIZE)
            node_indices = self._find_nearest_nodes(mass[chunk])
            whitened = self._whiten_log_odds(_compute_log_odds(scores[chunk]), node_indices)
            latent, _ = self._apply_layers(whitened, torch.from_numpy(node_indices))
            log_odds = latent.numpy() @ self._covariance_root + self._inclusive_mean
            transformed[chunk] = compute_class_probabilities(torch.from_numpy(log_odds).T).T
        return transformed

    def _find_nearest_nodes(self, mass: np.ndarray) -> np.ndarray:
        position = (np.log(mass) - self._min_log_mass) / (self._max_log_mass - self._min_log_mass)
        return np.rint(position.clip(0, 1) * (NODE_COUNT - 1)).astype(int)

    def _fit_whitening(self, log_odds: np.ndarray, node_indices: np.ndarray) -> None:
        """Regress the mean and covariance on a B-spline basis, which is also the context of the layers."""
        levels = np.linspace(0, 1, BASIS_SIZE - 2)
        knots = (levels + np.quantile(node_indices, levels) / (NODE_COUNT - 1)) / 2
        grid = np.linspace(0, 1, NODE_COUNT)
        basis = BSpline.design_matrix(grid, np.pad(knots, 3, "edge"), 3).toarray()
        gram_matrix = (basis.T * np.bincount(node_indices, minlength=NODE_COUNT)) @ basis

        def regress_columns(values: np.ndarray) -> np.ndarray:
            sums = np.column_stack([np.bincount(node_indices, column, NODE_COUNT) for column in values.T])
            return basis @ np.linalg.solve(gram_matrix, basis.T @ sums)

        self._means = regress_columns(log_odds)
        residuals = log_odds - self._means[node_indices]
        outer_products = residuals[:, :, None] * residuals[:, None]
        covariances = regress_columns(outer_products.reshape(-1, 4)).reshape(-1, 2, 2)
        root = compute_matrix_power(np.cov(log_odds.T), 0.5)
        self._inclusive_mean = log_odds.mean(axis=0)
        self._covariance_root = root
        self._whitening_matrices = compute_matrix_power(root @ covariances @ root, -0.5) @ root
        self._context = torch.tensor(np.column_stack([basis, 2 * grid - 1]), dtype=torch.float32)

    def _whiten_log_odds(self, log_odds: np.ndarray, node_indices: np.ndarray) -> Tensor:
        residuals = log_odds - self._means[node_indices]
        whitened = np.einsum("nij,nj->ni", self._whitening_matrices[node_indices], residuals)
        return torch.tensor(whitened, dtype=torch.float32)

    def _apply_layers(self, points: Tensor, node_indices: Tensor) -> tuple[Tensor, Tensor]:
        """Return the transformed `points`, (N, 2), and the log-determinant of the Jacobian, (N,)."""
        context = self._context[node_indices]
        log_determinant = torch.zeros(len(points))
        for layer in self._layers:
            points, layer_log_determinant = layer(points, context)
            points = points.flip(1)
            log_determinant = log_determinant + layer_log_determinant
        return points, log_determinant

    def _train_layers(self, whitened: Tensor, node_indices: Tensor) -> None:
        """Maximize the likelihood, with a penalty on the displacement that decays to zero."""
        optimizer = torch.optim.Adam(self._layers.parameters(), fused=True)
        scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, MAX_LEARNING_RATE, self.step_count)
        for step_index in range(self.step_count):
            batch_indices = torch.randint(len(whitened), (BATCH_SIZE,))
            points = whitened[batch_indices]
            latent, log_determinant = self._apply_layers(points, node_indices[batch_indices])
            negative_log_likelihood = latent.square().sum(1) / 2 - log_determinant
            penalty_weight = 0.1 * max(1 - step_index / (0.7 * self.step_count), 0)
            loss = (negative_log_likelihood + penalty_weight * (latent - points).square().sum(1)).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            scheduler.step()
