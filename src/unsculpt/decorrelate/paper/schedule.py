"""The training loop of the published recipes: a cosine schedule that resumes from checkpoints."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import count, islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from unsculpt.checkpoints import Checkpoint
from unsculpt.decorrelate.training.loop import run_training_loop

# Each segment of this many steps draws its batches from its own seed, so a checkpoint needs no random state.
SEGMENT_STEP_COUNT = 512

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingRun:
    """The length of a training, its device, and the directory of its checkpoint, if it has one."""

    step_count: int
    device: torch.device
    checkpoint_directory: Path | None = None


@dataclass(frozen=True)
class CosineTrainer:
    """Networks and their optimizer, whose learning rate falls along half a period of a cosine.

    The optimizer's learning rate must be a tensor, which a CUDA graph reads at each replay.
    """

    label: str
    networks: nn.Module
    optimizer: torch.optim.Optimizer
    final_learning_rate: float

    def train_networks(
        self,
        run: TrainingRun,
        rng: np.random.Generator,
        draw_batches: Callable[[np.random.Generator], Iterator[Tensor]],
        run_step: Callable[[Tensor], Tensor],
        inputs: Sequence[Tensor],
    ) -> None:
        """Call `run_step` on each batch; `inputs` is the training data, which identifies the checkpoint."""
        seed = int(rng.integers(2**32))
        initial_learning_rate = float(self.optimizer.param_groups[0]["lr"])
        checkpoint = self._locate_checkpoint(run, seed, inputs)
        first_segment_index = checkpoint.restore_state(self.networks, self.optimizer) if checkpoint else 0
        first_step_index = min(first_segment_index * SEGMENT_STEP_COUNT, run.step_count)
        if first_step_index:
            logger.warning("resuming %s after %d of %d steps", self.label, first_step_index, run.step_count)

        def save_checkpoint(completed_step_count: int) -> None:
            if checkpoint and completed_step_count > first_step_index:
                segment_count = math.ceil(completed_step_count / SEGMENT_STEP_COUNT)
                checkpoint.save(segment_count, self.networks, self.optimizer)

        def prepare_step(step_offset: int) -> None:
            step_index = first_step_index + step_offset
            if step_index % SEGMENT_STEP_COUNT == 0:
                save_checkpoint(step_index)
            fraction = (1 + math.cos(math.pi * step_index / run.step_count)) / 2
            self.optimizer.param_groups[0]["lr"].fill_(
                fraction * initial_learning_rate + (1 - fraction) * self.final_learning_rate
            )

        batches = (
            batch
            for segment_index in count(first_segment_index)
            for batch in islice(
                draw_batches(np.random.default_rng([seed, segment_index])), SEGMENT_STEP_COUNT
            )
        )
        run_training_loop(
            self.label,
            run.step_count - first_step_index,
            batches,
            prepare_step,
            run_step,
            use_cuda_graph=run.device.type == "cuda",
        )
        # A model with one map per column resumes without repeating the finished columns.
        save_checkpoint(run.step_count)

    def _locate_checkpoint(self, run: TrainingRun, seed: int, inputs: Sequence[Tensor]) -> Checkpoint | None:
        """Return the checkpoint that is named after everything that determines the training's result."""
        if run.checkpoint_directory is None:
            return None
        digest = sha256(f"{self.label} {run.step_count} {SEGMENT_STEP_COUNT} {seed}".encode())
        for tensor in (*self.networks.parameters(), *inputs):
            digest.update(tensor.numpy(force=True).tobytes())
        fingerprint = digest.hexdigest()
        return Checkpoint(run.checkpoint_directory / f"{fingerprint[:16]}.checkpoint", fingerprint)
