import awkward as ak
import h5py
import numpy as np
import pytest
import uproot
from helpers import read_expressions
from layout_files import JETS, LAYOUT_WRITERS

from unsculpt import InputError
from unsculpt.core.jets import Selection
from unsculpt.datasets.constituents import read_jets
from unsculpt.io.jet_writers import write_jetclass, write_rodem
from unsculpt.io.layouts import load_layouts
from unsculpt.simulate.options import PhysicsOptions
from unsculpt.simulate.shard import simulate_shard


@pytest.fixture(scope="module")
def simulated_jets():
    return simulate_shard("qcd", 600, shard_index=0, seed=0, selection=Selection(), physics=PhysicsOptions())


def concatenate_column(chunks, name):
    return np.concatenate([getattr(chunk, name) for chunk in chunks])


@pytest.mark.parametrize(
    "layout_name", [name for name in LAYOUT_WRITERS if load_layouts()[name].constituents]
)
def test_read_jets_returns_gev_for_each_layout(layout_name, tmp_path):
    chunks = list(read_jets(LAYOUT_WRITERS[layout_name](tmp_path), chunk_size=250))
    for name in ("pt", "mass"):
        np.testing.assert_allclose(concatenate_column(chunks, name), getattr(JETS, name), rtol=1e-4)


@pytest.mark.parametrize(
    ("file_name", "write_jets"), [("jets.root", write_jetclass), ("jets.h5", write_rodem)]
)
def test_read_jets_round_trips_written_jets(simulated_jets, file_name, write_jets, tmp_path):
    write_jets(tmp_path / file_name, simulated_jets)
    chunks = list(read_jets(tmp_path / file_name, chunk_size=250))
    assert list(map(len, chunks)) == [250, 250, 100]
    for name in ("pt", "mass", "constituents"):
        expected = getattr(simulated_jets, name)
        np.testing.assert_allclose(concatenate_column(chunks, name), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("file_name", "pt_expression"),
    [
        ("pfnano.root", "FatJet_pt * (1 - FatJet_rawFactor)"),
        ("pfnano_rntuple.root", "FatJet_pt * (1 - FatJet_rawFactor)"),
        ("events_delphes_example.root", "JetPUPPIAK8.PT"),
        ("JetClassII_example.parquet", "jet_pt"),
    ],
)
def test_read_jets_reproduces_stored_pt_of_real_files(real_data_directory, file_name, pt_expression):
    path = real_data_directory / file_name
    (expected,) = read_expressions(path, [pt_expression])
    np.testing.assert_allclose(concatenate_column(read_jets(path, chunk_size=7), "pt"), expected, rtol=0.02)


@pytest.mark.parametrize(
    ("file_name", "expected_message"),
    [
        ("no_pz.root", "part_pz"),
        ("no_constituents.h5", "jet1_cnsts"),
        ("truncated.root", "cannot be read"),
        ("missing.h5", "no such"),
    ],
)
def test_read_jets_names_file_and_cause_of_error(file_name, expected_message, tmp_path):
    with uproot.recreate(tmp_path / "no_pz.root") as file:
        file.mktree("tree", {"part_px": ak.Array([[1.0]]), "part_py": ak.Array([[1.0]])})
    with h5py.File(tmp_path / "no_constituents.h5", "w") as file:
        file["objects/jets/jet1_obs"] = np.ones((3, 11))
    (tmp_path / "truncated.root").write_bytes((tmp_path / "no_pz.root").read_bytes()[:300])
    with pytest.raises(InputError, match=f"{file_name}.*{expected_message}"):
        next(read_jets(tmp_path / file_name))
