"""A family of distributions of one score, and its likelihood in the bins of a histogram.

The quantile function is Q(z) = location + the integral over z of exp(sum_k a_k cos_k(z)), where z is the
normal quantile of the level. It is increasing for any parameters, and the core informs the tails. The
likelihood counts the jets between quantiles, so the value of an outlier has no influence.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import ndtr, ndtri

from unsculpt.decorrelate.regression.normal_scores import space_levels

LEVEL_SPACING_SIGMAS = 0.15
# The cosines are functions of tanh(z / this), so that they are finer in the core, where the data are.
MODE_COMPRESSION_SIGMAS = 3.5
# The location is the mean of Q under a unit Gaussian around this z, which the signal-like tail hardly moves.
LOCATION_LEVEL = -0.5
MAX_LOG_SLOPE = 12.0


def compute_normal_density(z: np.ndarray) -> np.ndarray:
    return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)


class CellModel(ABC):
    """Quantiles at fixed `levels`, as normal scores. They are the edges of cells of known probability."""

    def __init__(self, levels: np.ndarray) -> None:
        self.levels = levels
        self.cell_probabilities = np.diff(ndtr(levels), prepend=0, append=1)

    @abstractmethod
    def compute_quantiles(self, parameters: np.ndarray) -> np.ndarray:
        """Return the quantiles, shape (bins, levels), for `parameters` of shape (bins, parameters)."""

    @abstractmethod
    def _compute_derivatives(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the slopes between the levels, and the quantiles' derivatives (bins, parameters, levels)."""

    def compute_scores(self, parameters: np.ndarray) -> np.ndarray:
        """Return the derivatives of the log-probabilities of the cells, shape (bins, parameters, cells)."""
        slopes, edge_derivatives = self._compute_derivatives(parameters)
        padded_slopes = np.pad(slopes, ((0, 0), (1, 1)), mode="edge")
        densities = compute_normal_density(self.levels) / np.sqrt(
            padded_slopes[:, 1:] * padded_slopes[:, :-1]
        )
        # The probability that crosses each edge, including those at infinity, per unit of each parameter.
        flows = np.zeros((*parameters.shape, len(self.levels) + 2))
        np.multiply(edge_derivatives, densities[:, None], out=flows[..., 1:-1])
        scores = np.diff(flows)
        scores *= -1 / self.cell_probabilities
        return scores


class QuantileModel(CellModel):
    """The family with `mode_count` cosines. Parameters have shape (bins, parameters), location first."""

    def __init__(self, effective_size: float, mode_count: int) -> None:
        self.parameter_count = 1 + mode_count
        # One jet is expected beyond the outermost level.
        super().__init__(space_levels(-ndtri(1 / effective_size), LEVEL_SPACING_SIGMAS))
        compressed = np.tanh(self.levels / MODE_COMPRESSION_SIGMAS)
        phases = np.pi / 2 * (1 + (compressed[1:] + compressed[:-1]) / (2 * compressed[-1]))
        self._modes = np.cos(np.arange(mode_count)[:, None] * phases)
        # Maps the slopes between the levels to the offsets of the quantiles from the location.
        integral = np.tri(len(self.levels), len(phases), -1) * (self.levels[1] - self.levels[0])
        location_weights = compute_normal_density(self.levels - LOCATION_LEVEL)
        self._integral = (integral - location_weights @ integral / location_weights.sum()).T
        self._mode_integrals = (self._modes.T[:, :, None] * self._integral[:, None]).reshape(len(phases), -1)

    def compute_quantiles(self, parameters: np.ndarray) -> np.ndarray:
        return parameters[:, :1] + self._compute_slopes(parameters) @ self._integral

    def _compute_derivatives(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slopes = self._compute_slopes(parameters)
        by_mode = (slopes @ self._mode_integrals).reshape(len(slopes), -1, len(self.levels))
        return slopes, np.concatenate([np.ones_like(by_mode[:, :1]), by_mode], axis=1)

    def _compute_slopes(self, parameters: np.ndarray) -> np.ndarray:
        return np.exp((parameters[:, 1:] @ self._modes).clip(-MAX_LOG_SLOPE, MAX_LOG_SLOPE))
