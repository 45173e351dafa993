"""Branches of objects, and tables that are split over directories or stored as RNTuple."""

from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot
from helpers import read_expressions

from unsculpt import InputError
from unsculpt.io.files import list_trees, open_table, write_chunks
from unsculpt.io.layouts import detect_layout
from unsculpt.io.sources import TableSource

# Written by tests/external/write_root_objects.C.
OBJECTS_PATH = Path(__file__).parents[2] / "stored" / "root_objects.root"
FIRST_MASSES = np.array([80.5, 81.5, 82.5])
SECOND_MASSES = FIRST_MASSES - 70


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("jet1.fCoordinates.fM", FIRST_MASSES),
        ("jet2.fCoordinates.fM", SECOND_MASSES),
        ("jet2/fCoordinates/fCoordinates.fM", SECOND_MASSES),
        ("jet2.mass", SECOND_MASSES),
        ("cartesian.mass", FIRST_MASSES),
        ("jets.mass[1]", SECOND_MASSES),
        ("lead.mass", FIRST_MASSES),
        ("lead.fE", np.hypot(FIRST_MASSES, 500 * np.cosh(0.5))),
        ("lead.pt + lead.eta + lead.phi", [501.5] * 3),
        ("leads.mass", [81.5, 82.5, 82.5]),
        ("leaves.mass", FIRST_MASSES),
        ("count + leaves.tau[1]", [0.5, 1.5, 2.5]),
        ("channel == 'mu mu'", [1, 0, 1]),
        ("flavors != 'b'", [0, 1] * 3),
    ],
)
def test_reader_reads_members_of_objects(expression, expected):
    np.testing.assert_allclose(read_expressions(OBJECTS_PATH, [expression])[0], expected, rtol=1e-5)


def test_reader_rejects_ambiguous_short_name():
    with pytest.raises(InputError, match=r"write 'jet1.fCoordinates.fM' or 'jet2.fCoordinates.fM'"):
        read_expressions(OBJECTS_PATH, ["fCoordinates.fM"])


def write_directories(path, values_by_tree):
    with uproot.recreate(path) as file:
        for tree, values in values_by_tree.items():
            file.mktree(tree, {"x": np.array(values, float)})
    return path


def test_reader_joins_data_frames_in_natural_order(tmp_path):
    path = write_directories(tmp_path / "a.root", {"DF_10/cand": [3], "DF_1/cand": [], "DF_2/cand": [1, 2]})
    assert list_trees(path) == ["DF_*/cand"]
    assert read_expressions(path, ["x"])[0].tolist() == [1, 2, 3]
    assert read_expressions(path, ["x"], tree="DF_10/cand")[0].tolist() == [3]

    with open_table(path) as reader, write_chunks(tmp_path / "friend.root", reader.tree) as append_rows:
        append_rows({"y": np.array([10.0, 20, 30])}, None)
    assert list_trees(tmp_path / "friend.root") == ["cand"]
    source = TableSource(path, friends=(TableSource(tmp_path / "friend.root"),))
    assert read_expressions(source, ["x + y"])[0].tolist() == [11, 22, 33]


def test_reader_joins_other_directories_only_on_request(tmp_path):
    path = write_directories(tmp_path / "a.root", {"nominal/jets": [1], "shifted/jets": [2]})
    assert read_expressions(path, ["x"], tree="*/jets")[0].tolist() == [1, 2]
    with pytest.raises(InputError, match="several trees"):
        read_expressions(path, ["x"])


def test_reader_gives_physlite_rntuple_the_names_of_the_ttree(tmp_path):
    path = tmp_path / "DAOD_PHYSLITE.pool.root.1"
    with path.open("w+b") as stream, uproot.recreate(stream) as file:
        file.mkrntuple("MetaData", {"x": np.ones(1)})
        file.mkrntuple(
            "EventData",
            {
                "AnalysisLargeRJetsAuxDyn:m": ak.Array([[8e4, 9e4], []]),
                "EventInfoAuxDyn:mcEventWeights": ak.Array([[2.0, 1], [3, 1]]),
                "EventInfoAux:": ak.zip({"runNumber": [7, 8]}),
            },
        )
    with open_table(path) as reader:
        layout = detect_layout(reader.columns)
    expressions = [layout.mass[0], layout.weight[0], "AnalysisLargeRJetsAuxDyn:m", "EventInfoAux.runNumber"]
    columns = [column.tolist() for column in read_expressions(path, expressions)]
    assert (layout.unit, columns) == ("MeV", [[8e4, 9e4], [2, 2], [8e4, 9e4], [7, 7]])
