"""The training loop of all recipes."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from unsculpt.decorrelate.preprocessing.weights import resample_indices
from unsculpt.errors import FitError
from unsculpt.utils.progress import create_progress_bar

MIN_BATCHES_PER_EPOCH = 16
STEPS_BEFORE_CAPTURE = 3
STEPS_BETWEEN_CHECKS = 100


def iterate_batches(
    weights: np.ndarray, batch_size: int, rng: np.random.Generator, device: torch.device
) -> Iterator[Tensor]:
    """Yield batches of row indices indefinitely, resampled in proportion to `weights` in each epoch."""
    epoch_size = batch_size * max(round(len(weights) / batch_size), MIN_BATCHES_PER_EPOCH)
    while True:
        row_indices = resample_indices(weights, epoch_size, rng)[:epoch_size]
        yield from torch.as_tensor(row_indices, device=device).view(-1, batch_size)


class _GraphedStep:
    """A training step that runs eagerly a few times, and is then captured and replayed as a CUDA graph."""

    def __init__(self, run_step: Callable[[Tensor], Tensor]) -> None:
        self._run_step = run_step
        self._call_count = 0
        self._graph = torch.cuda.CUDAGraph()
        self._stream = torch.cuda.Stream()

    def __call__(self, row_indices: Tensor) -> Tensor:
        self._call_count += 1
        if self._call_count <= STEPS_BEFORE_CAPTURE:
            # PyTorch requires the warm-up to run on a side stream.
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                loss = self._run_step(row_indices)
            torch.cuda.current_stream().wait_stream(self._stream)
            return loss
        if self._call_count == STEPS_BEFORE_CAPTURE + 1:
            self._row_indices = row_indices.clone()
            with torch.cuda.graph(self._graph):
                self._loss = self._run_step(self._row_indices)
        self._row_indices.copy_(row_indices)
        self._graph.replay()
        return self._loss


def run_training_loop(
    label: str,
    step_count: int,
    batches: Iterator[Tensor],
    prepare_step: Callable[[int], None],
    run_step: Callable[[Tensor], Tensor],
    use_cuda_graph: bool,
) -> None:
    """Repeatedly call `prepare_step(step_index)` and `run_step(batch)`, which returns its detached loss.

    With `use_cuda_graph`, `run_step` must never synchronize with the device, and `prepare_step` can affect
    it only by writing into tensors.
    """
    if use_cuda_graph:
        run_step = _GraphedStep(run_step)
    with create_progress_bar(f"fit {label}", step_count, "steps") as progress_bar:
        for step_index in range(step_count):
            prepare_step(step_index)
            loss = run_step(next(batches))
            should_check = step_index % STEPS_BETWEEN_CHECKS == 0 or step_index == step_count - 1
            if should_check and not loss.isfinite():
                raise FitError(
                    f"the {label} fit diverged: the loss is {loss.item()} at step {step_index + 1}"
                )
            progress_bar.update()
