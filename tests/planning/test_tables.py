"""The selection and the variables of a run that starts from score tables."""

import awkward as ak
import pandas as pd
import pytest

from unsculpt import InputError
from unsculpt.config.schema import Config
from unsculpt.planning.plan import Plan

ALL_CUTS = {"min_mass": 60, "min_pt": 500, "max_abs_eta": 2}


def make_plan(directory, column_names, conditions, selection, **fields):
    pd.DataFrame(dict.fromkeys(["score", *column_names], (1.0, 2.0))).to_parquet(directory / "a.parquet")
    tables = {"files": str(directory / "a.parquet"), "scores": "score", "conditions": conditions} | fields
    return Plan(Config.from_mapping({"tables": tables, "selection": selection}))


@pytest.mark.parametrize(
    ("column_names", "conditions", "selection", "fields", "expected"),
    [
        (["mass", "pt"], "mass", {}, {}, None),
        (["mass"], "mass", {"max_mass": 200}, {"where": "a or b"}, "(a or b) and mass < 200.0"),
        (["j_m", "j_pt", "j_eta"], "j_m", ALL_CUTS, {}, "j_m > 60.0 and j_pt > 500.0 and abs(j_eta) < 2.0"),
        (["m", "pt"], ["rho=log(m**2/pt**2)", "pt"], {"min_mass": 60}, {}, "m > 60.0"),
        (
            ["rho", "mass", "pt"],
            ["rho", "log(pt)"],
            {"min_mass": 6, "min_pt": 5},
            {},
            "mass > 6.0 and pt > 5.0",
        ),
        (["fjet_m", "fjet_pt"], "fjet_m", {"min_pt": 500}, {}, "fjet_pt > 500000.0"),
        (["fjet_m", "fjet_pt"], "m=fjet_m/1000", {"min_mass": 60}, {}, "(fjet_m/1000) > 60.0"),
        (["jet mass"], "jet mass", {"min_mass": 60}, {"unit": "MeV"}, "`jet mass` > 60000.0"),
        (["mass", "y"], "mass", {"max_abs_eta": 2}, {"eta": "y", "unit": "MeV"}, "abs(y) < 2.0"),
    ],
)
def test_selection_applies_only_the_specified_keys(
    tmp_path, column_names, conditions, selection, fields, expected
):
    assert make_plan(tmp_path, column_names, conditions, selection, **fields).tables.where == expected


def test_selection_applies_to_the_jet_of_the_mass(tmp_path):
    columns = dict.fromkeys(["score", "FatJet_msoftdrop", "FatJet_pt", "Jet_pt", "pt"], ([1.0, 2.0],))
    ak.to_parquet(ak.Array({name: list(values) for name, values in columns.items()}), tmp_path / "a.parquet")
    tables = {
        "files": str(tmp_path / "a.parquet"),
        "scores": "s=score[1]",
        "conditions": "FatJet_msoftdrop[1]",
    }
    plan = Plan(Config.from_mapping({"tables": tables, "selection": {"min_pt": 500}}))
    assert plan.tables.where == "(FatJet_pt[1]) > 500.0"


@pytest.mark.parametrize(
    ("key", "variable"), [("min_mass", "mass"), ("min_pt", "pt"), ("max_abs_eta", "eta")]
)
def test_selection_without_its_column_is_rejected(tmp_path, key, variable):
    with pytest.raises(InputError, match=f"selection.{key}: .*set tables.{variable}"):
        make_plan(tmp_path, ["rho"], "rho", {key: 2}).check_input_files()


@pytest.mark.parametrize(("first_condition", "expected_unit"), [("mass", "GeV"), ("rho=log(mass/pt)", None)])
def test_only_a_mass_axis_has_the_unit(tmp_path, first_condition, expected_unit):
    plan = make_plan(tmp_path, ["mass", "pt"], [first_condition, "pt"], {}, unit="GeV")
    assert plan.evaluation_settings["unit"] == expected_unit
    assert {item.conditions for item in plan.decorrelators.values()} == {("mass", "pt")}
