"""Training of the tagger on a sample of any size, and scoring of jets."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import OneCycleLR

from unsculpt.checkpoints import Checkpoint
from unsculpt.core.jets import Jets
from unsculpt.errors import FitError
from unsculpt.tagger.features import convert_to_tensors
from unsculpt.tagger.network import ParticleTransformer
from unsculpt.tagger.objective import Objective
from unsculpt.tagger.options import TaggerOptions
from unsculpt.utils.progress import create_progress_bar
from unsculpt.utils.torch_setup import use_seed

# Samples are sorted by class, so a window consists of this many blocks from random positions.
BLOCKS_PER_WINDOW = 256
MAX_GRADIENT_NORM = 1.0
# Number of jets per call of `score_jets`; larger chunks need more memory and are not faster.
SCORING_CHUNK_SIZE = 2**14
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingSample:
    """The label and mass of every jet, both (N,), and a function that reads the jets in slices of rows."""

    labels: np.ndarray
    mass: np.ndarray
    read_jets: Callable[[Sequence[slice]], Jets]


@dataclass(frozen=True)
class Window:
    """The blocks of rows that are in memory together, and the seed for their shuffling and dropout."""

    blocks: list[slice]
    batch_count: int
    seed: int


def plan_windows(row_count: int, options: TaggerOptions, seed: int) -> list[Window]:
    """Partition the rows of each epoch into windows of at most `options.jets_in_memory` rows."""
    rng = np.random.default_rng(seed)
    block_size = options.jets_in_memory // BLOCKS_PER_WINDOW
    windows = []
    for _ in range(options.epochs):
        epoch_starts = rng.permutation(np.arange(0, row_count, block_size))
        for starts in np.array_split(epoch_starts, math.ceil(len(epoch_starts) / BLOCKS_PER_WINDOW)):
            blocks = [slice(start, min(start + block_size, row_count)) for start in sorted(starts.tolist())]
            batch_count = math.ceil(sum(block.stop - block.start for block in blocks) / options.batch_size)
            windows.append(Window(blocks, batch_count, int(rng.integers(2**63))))
    return windows


class Trainer:
    """The network, its objective and their optimizer, for a training of `step_count` steps."""

    def __init__(
        self, sample: TrainingSample, options: TaggerOptions, seed: int, device: torch.device, step_count: int
    ) -> None:
        self.sample = sample
        self.options = options
        self.device = device
        self.step_count = step_count
        with use_seed(seed, device):
            self.network = ParticleTransformer(options, int(sample.labels.max()) + 1)
            self.objective = Objective(sample.labels, sample.mass, options.decorrelation)
        self.modules = nn.ModuleList([self.network, self.objective]).to(device)
        self.optimizer = torch.optim.AdamW(
            self.modules.parameters(), weight_decay=options.weight_decay, fused=True
        )
        self.set_step_index(0)

    def set_step_index(self, step_index: int) -> None:
        """Start the learning-rate schedule at `step_index`."""
        self.scheduler = OneCycleLR(
            self.optimizer, self.options.learning_rate, self.step_count, last_epoch=step_index - 1
        )

    def train_window(self, window: Window, on_step: Callable[[], object]) -> float:
        """Run an optimizer step and call `on_step` for each batch of `window`; return the mean loss."""
        jets = self.sample.read_jets(window.blocks)
        constituents, kinematics = convert_to_tensors(jets, self.options.constituents, self.device)
        label_array = np.concatenate([self.sample.labels[block] for block in window.blocks])
        labels = torch.as_tensor(label_array, device=self.device).long()
        loss_sum = torch.zeros((), device=self.device)
        with use_seed(window.seed, self.device):
            for indices in torch.randperm(len(labels), device=self.device).tensor_split(window.batch_count):
                logits = self.network(constituents[indices], kinematics[indices])
                loss_sum += self._update_weights(logits, labels[indices], mass=kinematics[indices, 3])
                on_step()
        return float(loss_sum / window.batch_count)

    def _update_weights(self, logits: Tensor, labels: Tensor, mass: Tensor) -> Tensor:
        loss = self.objective(logits, labels, mass, self.scheduler.last_epoch / self.step_count)
        self.optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), MAX_GRADIENT_NORM)
        self.optimizer.step()
        self.scheduler.step()
        return loss.detach()


def train_tagger(
    sample: TrainingSample,
    options: TaggerOptions,
    seed: int,
    device: torch.device,
    checkpoint: Checkpoint | None = None,
) -> ParticleTransformer:
    """Train a network and return it in evaluation mode; resume from `checkpoint` if it matches."""
    windows = plan_windows(len(sample.labels), options, seed)
    step_count = sum(window.batch_count for window in windows)
    trainer = Trainer(sample, options, seed, device, step_count)
    completed_count = checkpoint.restore_state(trainer.modules, trainer.optimizer) if checkpoint else 0
    step_index = sum(window.batch_count for window in windows[:completed_count])
    if completed_count:
        logger.warning("resuming the tagger's training after %d of %d batches", step_index, step_count)
        trainer.set_step_index(step_index)

    with create_progress_bar("train tagger", step_count - step_index, "batches") as progress_bar:
        for window_number, window in enumerate(windows[completed_count:], completed_count + 1):
            loss = trainer.train_window(window, progress_bar.update)
            if not math.isfinite(loss):
                raise FitError(
                    f"the tagger's training diverged: the loss is {loss} in window {window_number}; "
                    f"use a tagger.learning_rate below {options.learning_rate:g}"
                )
            logger.info("window %d of %d on %s: loss %.4f", window_number, len(windows), device, loss)
            if checkpoint:
                checkpoint.save(window_number, trainer.modules, trainer.optimizer)
    return trainer.network.eval()


@torch.inference_mode()
def score_jets(network: ParticleTransformer, jets: Jets) -> np.ndarray:
    """Return the class probabilities, (N, classes). Memory is proportional to N; see `SCORING_CHUNK_SIZE`."""
    inputs = convert_to_tensors(jets, network.options.constituents, network.class_token.device)
    return network(*inputs).double().softmax(-1).cpu().numpy()
