import numpy as np
import pytest
import torch

from unsculpt.core.jets import CLASSES, Jets, Selection
from unsculpt.simulate.options import PhysicsOptions
from unsculpt.simulate.shard import simulate_shard

JETS_PER_CLASS = 500
REQUIRES_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="requires a GPU")


@pytest.fixture(scope="session")
def jets():
    """Simulated jets, sorted by class."""
    shards = [simulate_shard(name, JETS_PER_CLASS, 0, 0, Selection(), PhysicsOptions()) for name in CLASSES]
    return Jets.from_constituents(np.concatenate([shard.constituents for shard in shards]))


@pytest.fixture(scope="session")
def labels():
    """The class indices of `jets`."""
    return np.repeat(np.arange(len(CLASSES)), JETS_PER_CLASS)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=REQUIRES_GPU)])
def device(request):
    return torch.device(request.param)
