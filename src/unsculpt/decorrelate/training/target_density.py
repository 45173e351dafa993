"""A smooth density for a target sample: the Gaussian mixture that the fast recipes are trained towards."""

from typing import Self

import numpy as np
import torch
from scipy.stats import ks_2samp
from torch import Tensor, nn

# The number of components and the covariance regularization, from the smoothest mixture to the sharpest.
# Smoother targets give flatter maps, so the first mixture within the tolerance is selected.
MIXTURE_SETTINGS = ((8, 0.05), (12, 0.01), (16, 0.003), (24, 0.001))
EM_STEP_COUNT = 40
EM_ROW_COUNT = 16_384
OUTLIER_SIGMAS = 6.0


class GaussianMixture(nn.Module):
    """A mixture of Gaussians with full covariances, for points of shape (dimensions, rows)."""

    def __init__(self, weights: Tensor, means: Tensor, covariances: Tensor) -> None:
        super().__init__()
        self.weights = nn.Buffer(weights)  # (components,)
        self.means = nn.Buffer(means)  # (components, dimensions)
        self.covariances = nn.Buffer(covariances)  # (components, dimensions, dimensions)
        whitening = torch.linalg.inv(torch.linalg.cholesky(covariances))
        log_determinants = whitening.diagonal(dim1=1, dim2=2).log().sum(1)
        self.whitening = nn.Buffer(whitening.flatten(0, 1))
        self.offsets = nn.Buffer(-(whitening @ means[..., None]).flatten(0, 1))
        self.log_amplitudes = nn.Buffer((weights.log() + log_determinants)[:, None])

    @classmethod
    def fit(cls, points: Tensor, component_count: int, covariance_regularization: float) -> Self:
        """Fit by expectation-maximization, then smooth while preserving the overall mean and covariance.

        The smoothing adds the fraction `covariance_regularization` of the sample's covariance to each
        component's.
        """
        sample_mean = points.mean(dim=1)
        sample_covariance = points.cov().reshape(len(points), -1)
        sample_covariance = sample_covariance + 1e-6 * sample_covariance.diagonal().diag()
        products = (points[:, None] * points).flatten(0, 1)
        mixture = cls(
            weights=points.new_ones(component_count),
            means=points[:, :component_count].T,
            covariances=sample_covariance.expand(component_count, -1, -1) / 2,
        )
        for _ in range(EM_STEP_COUNT if component_count > 1 else 1):
            responsibilities = mixture.compute_component_log_densities(points).softmax(dim=0) + 1e-9
            counts = responsibilities.sum(dim=1, keepdim=True)
            means = responsibilities @ points.T / counts
            second_moments = (responsibilities @ products.T / counts).unflatten(1, sample_covariance.shape)
            covariances = second_moments - means[:, None] * means[..., None]
            regularized = covariances + (covariance_regularization / 4 + 1e-6) * sample_covariance
            mixture = cls(counts[:, 0] / counts.sum(), means, regularized)
        shrinkage = (1 + covariance_regularization) ** -0.5
        return cls(
            weights=mixture.weights,
            means=sample_mean + shrinkage * (means - sample_mean),
            covariances=shrinkage**2 * (covariances + (covariance_regularization + 1e-6) * sample_covariance),
        )

    def compute_component_log_densities(self, points: Tensor) -> Tensor:
        """Return each component's weighted log-density up to a constant, shape (components, rows)."""
        residuals = torch.addmm(self.offsets, self.whitening, points).unflatten(0, self.means.shape)
        return self.log_amplitudes.add((residuals * residuals).sum(dim=1), alpha=-0.5)

    def compute_log_density(self, points: Tensor) -> Tensor:
        """Return the log-density up to a constant, shape (rows,)."""
        return self.compute_component_log_densities(points).logsumexp(dim=0)

    def draw_points(self, row_count: int) -> Tensor:
        component_indices = torch.multinomial(self.weights, row_count, replacement=True)
        noise = torch.randn(row_count, self.means.shape[1], 1, dtype=self.means.dtype)
        deviations = torch.linalg.cholesky(self.covariances)[component_indices] @ noise
        return (self.means[component_indices] + deviations[..., 0]).T


def select_gaussian_mixture(points: Tensor, ks_tolerance: float) -> GaussianMixture:
    """Return the smoothest mixture within `ks_tolerance` of the standardized `points`, or else the closest.

    The distance is the maximum of the Kolmogorov-Smirnov distances of the coordinates.
    """
    reference_points = points[:, : 4 * EM_ROW_COUNT].numpy()
    fit_points = points[:, :EM_ROW_COUNT].clamp(-OUTLIER_SIGMAS, OUTLIER_SIGMAS)
    candidates = []
    for component_count, covariance_regularization in MIXTURE_SETTINGS:
        mixture = GaussianMixture.fit(fit_points, component_count, covariance_regularization)
        draws = mixture.draw_points(2 * EM_ROW_COUNT).numpy()
        distance = np.max(ks_2samp(reference_points, draws, axis=1, method="asymp").statistic)
        candidates.append((distance, mixture))
        if distance <= ks_tolerance:
            break
    return min(candidates, key=lambda candidate: candidate[0])[1]
