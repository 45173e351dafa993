import numpy as np
import pytest

from unsculpt.core.jets import SCORE_COLUMNS
from unsculpt.simulate.toy import toy_jets


@pytest.mark.parametrize("label", [0, 1, 2])
def test_toy_jets_returns_selected_jets_with_normalized_scores(label):
    jets = toy_jets(1000, label)
    assert {name: column.shape for name, column in jets.items()} == dict.fromkeys(
        ("mass", "pt", "label", *SCORE_COLUMNS), (1000,)
    )
    assert (jets["label"] == label).all()
    assert ((jets["mass"] > 20) & (jets["mass"] < 450) & (jets["pt"] > 450)).all()
    np.testing.assert_allclose(sum(jets[name] for name in SCORE_COLUMNS), 1)
    assert np.argmax([jets[name].mean() for name in SCORE_COLUMNS]) == label
