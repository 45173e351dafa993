"""The device and the random state of PyTorch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from unsculpt.errors import InputError
from unsculpt.utils.options import Device


def resolve_device(name: Device) -> torch.device:
    """Return the device for the option `name`; raise `InputError` if a requested GPU is unusable."""
    if name == "cpu":
        return torch.device("cpu")
    if torch.cuda.is_available():
        return torch.device("cuda")
    if name == "cuda":
        raise InputError("device is 'cuda', but PyTorch finds no usable GPU")
    if any(os.environ.get(variable, "0") != "0" for variable in ("SLURM_GPUS_ON_NODE", "SLURM_GPUS")):
        raise InputError(
            f"SLURM gave this job a GPU, but PyTorch {torch.__version__} cannot use it; "
            "install a build that suits the node's driver, or set the device to cpu"
        )
    return torch.device("cpu")


@contextmanager
def use_seed(seed: int, device: torch.device) -> Iterator[None]:
    """Seed PyTorch for the block, and restore the caller's random state afterwards."""
    is_cuda = device.type == "cuda"
    with torch.random.fork_rng(devices=[device] if is_cuda else []):
        torch.default_generator.manual_seed(seed)
        if is_cuda:
            torch.cuda.manual_seed(seed)
        yield
