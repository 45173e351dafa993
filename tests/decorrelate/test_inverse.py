import json
from pathlib import Path

import gaussian_jets
import numpy as np
import pytest
import torch
from scipy.stats import norm

import unsculpt
from unsculpt.decorrelate.transforms.separate import list_pipelines

# Stored models of every format hold every kind of transform, and need no fit.
STORED_CASES = [
    pytest.param(path.with_name(name), case["inputs"], id=f"{path.parent.name}/{name}")
    for path in sorted((Path(__file__).parents[1] / "stored").glob("*/expected.json"))
    for name, case in json.loads(path.read_text()).items()
    if name.endswith(".safetensors") and len(case.get("inputs", ())) == 2
]


@pytest.mark.parametrize(("path", "inputs"), STORED_CASES)
def test_inverse_transform_returns_the_raw_scores(path, inputs):
    model = unsculpt.load(path, "cpu")
    scores, conditions = (np.array(values, float) for values in inputs)
    # Ties stay broken, and logits are returned as log-probabilities.
    pipelines = list_pipelines(model.pipeline)
    columns, condition_columns = (
        torch.tensor(array.reshape(len(array), -1).T) for array in (scores, conditions)
    )
    parts = zip(pipelines, columns.chunk(len(pipelines)), strict=True)
    expected = torch.cat([item.tie_breaker(part, condition_columns) for item, part in parts])
    if model.options.score_kind == "logit" and len(expected) > 1:
        expected = expected.log_softmax(dim=0)
    expected = expected.T.numpy().reshape(scores.shape)
    for replica_index in (None, *range(model.replica_count)):
        flat = model.transform(scores, conditions, replica_index=replica_index)
        raw = model.inverse_transform(flat, conditions, replica_index=replica_index)
        if "cflow_paper_classes" in path.name:
            # This flow projects its output, so a flat score can have no preimage or several.
            mask = np.isfinite(raw).all(axis=1)
            assert mask.any()
            np.testing.assert_allclose(model.transform(raw, conditions)[mask], flat[mask], atol=1e-3)
        else:
            np.testing.assert_allclose(raw, np.where(np.isnan(flat), np.nan, expected), rtol=2e-3, atol=1e-6)


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e6, 1e4), (0, 1e-12)])
def test_cut_is_the_true_quantile_in_any_unit(offset, scale):
    scores, mass = gaussian_jets.sample_jets(9000, 0)
    model = unsculpt.QuantileMap(score_kind="real").fit(offset + scale * scores, mass)
    masses = np.geomspace(35, 280, 20)
    cut = model.inverse_transform(np.full(20, 0.9), masses)
    expected = norm.isf(0.1, *gaussian_jets.compute_moments(masses))
    np.testing.assert_allclose((cut - offset) / scale, expected, atol=0.3)
    np.testing.assert_allclose(model.transform(cut, masses), 0.9, atol=1e-9)


def test_inverse_transform_keeps_the_ends_and_gives_nan_for_invalid_rows():
    scores, mass = gaussian_jets.sample_jets(1000, 0)
    model = unsculpt.QuantileMap().fit(norm.cdf(scores / 3), mass)
    raw = model.inverse_transform([0, 1, 1.5, -0.1, np.nan, 0.5, 0.5], [80, 80, 80, 80, 80, 5000, np.nan])
    np.testing.assert_array_equal(raw, [0, 1, *[np.nan] * 5])
    assert model.inverse_transform(np.empty(0), np.empty(0)).shape == (0,)
