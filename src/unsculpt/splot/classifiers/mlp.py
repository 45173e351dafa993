"""Training of the fully connected network of Borisyak and Kazeev's study."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from unsculpt.errors import FitError
from unsculpt.splot.classifiers.options import LearnerOptions
from unsculpt.splot.classifiers.predictors import (
    NEGATIVE_SLOPE,
    SCALER_SAMPLE_SIZE,
    FeatureScaler,
    NetworkPredictor,
    iterate_chunks,
)
from unsculpt.splot.classifiers.training_set import History, MetricsCallback, TrainingSet
from unsculpt.utils.progress import create_progress_bar
from unsculpt.utils.torch_setup import resolve_device, use_seed

DEFAULT_LEARNING_RATE = 1e-3
# The averaged network improves by ever smaller amounts; below this one, early stopping ignores them.
MIN_IMPROVEMENT = 1e-4
# Rows that are scaled and moved to the device at a time.
TRANSFER_ROW_COUNT = 2**16
# The moving average of the parameters spans about this fraction of the steps so far; 0 disables it.
AVERAGED_STEP_FRACTION = 0.2


class _Trainer:
    """Adam on a multilayer perceptron, with a moving average of its parameters.

    sWeights make the gradients very noisy. The average removes that noise from the parameters.
    """

    def __init__(
        self, rows: TrainingSet, options: LearnerOptions, device: torch.device, averaged_step_fraction: float
    ) -> None:
        self._rows = rows
        self._averaged_step_fraction = averaged_step_fraction
        self._batch_size = options.batch_size
        self._device = device
        self._rng = np.random.default_rng(options.seed)
        self._scaler = FeatureScaler.fit(rows.select_rows(np.s_[:SCALER_SAMPLE_SIZE]).gather_features())
        self._initial_logits = rows.initial_logits
        widths = [rows.features.shape[1], *options.hidden, len(self._initial_logits)]
        layers: list[nn.Module] = []
        for input_width, output_width in pairwise(widths):
            layers += [nn.Linear(input_width, output_width), nn.LeakyReLU(NEGATIVE_SLOPE)]
        self._network = nn.Sequential(*layers[:-1]).to(device)
        self._parameters = list(self._network.parameters())
        self._averages = [parameter.detach().clone() for parameter in self._parameters]
        self._step_count = 0
        self.learning_rate = options.learning_rate or DEFAULT_LEARNING_RATE
        self._optimizer = torch.optim.Adam(self._parameters, self.learning_rate, fused=True)

    def train_epoch(self) -> float:
        """Run one pass over the rows, whose order is shuffled in place, and return the mean loss."""
        self._rng.shuffle(self._rows.row_indices)
        loss_sum = torch.zeros((), dtype=torch.float64, device=self._device)
        for inputs, offsets, targets, weights in self._iterate_batches():
            logits = self._network(inputs) + offsets
            loss = self._rows.loss.compute_weighted_losses(logits, targets, weights).mean()
            self._optimizer.zero_grad()
            loss.backward()
            self._optimizer.step()
            self._update_averages()
            loss_sum += loss.detach() * len(inputs)
        return loss_sum.item() / len(self._rows)

    def build_predictor(self) -> NetworkPredictor:
        """Return a copy of the averaged network."""
        arrays = [average.numpy(force=True).copy() for average in self._averages]
        return NetworkPredictor(self._initial_logits, self._scaler, arrays[::2], arrays[1::2])

    def _iterate_batches(self) -> Iterator[tuple[Tensor, ...]]:
        chunk_size = self._batch_size * math.ceil(TRANSFER_ROW_COUNT / self._batch_size)
        for chunk in iterate_chunks(len(self._rows), chunk_size):
            rows = self._rows.select_rows(chunk)
            arrays = (
                self._scaler.transform(rows.gather_features()),
                rows.gather_base_logits() + self._initial_logits.astype(np.float32),
                rows.gather_targets(),
                rows.gather_weights(),
            )
            batches = (torch.from_numpy(array).to(self._device).split(self._batch_size) for array in arrays)
            yield from zip(*batches, strict=True)

    @torch.no_grad()
    def _update_averages(self) -> None:
        rate = 1 / (1 + self._averaged_step_fraction * self._step_count)
        self._step_count += 1
        for average, parameter in zip(self._averages, self._parameters, strict=True):
            average.lerp_(parameter, rate)


def train_network(
    training_set: TrainingSet,
    validation_set: TrainingSet | None,
    options: LearnerOptions,
    compute_metrics: MetricsCallback,
    averaged_step_fraction: float = AVERAGED_STEP_FRACTION,
) -> tuple[NetworkPredictor, History]:
    """Train, with one history entry per epoch; with a `validation_set`, return the best epoch's network."""
    device = resolve_device(options.device)
    history: History = []
    losses: list[float] = []  # of the validation set
    with (
        torch.enable_grad(),
        use_seed(options.seed, device),
        create_progress_bar("train", options.epochs, "epochs") as progress_bar,
    ):
        trainer = _Trainer(training_set, options, device, averaged_step_fraction)
        for epoch_index in range(options.epochs):
            loss = trainer.train_epoch()
            if not np.isfinite(loss):
                raise FitError(
                    f"the training diverged in epoch {epoch_index + 1}; "
                    f"use a learning_rate below {trainer.learning_rate:g}"
                )
            predictor = trainer.build_predictor()
            history.append({"loss": loss} | compute_metrics(predictor))
            progress_bar.update()
            if validation_set is None:
                best_predictor = predictor
                continue
            logits = predictor.predict_logits(validation_set.features, validation_set.row_indices)
            losses.append(float(validation_set.compute_losses(logits).mean()))
            history[-1]["validation_loss"] = losses[-1]
            if losses[-1] <= min(losses):
                best_predictor = predictor
            earlier_losses = losses[: -options.early_stopping_epochs]
            if earlier_losses and min(earlier_losses) - min(losses) < MIN_IMPROVEMENT:
                break
    return best_predictor, history
