"""The paper's inputs and outputs: one logit per class, and the logarithm of the conditions."""

from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from unsculpt.decorrelate.preprocessing.encoding import ScoreDecoder
from unsculpt.decorrelate.preprocessing.fit_data import FitData
from unsculpt.decorrelate.regression.grid import GridLocation
from unsculpt.decorrelate.stored_module import StoredModule
from unsculpt.decorrelate.transforms.base import ConditionalTransform
from unsculpt.decorrelate.transforms.gaussian import Standardizer

# Part of the stored format: the outputs of stored models depend on this, so it must never change.
MIN_PROBABILITY = 1e-12

# Returns the `Standardizer` of an array of shape (features, rows).
ScalerFit = Callable[[np.ndarray], Standardizer]


def has_class_logits(data: FitData) -> bool:
    """Return whether the networks get one logit per class, which they do for three or more classes."""
    return data.decoder.is_multiclass and data.dimension_count > 1


def compute_class_logits(coordinates: Tensor) -> Tensor:
    """Return log(p / (1 - p)) of all K classes, given that of the K - 1 signal classes."""
    signal = coordinates.sigmoid().sum(dim=0, keepdim=True)
    background_logit = ((1 - signal).clamp(min=MIN_PROBABILITY) / signal.clamp(min=MIN_PROBABILITY)).log()
    return torch.cat([background_logit, coordinates])


def compute_training_points(data: FitData, coordinates: np.ndarray) -> Tensor:
    """Return a network's unscaled inputs, shape (features, rows), for `coordinates` like those of `data`."""
    points = torch.from_numpy(coordinates)
    return compute_class_logits(points) if has_class_logits(data) else points


def to_network_rows(points: Tensor, scaler: Standardizer, device: torch.device) -> Tensor:
    """Scale `points`, shape (features, rows), and transpose them to single precision on `device`."""
    return scaler.transform(points).T.to(device, torch.float32).contiguous()


def fit_feature_scaler(values: np.ndarray) -> Standardizer:
    """Return the map of each row of `values` to zero mean and unit variance."""
    return Standardizer(
        torch.tensor(values.mean(axis=1, keepdims=True)), torch.tensor(values.std(axis=1, keepdims=True))
    )


def make_paper_decoder(decoder: ScoreDecoder, dimension_count: int) -> ScoreDecoder:
    """Return a copy of `decoder` that expects the paper's coordinates."""
    return replace(decoder, has_class_logits=decoder.is_multiclass and dimension_count > 1)


class PaperPreprocessor(StoredModule):
    """The map to a network's inputs: scaled coordinates and log-conditions, both (rows, features).

    Only models of formats 1 to 3 set `has_class_logits`; their networks take the classes' log-probabilities.
    """

    stored_type = "PaperInputs"

    has_class_logits: bool
    standardizer: Standardizer
    context: Tensor  # (nodes, conditions)

    def forward(self, coordinates: Tensor, location: GridLocation) -> tuple[Tensor, Tensor]:
        points = self.standardizer.transform(
            self._encode_classes(coordinates) if self.has_class_logits else coordinates
        )
        return points.T.to(self.context.dtype).contiguous(), location.interpolate_table(self.context)

    def _encode_classes(self, coordinates: Tensor) -> Tensor:
        signal = coordinates.sigmoid()
        return torch.cat([1 - signal.sum(dim=0, keepdim=True), signal]).clamp(min=MIN_PROBABILITY).log()


class LogitPreprocessor(PaperPreprocessor):
    """A `PaperPreprocessor` that gives a network log(p / (1 - p)) of each class, as the authors do."""

    stored_type = "PaperLogitInputs"

    def _encode_classes(self, coordinates: Tensor) -> Tensor:
        return compute_class_logits(coordinates)


def prepare_network_inputs(
    data: FitData, fit_point_scaler: ScalerFit, fit_context_scaler: ScalerFit, device: torch.device
) -> tuple[LogitPreprocessor, Tensor, Tensor]:
    """Return the fitted preprocessor, and the training points and context, both (rows, features)."""
    points = compute_training_points(data, data.coordinates)
    point_scaler = fit_point_scaler(points.numpy())
    conditions = data.grid.compute_conditions(data.grid.compute_node_positions())
    conditions = conditions.log().where(conditions.amin(dim=1, keepdim=True) > 0, conditions)
    context_scaler = fit_context_scaler(conditions.numpy()[:, data.node_indices])
    context = to_network_rows(conditions, context_scaler, torch.device("cpu"))
    return (
        LogitPreprocessor(has_class_logits(data), point_scaler, context),
        to_network_rows(points, point_scaler, device),
        data.location.interpolate_table(context).to(device),
    )


class PaperTransform(ConditionalTransform):
    """A published network, between its preprocessing and the inverse standardization of its output."""

    stored_type = "PaperTransport"
    chunk_size: ClassVar[int] = 2**12

    preprocessor: PaperPreprocessor
    network: StoredModule  # from points and context to points, all of shape (rows, features)
    target: Standardizer

    def forward(self, coordinates: Tensor, location: GridLocation) -> Tensor:
        points, context = self.preprocessor(coordinates, location)
        return self.target.inverse_transform(self.network(points, context).T.double())


class SigmoidPaperTransform(PaperTransform):
    """A `PaperTransform` whose network returns log(p / (1 - p)), converted to log p for the decoder."""

    stored_type = "PaperSigmoidTransport"

    def forward(self, coordinates: Tensor, location: GridLocation) -> Tensor:
        return logsigmoid(super().forward(coordinates, location))


# For `Decorrelator.transform_classes`: every class that a `PaperTransform` contains, except the network's.
PAPER_TRANSFORM_CLASSES = (
    PaperTransform,
    SigmoidPaperTransform,
    PaperPreprocessor,
    LogitPreprocessor,
    Standardizer,
)
