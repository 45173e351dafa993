import h5py
import numpy as np
import pytest
from helpers import make_toy_jets
from torch.optim.optimizer import register_optimizer_step_pre_hook

import unsculpt
from unsculpt.datasets.columns import Columns
from unsculpt.decorrelate.paper import flow, minimax, schedule
from unsculpt.stages.decorrelation import fit_decorrelator

OPTIONS = {"recipe": "paper", "steps": 5, "device": "cpu"}
UPDATES_PER_STEP = {"cnots": 14, "cflow": 1}


@pytest.fixture(autouse=True)
def shorten_segments(monkeypatch):
    monkeypatch.setattr(schedule, "SEGMENT_STEP_COUNT", 2)
    monkeypatch.setattr(minimax, "BATCH_SIZE", 32)
    monkeypatch.setattr(flow, "BATCH_SIZE", 32)


def count_updates(fit, max_update_count=None):
    """Call `fit` and return its number of optimizer steps; interrupt it after `max_update_count`."""
    update_count = 0

    def count_update(*_):
        nonlocal update_count
        if update_count == max_update_count:
            raise KeyboardInterrupt
        update_count += 1

    with register_optimizer_step_pre_hook(count_update):
        fit()
    return update_count


@pytest.mark.parametrize("method", UPDATES_PER_STEP)
def test_resumed_fit_equals_uninterrupted_fit(method, tmp_path):
    scores, mass = make_toy_jets(1000)
    with h5py.File(tmp_path / "jets.h5", "w") as file:
        file.update(dict(zip("abcm", [*scores.T, mass], strict=True)))
    columns = Columns(scores=("a", "b", "c"), conditions=("m",))

    def fit(name="resumed"):
        fit_decorrelator([tmp_path / "jets.h5"], tmp_path / f"{name}.safetensors", columns, method, OPTIONS)

    with pytest.raises(KeyboardInterrupt):
        count_updates(fit, 3 * UPDATES_PER_STEP[method])
    assert count_updates(fit) == 3 * UPDATES_PER_STEP[method]
    fit("expected")
    paths = sorted(tmp_path.iterdir())
    assert [path.stem for path in paths] == ["expected", "jets", "resumed"]
    expected, resumed = (unsculpt.load(path, "cpu").transform(scores, mass) for path in paths[::2])
    assert np.isfinite(expected).mean() > 0.9
    np.testing.assert_array_equal(resumed, expected)


def test_checkpoint_is_used_only_for_same_jets_and_options(tmp_path):
    scores, mass = make_toy_jets(1000, one_score=True)

    def count_fit_updates(scores, **options):
        model = unsculpt.CFlow(**OPTIONS | {"steps": 1} | options)
        model.checkpoint_directory = tmp_path
        return count_updates(lambda: model.fit(scores, mass))

    assert count_fit_updates(scores) == 1
    assert count_fit_updates(scores) == 0
    assert count_fit_updates(scores, steps=3) == 3
    assert count_fit_updates(scores, seed=1) == 1
    assert count_fit_updates(scores**2) == 1
