import numpy as np
import pytest

from unsculpt import InputError
from unsculpt.core.jets import CLASSES, Selection
from unsculpt.simulate.options import PhysicsOptions
from unsculpt.simulate.shard import simulate_shard

pytest.importorskip("pythia8mc")


def simulate_jets(jet_class, jet_count, shard_index=0, **selection_options):
    return simulate_shard(
        jet_class, jet_count, shard_index, 0, Selection(**selection_options), PhysicsOptions()
    )


@pytest.fixture(scope="module")
def jets_by_class():
    return {jet_class: simulate_jets(jet_class, 600) for jet_class in CLASSES}


@pytest.mark.parametrize("jet_class", CLASSES)
def test_simulate_shard_applies_selection(jets_by_class, jet_class):
    jets = jets_by_class[jet_class]
    assert len(jets) == 600
    assert (jets.pt > 450).all()
    assert (abs(jets.eta) < 2.5).all()
    assert ((jets.mass > 20) & (jets.mass < 450)).all()


@pytest.mark.parametrize(("jet_class", "expected_mass"), [("top", 173), ("vb", 86)])
def test_simulate_shard_reproduces_signal_mass(jets_by_class, jet_class, expected_mass):
    assert np.median(jets_by_class[jet_class].mass) == pytest.approx(expected_mass, rel=0.12)


def test_simulate_shard_is_determined_by_shard_index(jets_by_class):
    reference = jets_by_class["vb"]
    np.testing.assert_array_equal(simulate_jets("vb", 50).constituents, reference.constituents[:50])
    assert not np.isin(simulate_jets("vb", 50, shard_index=1).pt, reference.pt).any()


def test_simulate_shard_rejects_inefficient_selection():
    with pytest.raises(InputError, match="at least 1% of vb events, got 0 of 1500"):
        simulate_jets("vb", 50, max_abs_eta=1e-9)
