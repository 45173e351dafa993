import numpy as np
import pytest

from unsculpt.datasets.column_profile import TableProfiler
from unsculpt.datasets.columns import Columns
from unsculpt.datasets.fit_suggestion import suggest_fit
from unsculpt.io.files import open_table
from unsculpt.io.hdf5_tables import write_table
from unsculpt.simulate.toy import toy_jets

JETS = toy_jets(300)


@pytest.fixture
def suggest_for_table(tmp_path):
    def suggest_for_table(table):
        write_table(tmp_path / "table.h5", table)
        with open_table(tmp_path / "table.h5") as reader:
            return suggest_fit(TableProfiler(reader))

    return suggest_for_table


def test_suggest_fit_selects_classes_weight_and_background(suggest_for_table):
    suggestion = suggest_for_table(
        {
            "mass": JETS["mass"],
            "p_hbb": JETS["p_vb"],
            "p_qcd": JETS["p_qcd"],
            "p_top": JETS["p_top"],
            "label": np.arange(300) % 3,
            "weight": np.ones(300),
        }
    )
    assert suggestion.columns == Columns(
        scores=("p_qcd", "p_hbb", "p_top"), conditions=("mass",), weight="weight", where="label == 0"
    )
    assert suggestion.score_kind == "probability"
    assert suggestion.selected_row_count == 100
    assert suggestion.min_row_count == 400


@pytest.mark.parametrize(
    ("columns", "expected_score", "expected_kind"),
    [
        ({"p_qcd": JETS["p_qcd"], "p_top": JETS["p_top"]}, "p_top", "probability"),
        ({"score_fj_isQCD": JETS["p_qcd"], "score_fj_isTop": JETS["p_top"]}, "score_fj_isTop", "probability"),
        ({"a": JETS["pt"], "bdt": np.log(JETS["p_top"])}, "bdt", "real"),
    ],
)
def test_suggest_fit_falls_back_to_one_score(suggest_for_table, columns, expected_score, expected_kind):
    suggestion = suggest_for_table({"mass": JETS["mass"]} | columns)
    assert suggestion.columns.scores == (expected_score,)
    assert suggestion.score_kind == expected_kind


@pytest.mark.parametrize("names", [("mass", "label"), ("pt", "p_top")])
def test_suggest_fit_requires_a_mass_and_a_score(suggest_for_table, names):
    assert suggest_for_table({name: JETS[name] for name in names}) is None


@pytest.mark.parametrize(
    "name", ["E1", "energy", "p_T", "pt_btagJes", "probe_pt", "tag_E", "bdt_weight", "x"]
)
def test_suggest_fit_takes_no_kinematic_column_as_score(suggest_for_table, name):
    assert suggest_for_table({"mass": JETS["mass"], name: JETS["pt"]}) is None


def test_suggest_fit_puts_light_jets_first(suggest_for_table):
    scores = {"GN2_pb": JETS["p_vb"], "GN2_pc": JETS["p_top"], "GN2_pu": JETS["p_qcd"]}
    table = {"mass": JETS["mass"], "pt": JETS["pt"], "flavour_label": np.zeros(300)} | scores
    assert suggest_for_table(table).columns.scores == ("GN2_pu", "GN2_pb", "GN2_pc")


@pytest.mark.parametrize(
    ("classes", "expected_selection"),
    [
        (("label_Hbb", "label_Top", "label_QCD"), "label_QCD == 1"),
        (("label_Hbb", "label_QCD_bb", "label_QCD_other"), "label_QCD_bb == 1 or label_QCD_other == 1"),
        (("fj_isTop", "fj_isW", "fj_isQCD"), "fj_isQCD == 1"),
        (("label_Hbb", "label_Top", "label_light"), None),
    ],
)
def test_suggest_fit_never_takes_weaver_class_0_as_background(suggest_for_table, classes, expected_selection):
    labels = np.arange(300) % 3
    table = {"jet_sdmass": JETS["mass"], "_label_": labels}
    for index, (name, score) in enumerate(zip(classes, ("p_vb", "p_top", "p_qcd"), strict=True)):
        table |= {name: labels == index, f"score_{name}": JETS[score]}
    suggestion = suggest_for_table(table)
    assert (suggestion.columns.where, suggestion.needs_selection) == (
        expected_selection,
        not expected_selection,
    )
