import pytest
import torch

from unsculpt import InputError
from unsculpt.utils.torch_setup import resolve_device


def test_resolve_device_rejects_unusable_slurm_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setenv("SLURM_GPUS_ON_NODE", "1")
    with pytest.raises(InputError, match="SLURM gave this job a GPU"):
        resolve_device("auto")
    assert resolve_device("cpu") == torch.device("cpu")
