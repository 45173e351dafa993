"""The optimal transport map between Gaussians, which is the initial map of the fast recipes' networks."""

from typing import Self

import numpy as np
import torch
from torch import Tensor

from unsculpt.decorrelate.preprocessing.fit_data import FitData
from unsculpt.decorrelate.regression.grid import GridLocation
from unsculpt.decorrelate.regression.moments import fit_covariance
from unsculpt.decorrelate.stored_module import StoredModule

MAX_STD_RATIO = 2.0


def compute_matrix_power(matrices: np.ndarray, power: float) -> np.ndarray:
    """Raise symmetric positive definite `matrices`, shape (..., n, n), to a real `power`."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrices)
    eigenvalues = np.maximum(eigenvalues, 1e-12 * eigenvalues[..., -1:])
    return (eigenvectors * eigenvalues[..., None, :] ** power) @ eigenvectors.mT


def multiply_matrices_by_vectors(matrices: Tensor, vectors: Tensor) -> Tensor:
    """Multiply each row's matrix, shape (n, n, rows), by its vector, shape (n, rows)."""
    return (matrices * vectors).sum(dim=1)


class Standardizer(StoredModule):
    """The map to centered coordinates of about unit variance, in which distances are measured.

    All coordinates have the same scale, which keeps the transport cost Euclidean. Only a feature whose
    standard deviation is far from the others', as with mixed physical units, has a separate scale.
    """

    stored_type = "Frame"

    mean: Tensor  # (dimensions, 1)
    scale: Tensor

    @classmethod
    def fit(cls, points: np.ndarray, rescale_features: bool) -> Self:
        """Fit to `points`, shape (dimensions, rows); only `rescale_features` allows separate scales."""
        std = points.std(axis=1, keepdims=True)
        scale = np.full_like(std, np.exp(np.log(std).mean()))
        if rescale_features:
            scale = scale.clip(std / MAX_STD_RATIO, std * MAX_STD_RATIO)
        return cls(torch.tensor(points.mean(axis=1, keepdims=True)), torch.tensor(scale))

    def transform(self, coordinates: Tensor) -> Tensor:
        return (coordinates - self.mean) / self.scale

    def inverse_transform(self, standardized: Tensor) -> Tensor:
        return torch.addcmul(self.mean, standardized, self.scale)


class GaussianMap(StoredModule):
    """The map x -> gain W W (x - mean), from the Gaussian at each node to that of the target.

    The symmetric matrix is stored as its square root W, the whitening matrix. With z = W (x - mean), the
    map gain W grad h(z) is the gradient of a convex function of x for any convex h, and h = |z|^2 / 2 gives
    the Gaussian optimal map.
    """

    stored_type = "GaussianMap"

    source: Standardizer
    target: Standardizer
    table: Tensor  # (nodes, values): the mean, W and the gain, concatenated

    @classmethod
    def fit(cls, data: FitData, target_points: np.ndarray) -> Self:
        """Fit the map from `data` to `target_points`, shape (dimensions, draws)."""
        is_real = data.encoder.kind == "real"
        source = Standardizer.fit(data.coordinates, is_real)
        target = Standardizer.fit(target_points, is_real)
        scale = source.scale.numpy()
        covariance = fit_covariance(
            data.coordinates, data.node_indices, data.weights, data.basis, data.moments
        )
        covariance = covariance / (scale * scale.T)
        target_root = compute_matrix_power(np.atleast_2d(np.cov(target_points / target.scale.numpy())), 0.5)
        optimal_map = (
            target_root @ compute_matrix_power(target_root @ covariance @ target_root, -0.5) @ target_root
        )
        root = compute_matrix_power(optimal_map, 0.5)
        gain = np.trace(root @ covariance @ root, axis1=1, axis2=2)[:, None] / data.dimension_count
        mean = source.transform(torch.tensor(data.moments.mean)).numpy().T
        table = np.hstack([mean, root.reshape(len(root), -1) / np.sqrt(gain), gain])
        return cls(source, target, torch.tensor(table, dtype=torch.float32))

    def split_table_rows(self, table_rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Split `table_rows` into the mean (n, rows), W (n, n, rows) and the gain (1, rows)."""
        dimension_count = len(self.source.scale)
        sizes = [dimension_count, dimension_count * dimension_count, 1]
        mean, whitening, gain = table_rows.T.contiguous().split(sizes)
        return mean, whitening.unflatten(0, (dimension_count, dimension_count)), gain

    def whiten_coordinates(self, coordinates: Tensor, location: GridLocation) -> tuple[Tensor, Tensor]:
        """Return z, and the coloring matrices gain W that map it to the target's standardized coordinates."""
        mean, whitening, gain = self.split_table_rows(location.interpolate_table(self.table))
        centered = self.source.transform(coordinates).to(mean.dtype) - mean
        return multiply_matrices_by_vectors(whitening, centered), whitening * gain
