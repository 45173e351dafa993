"""The fast recipe of both network methods: maximize log q(T(x, c)) + log det T'(x, c).

Any invertible T that maximizes this maps the source to the target density q. If T is the gradient of a
convex function, it is also the optimal transport map (arXiv:2012.05942, arXiv:2310.16975).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from unsculpt.decorrelate.preprocessing.fit_data import FitData
from unsculpt.decorrelate.preprocessing.targets import Target
from unsculpt.decorrelate.preprocessing.weights import resample_indices
from unsculpt.decorrelate.regression.grid import GridLocation
from unsculpt.decorrelate.training.loop import iterate_batches, run_training_loop
from unsculpt.decorrelate.training.soap import Soap
from unsculpt.decorrelate.training.target_density import GaussianMixture, select_gaussian_mixture
from unsculpt.decorrelate.transforms.base import InvertibleNetwork
from unsculpt.decorrelate.transforms.composite import WhitenedNetworkTransform
from unsculpt.decorrelate.transforms.gaussian import GaussianMap, multiply_matrices_by_vectors

REFERENCE_SAMPLE_SIZE = 500_000
SMALL_SAMPLE_SIZE = 10_000
MIN_STEP_MULTIPLIER = 0.25
WARM_UP_FRACTION = 0.05
OUTLIER_RADIUS = 6.0
DEPENDENCE_ROW_COUNT = 2**16


@dataclass(frozen=True)
class TrainingSettings:
    """Hyperparameters for two coordinates, one condition and `REFERENCE_SAMPLE_SIZE` jets."""

    step_count: int
    batch_size: int
    peak_learning_rate: float
    smoothing_penalty: float  # on the differences of neighboring spline coefficients
    displacement_penalty: float = 0.0  # decays to 0; keeps an unconstrained map close to the optimal one

    def scale_to_sample(self, data: FitData, resolve_step_count: Callable[[int], int]) -> Self:
        """Return the settings for `data`: more jets, conditions or coordinates need more steps.

        `resolve_step_count` maps the scaled number of steps to the number that is used.
        """
        step_multiplier = (
            max((data.effective_size / REFERENCE_SAMPLE_SIZE) ** 0.35, MIN_STEP_MULTIPLIER)
            * data.condition_count**1.5
            * (data.dimension_count / 2) ** 0.5
        )
        step_count = resolve_step_count(round(self.step_count * step_multiplier))
        batch_size = self.batch_size // 4 if data.effective_size < SMALL_SAMPLE_SIZE else self.batch_size
        return replace(self, step_count=step_count, batch_size=batch_size)


def _compress_outliers(z: Tensor) -> Tensor:
    """Compress large radii logarithmically, so that outliers stay in the tail but cannot dominate the fit."""
    radius = z.square().sum(dim=0).sqrt()
    threshold = OUTLIER_RADIUS + len(z) ** 0.5
    return z * torch.where(radius > threshold, (threshold + (radius - threshold).log1p()) / radius, 1)


def _fit_target_density(target: Target, gaussian: GaussianMap) -> GaussianMixture:
    """Return a smooth density of `target` in the standardized output coordinates of `gaussian`."""
    points = gaussian.target.transform(torch.from_numpy(target.coordinates))
    if target.is_gaussian:
        return GaussianMixture.fit(points, component_count=1, covariance_regularization=0)
    return select_gaussian_mixture(points, target.ks_tolerance)


def fit_by_likelihood(
    label: str,
    data: FitData,
    target: Target,
    network: InvertibleNetwork,
    settings: TrainingSettings,
    device: torch.device,
) -> WhitenedNetworkTransform:
    """Fit the Gaussian map from `data` to `target`, and train `network` inside it on `device`."""
    gaussian = GaussianMap.fit(data, target.coordinates)
    basis = torch.tensor(data.basis.values, dtype=torch.float32)
    transform = WhitenedNetworkTransform(gaussian, basis, network)
    density = _fit_target_density(target, gaussian).to(device, torch.float32)
    all_z, _ = gaussian.whiten_coordinates(torch.from_numpy(data.coordinates), data.location)
    all_z = _compress_outliers(all_z).to(device)
    all_node_indices = torch.from_numpy(data.node_indices).to(device)
    penalty_matrix = torch.tensor(
        settings.smoothing_penalty * data.basis.roughness / (2 * data.effective_size),
        dtype=torch.float32,
        device=device,
    )
    displacement_penalty = torch.zeros((), device=device)
    optimizer = Soap(transform.to(device).parameters())

    def prepare_step(step_index: int) -> None:
        progress = (step_index + 0.5) / settings.step_count
        factor = min(progress / WARM_UP_FRACTION, (1 - progress) / (1 - WARM_UP_FRACTION))
        optimizer.prepare_step(step_index, settings.peak_learning_rate * factor)
        displacement_penalty.fill_(settings.displacement_penalty * (1 - progress))

    def run_step(row_indices: Tensor) -> Tensor:
        z = all_z.gather(1, row_indices.expand(len(all_z), -1))
        # The grid is fine enough to train on the values at the nearest node.
        node_indices = all_node_indices.index_select(0, row_indices)
        _, whitening, gain = gaussian.split_table_rows(gaussian.table.index_select(0, node_indices))
        basis_values = transform.basis.index_select(0, node_indices)
        transformed, log_determinant = network.transform_with_log_determinant(z, basis_values)
        log_density = density.compute_log_density(multiply_matrices_by_vectors(whitening * gain, transformed))
        loss = -(log_density + log_determinant).mean()
        for coefficients in network.get_spline_coefficients():
            loss = loss + (coefficients @ penalty_matrix * coefficients).sum()
        if settings.displacement_penalty:
            loss = loss + displacement_penalty * (transformed - z).square().sum(dim=0).mean()
        optimizer.step(loss)
        return loss.detach()

    batches = iterate_batches(data.weights, settings.batch_size, data.rng, device)
    use_cuda_graph = device.type == "cuda" and network.is_capturable
    run_training_loop(label, settings.step_count, batches, prepare_step, run_step, use_cuda_graph)
    return transform


def detect_dependence(transform: WhitenedNetworkTransform, data: FitData, target: Target) -> bool:
    """Return whether `transform` has learned more about the conditions than its parameters could from noise.

    Otherwise it could only distort the scores, since `target` is approximated by a smooth density.
    """
    density = _fit_target_density(target, transform.gaussian).float()
    row_indices = resample_indices(data.weights, min(DEPENDENCE_ROW_COUNT, len(data.weights)), data.rng)
    coordinates = torch.from_numpy(data.coordinates[:, row_indices])
    positions = data.location.positions[:, row_indices]

    @torch.no_grad()
    def compute_log_likelihood(location: GridLocation) -> float:
        z, coloring = transform.gaussian.whiten_coordinates(coordinates, location)
        _, whitening, _ = transform.gaussian.split_table_rows(
            location.interpolate_table(transform.gaussian.table)
        )
        transformed, log_determinant = transform.network.transform_with_log_determinant(
            _compress_outliers(z), location.interpolate_table(transform.basis)
        )
        log_determinant += (coloring.permute(2, 0, 1) @ whitening.permute(2, 0, 1)).logdet()
        return float(
            (
                density.compute_log_density(multiply_matrices_by_vectors(coloring, transformed))
                + log_determinant
            ).mean()
        )

    # The rows are shuffled, so a shift by one pairs each jet with independent conditions.
    matched, mismatched = (
        compute_log_likelihood(data.grid.locate_positions(positions.roll(shift, dims=1))) for shift in (0, 1)
    )
    parameter_count = sum(
        coefficients.numel() for coefficients in transform.network.get_spline_coefficients()
    )
    return (matched - mismatched) * data.effective_size > parameter_count
