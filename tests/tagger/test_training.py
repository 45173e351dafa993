from dataclasses import replace

import numpy as np
import pytest
import torch

from unsculpt import FitError, weighted_auc
from unsculpt.checkpoints import Checkpoint
from unsculpt.tagger.options import TaggerOptions
from unsculpt.tagger.storage import load_tagger, save_tagger
from unsculpt.tagger.training import TrainingSample, plan_windows, score_jets, train_tagger

CPU = torch.device("cpu")


def make_recording_sample(jets, labels):
    """Return an in-memory sample, and a list that receives the row indices of each read."""
    reads = []

    def read_jets(blocks):
        reads.append(np.r_[tuple(blocks)])
        return jets[reads[-1]]

    return TrainingSample(labels, jets.mass, read_jets), reads


def test_train_tagger_gives_accurate_permutation_invariant_saved_model(jets, labels, device, tmp_path):
    training_mask = np.arange(len(jets)) % 3 > 0
    options = TaggerOptions(epochs=7, batch_size=64, jets_in_memory=256)
    sample, reads = make_recording_sample(jets[training_mask], labels[training_mask])
    save_tagger(tmp_path / "tagger", train_tagger(sample, options, 0, device))
    assert max(map(len, reads)) <= options.jets_in_memory

    network = load_tagger(tmp_path / "tagger")
    test_jets = jets[~training_mask]
    test_labels = labels[~training_mask]
    scores = score_jets(network, test_jets)
    for signal_label in (1, 2):
        mask = np.isin(test_labels, (0, signal_label))
        assert weighted_auc(test_labels[mask] == signal_label, scores[mask, signal_label]).value > 0.7
    test_jets.constituents[:, :5] = test_jets.constituents[:, 4::-1].copy()
    np.testing.assert_allclose(score_jets(network, test_jets), scores, atol=1e-5)


def test_plan_windows_covers_each_row_once_per_epoch():
    windows = plan_windows(10_007, TaggerOptions(epochs=3, jets_in_memory=1000), 0)
    row_indices = np.concatenate([np.r_[tuple(window.blocks)] for window in windows])
    assert (np.sort(row_indices.reshape(3, -1)) == np.arange(10_007)).all()


def test_train_tagger_resumes_from_checkpoint_with_same_weights(jets, labels, tmp_path):
    options = TaggerOptions(
        epochs=2, constituents=8, dropout=0.1, jets_in_memory=512, decorrelation={"method": "adversary"}
    )
    checkpoint = Checkpoint(tmp_path / "checkpoint", "fingerprint")
    sample, reads = make_recording_sample(jets, labels)
    expected = train_tagger(sample, options, 0, CPU).state_dict()
    window_count = len(reads)

    def read_until_interrupt(blocks):
        if len(reads) == window_count + 4:
            raise KeyboardInterrupt
        return sample.read_jets(blocks)

    with pytest.raises(KeyboardInterrupt):
        train_tagger(replace(sample, read_jets=read_until_interrupt), options, 0, CPU, checkpoint)
    actual = train_tagger(sample, options, 0, CPU, checkpoint).state_dict()
    assert len(reads) == 2 * window_count
    assert all(torch.equal(actual[name], expected[name]) for name in expected)

    train_tagger(sample, options, 0, CPU, Checkpoint(checkpoint.path, "another fingerprint"))
    assert len(reads) == 3 * window_count


def test_train_tagger_reports_divergence(jets, labels, device):
    sample, _ = make_recording_sample(jets, labels)
    options = TaggerOptions(epochs=1, constituents=4, learning_rate=1e30)
    with pytest.raises(FitError, match=r"diverged.*tagger.learning_rate below 1e\+30"):
        train_tagger(sample, options, 0, device)
