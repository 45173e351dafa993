import numpy as np
import pytest
import torch
from helpers import make_toy_jets
from scipy.special import logit, softmax
from scipy.stats import ks_2samp

from unsculpt import CFlow, Cnots
from unsculpt.decorrelate.paper import minimax
from unsculpt.decorrelate.paper.picnn import PICNN
from unsculpt.decorrelate.paper.transport import compute_class_logits, to_network_rows


def test_class_logits_are_log_odds_of_every_class():
    probabilities = np.random.default_rng(0).dirichlet([2, 1, 1, 1], 100).T
    logits = compute_class_logits(torch.tensor(logit(probabilities[1:])))
    np.testing.assert_allclose(logits, logit(probabilities), atol=1e-10)


def test_flow_inputs_are_logits_and_log_mass_scaled_to_range_of_splines():
    scores, mass = make_toy_jets(1000)
    model = CFlow(recipe="paper", steps=1, device="cpu").fit(scores, mass)
    inputs = []
    model.pipeline.transform.network.register_forward_pre_hook(
        lambda _, args: inputs.append(torch.cat(args, 1))
    )
    valid_mask = np.isfinite(model.transform(scores, mass)).all(axis=1)
    actual = inputs[0].numpy()[: len(mass)][valid_mask]
    expected = np.column_stack([logit(scores), np.log(mass)])[valid_mask]
    for actual_column, expected_column in zip(actual.T, expected.T, strict=True):
        assert np.corrcoef(actual_column, expected_column)[0, 1] > 0.9999
        # Held-out jets can lie beyond the range of the fitted ones.
        assert np.abs(actual_column[:, None] - [-3.5, 3.5]).min(axis=0).max() < 0.05
        assert (np.abs(actual_column) > 3.55).mean() < 0.005


def test_identity_network_returns_scores_of_source_target(monkeypatch):
    scores, mass = make_toy_jets(1000)
    model = Cnots(recipe="paper", steps=1, device="cpu").fit(scores, mass)
    monkeypatch.setattr(PICNN, "forward", lambda self, points, context: points)
    flat = model.transform(scores, mass)
    valid_mask = np.isfinite(flat).all(axis=1)
    assert flat[valid_mask] == pytest.approx(scores[valid_mask], abs=0.005)


@pytest.mark.parametrize("target", ["dirichlet", "normal"])
def test_network_that_returns_its_targets_gives_target_distribution(target, monkeypatch):
    scaled_targets = []

    def record_targets(*arguments):
        scaled_targets.append(to_network_rows(*arguments))
        return scaled_targets[-1]

    monkeypatch.setattr(minimax, "to_network_rows", record_targets)
    monkeypatch.setattr(minimax, "BATCH_SIZE", 32)
    scores, mass = make_toy_jets(1000)
    model = Cnots(recipe="paper", target=target, steps=1, device="cpu").fit(scores, mass)
    monkeypatch.setattr(PICNN, "forward", lambda self, points, context: scaled_targets[0][: len(points)])
    flat = model.transform(scores, mass)
    rng = np.random.default_rng(1)
    expected = (
        rng.dirichlet([1, 1, 1], 5000) if target == "dirichlet" else softmax(rng.normal(size=(5000, 3)), 1)
    )
    assert ks_2samp(flat, expected, nan_policy="omit").pvalue.min() > 1e-3
