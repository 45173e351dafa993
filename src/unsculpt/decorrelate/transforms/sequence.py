"""Transforms that are built from other transforms."""

from typing import ClassVar, Self, cast

import numpy as np
import torch
from torch import Tensor, nn

from unsculpt.decorrelate.regression.grid import GridLocation
from unsculpt.decorrelate.transforms.base import ConditionalTransform
from unsculpt.decorrelate.transforms.gaussian import multiply_matrices_by_vectors
from unsculpt.decorrelate.transforms.quantile import QuantileTransform

# Part of the stored format. Sums of ratios up to its exponential are finite in float32.
MAX_LOG_RATIO = 80.0


class TransformSequence(ConditionalTransform):
    """The composition of `steps`, in their order."""

    stored_type = "TransformSequence"
    chunk_size: ClassVar[int] = 2**14

    steps: nn.ModuleList

    def forward(self, coordinates: Tensor, location: GridLocation) -> Tensor:
        for step in self.steps:
            coordinates = step(coordinates, location)
        return coordinates.double()

    def invert(self, flat_coordinates: Tensor, location: GridLocation) -> Tensor:
        valid_mask = flat_coordinates.isfinite().all(dim=0)
        for step in reversed(self.steps):
            flat_coordinates = cast(ConditionalTransform, step).invert(
                flat_coordinates.nan_to_num(), location
            )
            valid_mask &= flat_coordinates.isfinite().all(dim=0)
        return flat_coordinates.where(valid_mask, torch.nan)


class RotatedTransform(ConditionalTransform):
    """Increasing maps along the axes that `projection` defines."""

    stored_type = "RotatedTransform"

    projection: Tensor  # (dimensions, dimensions)
    inverse_projection: Tensor
    axis_map: QuantileTransform

    @classmethod
    def create(cls, projection: np.ndarray, axis_map: QuantileTransform) -> Self:
        matrices = torch.tensor(np.array([projection, np.linalg.inv(projection)]), dtype=axis_map.mean.dtype)
        return cls(matrices[0], matrices[1], axis_map)

    def forward(self, coordinates: Tensor, location: GridLocation) -> Tensor:
        projected = multiply_matrices_by_vectors(
            self.projection[..., None], coordinates.to(self.projection.dtype)
        )
        return multiply_matrices_by_vectors(
            self.inverse_projection[..., None], self.axis_map(projected, location)
        )

    def invert(self, flat_coordinates: Tensor, location: GridLocation) -> Tensor:
        projected = self.axis_map.invert(self.projection.double() @ flat_coordinates, location)
        return self.inverse_projection.double() @ projected


def compute_class_log_odds(log_ratios: Tensor, class_index: int) -> Tensor:
    """Return log(p / (1 - p)) of one class, shape (1, rows), from the coordinates of a `RatioEncoder`."""
    ratios = log_ratios.clamp(-MAX_LOG_RATIO, MAX_LOG_RATIO).exp()
    if class_index == 0:
        return -ratios.sum(dim=0, keepdim=True).log()
    others = torch.cat([ratios[: class_index - 1], ratios[class_index:]]).sum(dim=0, keepdim=True)
    return log_ratios[class_index - 1 : class_index] - (1 + others).log()


class ClassOddsTransform(ConditionalTransform):
    """An increasing map of one class's log-odds, which leaves the ratios of all other classes unchanged."""

    stored_type = "ClassOddsTransform"

    class_index: int
    odds_map: QuantileTransform

    def forward(self, coordinates: Tensor, location: GridLocation) -> Tensor:
        coordinates = coordinates.to(self.odds_map.mean.dtype)
        log_odds = compute_class_log_odds(coordinates, self.class_index)
        return self._rescale_class(coordinates, self.odds_map(log_odds, location) - log_odds)

    def invert(self, flat_coordinates: Tensor, location: GridLocation) -> Tensor:
        log_odds = compute_class_log_odds(flat_coordinates, self.class_index)
        return self._rescale_class(flat_coordinates, self.odds_map.invert(log_odds, location) - log_odds)

    def _rescale_class(self, coordinates: Tensor, change: Tensor) -> Tensor:
        if self.class_index == 0:
            return coordinates - change
        index = self.class_index - 1
        return torch.cat(
            [coordinates[:index], coordinates[index : index + 1] + change, coordinates[index + 1 :]]
        )


def compute_signal_log_odds(log_ratios: Tensor) -> Tensor:
    """Return `compute_class_log_odds` of every signal class, in the shape of `log_ratios`."""
    return torch.cat([compute_class_log_odds(log_ratios, index + 1) for index in range(len(log_ratios))])


class SignalOddsTransform(ConditionalTransform):
    """The rescaling of all signal classes at once, each by the factor that alone would map its log-odds."""

    stored_type = "SignalOddsTransform"

    odds_map: QuantileTransform

    def forward(self, coordinates: Tensor, location: GridLocation) -> Tensor:
        coordinates = coordinates.to(self.odds_map.mean.dtype)
        log_odds = compute_signal_log_odds(coordinates)
        return coordinates + (self.odds_map(log_odds, location) - log_odds)
