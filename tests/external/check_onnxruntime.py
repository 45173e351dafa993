"""Checks that onnxruntime 1.10 runs the ONNX exports. Run with `make test-onnxruntime`."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from helpers import make_toy_jets

import unsculpt
from unsculpt.decorrelate.export.verification_sample import generate_sample
from unsculpt.splot.classifiers.storage import is_fold_model

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"
MODEL_PATHS = [
    path
    for path in sorted(STORED_DIRECTORY.glob("*/*.safetensors"))
    if "paper" not in path.name and path.stem != "tagger"
]
# Without optimizations every node needs a kernel; with them, nodes are fused and removed.
SCRIPT = """
import numpy, onnxruntime
assert onnxruntime.__version__ == "1.10.0"
inputs = dict(numpy.load("inputs.npz"))
outputs = []
for level in ("ORT_DISABLE_ALL", "ORT_ENABLE_ALL"):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    session = onnxruntime.InferenceSession("model.onnx", options)
    assert len(session.run(None, {name: array[:0] for name, array in inputs.items()})[0]) == 0
    outputs.append(session.run(None, inputs))
numpy.save("outputs.npy", outputs)
"""


def assert_runtimes_agree(directory, inputs):
    session = onnxruntime.InferenceSession(directory / "model.onnx")
    inputs = {item.name: inputs[item.name] for item in session.get_inputs()}
    np.savez(directory / "inputs.npz", **inputs)
    subprocess.run(
        [Path(os.environ["ONNXRUNTIME_ENV"], "bin/python"), "-c", SCRIPT], cwd=directory, check=True
    )
    expected = session.run(None, inputs)
    assert np.isfinite(expected).mean() > 0.1
    for actual in np.load(directory / "outputs.npy"):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("path", MODEL_PATHS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_stored_model(path, run_cli, tmp_path):
    run_cli("export", path, "-o", tmp_path / "model.onnx")
    if is_fold_model(path):
        inputs = {"features": make_toy_jets(2000)[0].astype(np.float32), "fold_key": np.arange(2000)}
    else:
        inputs = generate_sample(unsculpt.load(path).pipeline).inputs
    assert_runtimes_agree(tmp_path, inputs)


@pytest.mark.parametrize("has_base_model", [False, True])
def test_blind_model_of_short_floats(has_base_model, tmp_path):
    scores, mass = make_toy_jets(20_000, one_score=True)
    scores = scores.astype(np.float16)
    base_model = unsculpt.QuantileMap().fit(scores, mass) if has_base_model else None
    model = unsculpt.QuantileMap(blind_range=(70, 100)).fit(scores, mass, base_model=base_model)
    unsculpt.export_model(model, tmp_path / "model.onnx")
    assert_runtimes_agree(tmp_path, generate_sample(model.pipeline).inputs)
