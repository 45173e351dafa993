import pickle

import numpy as np
import pytest
import torch
from helpers import compute_chi2_per_ndf, make_toy_jets

import unsculpt

requires_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="requires a GPU")


@requires_gpu
@pytest.mark.parametrize(
    ("class_name", "one_score"), [("Cnots", False), ("CFlow", False), ("QuantileMap", True)]
)
def test_gpu_fit_is_flat_and_matches_cpu_copies(class_name, one_score, tmp_path, monkeypatch):
    model = getattr(unsculpt, class_name)().fit(*make_toy_jets(100_000, one_score=one_score))
    scores, mass = make_toy_jets(50_000, seed=1, one_score=one_score)
    pickled = pickle.dumps(model)
    flat = model.transform(scores, mass)
    model.save(tmp_path / "model")
    assert model.device.type == "cuda"
    assert model.pipeline.grid.low.is_cuda
    assert compute_chi2_per_ndf(flat, mass) < 2.5

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    for copy in (unsculpt.load(tmp_path / "model", "cpu"), pickle.loads(pickled)):
        assert copy.device.type == "cpu"
        np.testing.assert_allclose(copy.transform(scores, mass), flat, atol=1e-4)


@requires_gpu
@pytest.mark.parametrize(
    ("class_name", "options"),
    [
        ("Cnots", {"steps": 30}),
        ("Cnots", {"recipe": "paper", "steps": 6}),
        ("CFlow", {"recipe": "paper", "steps": 6}),
    ],
)
def test_training_replays_cuda_graph(class_name, options, monkeypatch):
    replay = torch.cuda.CUDAGraph.replay
    calls = []
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: calls.append(replay(graph)))
    getattr(unsculpt, class_name)(**options).fit(*make_toy_jets(5000))
    assert len(calls) == options["steps"] - 3


@pytest.mark.skipif(torch.cuda.is_available(), reason="requires a machine without a GPU")
def test_device_cuda_raises_without_gpu():
    with pytest.raises(unsculpt.InputError, match="no usable GPU"):
        unsculpt.Cnots(device="cuda")
