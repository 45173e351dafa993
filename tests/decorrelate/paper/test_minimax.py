import numpy as np
from helpers import make_toy_jets
from torch.optim.optimizer import register_optimizer_step_pre_hook

from unsculpt import Cnots


def test_learning_rate_follows_cosine_in_same_tensor():
    """A CUDA graph reads the tensor that it captured, so the scheduler must never replace it."""
    tensors = []
    values = []

    def record_learning_rate(optimizer, args, kwargs):
        tensors.append(optimizer.param_groups[0]["lr"])
        values.append(float(tensors[-1]))

    with register_optimizer_step_pre_hook(record_learning_rate):
        Cnots(recipe="paper", steps=4, device="cpu").fit(*make_toy_jets(1000))
    expected = 5e-5 + (1e-3 - 5e-5) * (1 + np.cos(np.pi * np.arange(4) / 4)) / 2
    np.testing.assert_allclose(values, expected.repeat(14), rtol=1e-6)
    assert len({tensor.data_ptr() for tensor in tensors}) == 1
