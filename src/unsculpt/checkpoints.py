"""Checkpoints, from which an interrupted training resumes with the same result."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from unsculpt.serialization.container import open_model, write_model

KIND = "checkpoint"
OPTIMIZER_PREFIX = "optimiser:"


@dataclass(frozen=True)
class Checkpoint:
    """A file with the weights and the optimizer state after the last completed segment of a training.

    `fingerprint` is a hash of all inputs of the training; a file with another fingerprint is ignored.
    """

    path: Path
    fingerprint: str

    def save(self, completed_count: int, modules: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        """Write the state of `modules` and `optimizer` atomically."""
        optimizer_tensors = {
            f"{OPTIMIZER_PREFIX}{parameter_index}:{name}": tensor
            for parameter_index, state in optimizer.state_dict()["state"].items()
            for name, tensor in state.items()
        }
        tensors = modules.state_dict() | optimizer_tensors
        arrays = {name: tensor.numpy(force=True) for name, tensor in tensors.items()}
        header = {"fingerprint": self.fingerprint, "completed_count": completed_count}
        write_model(self.path, KIND, header, arrays)

    def restore_state(self, modules: nn.Module, optimizer: torch.optim.Optimizer) -> int:
        """Load the saved state and return the number of completed segments; 0 if no state matches."""
        if not self.path.exists():
            return 0
        with open_model(self.path, KIND) as (header, arrays):
            if header["fingerprint"] != self.fingerprint:
                return 0
            module_state: dict[str, Tensor] = {}
            optimizer_state: dict[int, dict[str, Tensor]] = {}
            for key, array in arrays.items():
                if key.startswith(OPTIMIZER_PREFIX):
                    _, parameter_index, name = key.split(":")
                    optimizer_state.setdefault(int(parameter_index), {})[name] = torch.from_numpy(array)
                else:
                    module_state[key] = torch.from_numpy(array)
            modules.load_state_dict(module_state)
            optimizer.load_state_dict(optimizer.state_dict() | {"state": optimizer_state})
            return int(header["completed_count"])
