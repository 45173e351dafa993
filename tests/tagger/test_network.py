import numpy as np
import torch

from unsculpt.tagger.network import MAX_GROUP_ACTIVATIONS, ParticleTransformer
from unsculpt.tagger.options import TaggerOptions
from unsculpt.tagger.training import score_jets


def test_network_scores_do_not_depend_on_grouping(jets, monkeypatch):
    network = ParticleTransformer(TaggerOptions(constituents=100)).eval()
    expected = score_jets(network, jets[::30])
    monkeypatch.setitem(MAX_GROUP_ACTIVATIONS, "cpu", 1)
    np.testing.assert_allclose(score_jets(network, jets[::30]), expected, atol=1e-6)


def test_network_scores_in_bfloat16_are_close_to_float32(jets, monkeypatch):
    network = ParticleTransformer(TaggerOptions()).eval()
    expected = score_jets(network, jets[::30])
    autocast = torch.autocast
    monkeypatch.setattr(torch, "autocast", lambda device_type, dtype, enabled: autocast(device_type, dtype))
    assert 0 < np.abs(score_jets(network, jets[::30]) - expected).max() < 0.01
