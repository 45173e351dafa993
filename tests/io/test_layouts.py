import pytest
from layout_files import LAYOUT_WRITERS

from unsculpt.io.files import open_table
from unsculpt.io.layouts import detect_layout, load_layouts


@pytest.mark.parametrize("layout_name", LAYOUT_WRITERS)
def test_detect_layout_identifies_each_layout(layout_name, tmp_path):
    expected = load_layouts()[layout_name]
    with open_table(LAYOUT_WRITERS[layout_name](tmp_path)) as reader:
        assert detect_layout(reader.columns) is expected
        assert expected.has_constituents(reader.columns) == bool(expected.constituents)


def test_detect_layout_returns_none_for_unknown_columns():
    assert detect_layout(["mass", "pt", "score"]) is None


@pytest.mark.parametrize("layout_name", ["nanoaod", "pfnano"])
def test_get_sentinels_matches_whole_names_and_is_inherited(layout_name):
    layout = load_layouts()[layout_name]
    assert layout.get_sentinels("FatJet_msoftdrop") == [-1]
    assert layout.get_sentinels("FatJet_msoftdrop_raw") == []


def test_get_unit_is_known_only_for_unconverted_kinematics():
    layout = load_layouts()["jetnet"]
    assert layout.get_unit("jet_features[2]") == "GeV"
    assert layout.get_unit("jet_features[2] * 1000") is None
    assert layout.get_unit("jet_features[3]") is None
