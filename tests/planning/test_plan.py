"""The decorrelators, pages and closure test that a config requires."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from unsculpt import InputError
from unsculpt.config.schema import Config
from unsculpt.planning.plan import Plan
from unsculpt.planning.searches import list_export_suffixes

REPOSITORY = Path(__file__).parents[2]
CONFIG_PATHS = sorted([*REPOSITORY.glob("config/*.yaml"), *REPOSITORY.glob("config/examples/*.yaml")])
TABLES = {"files": "a.h5", "scores": "p", "conditions": "m"}


def make_plan(**sections):
    return Plan(Config.from_mapping(sections))


@pytest.mark.parametrize("path", CONFIG_PATHS, ids=lambda path: path.name)
def test_plan_accepts_the_shipped_configs(path, monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    assert make_plan(**yaml.safe_load(path.read_text())).pages["report"].figures


def test_plan_fills_in_the_scores_and_the_shared_options():
    decorrelators = {"a": {"method": "cnots"}, "b": {"method": "cflow", "options": {"seed": 1}}}
    resolved = make_plan(seed=7, device="cpu", decorrelators=decorrelators).resolved_config["decorrelators"]
    assert resolved["a"]["scores"] == ["p_qcd", "p_top", "p_vb"]
    assert {"seed": 7, "device": "cpu", "target": "source"}.items() <= resolved["a"]["options"].items()
    assert resolved["b"]["options"]["seed"] == 1


def test_plan_for_tables_has_two_decorrelators_and_no_rivals():
    plan = make_plan(tables=TABLES)
    assert list(plan.main_decorrelators) == ["cnots", "cflow"]
    assert "rivals" not in plan.pages
    assert plan.closure is None


def test_plan_validates_the_default_decorrelators():
    with pytest.raises(InputError, match=r"decorrelators\.cnots"):
        make_plan(tables=TABLES | {"scores": [f"p{index}" for index in range(12)]})


def test_plan_prefers_a_configured_decorrelator_to_that_of_a_study():
    plan = make_plan(decorrelators={"cnots_vb": {"method": "cflow"}})
    assert plan.decorrelators["cnots_vb"].method == "cflow"
    assert "decorrelators/cnots_vb" not in plan.pages["rivals"].compared_results


@pytest.mark.parametrize(("signal_label", "expected"), [(1, ("joint", "p_top")), (2, ("cdf", "p_vb"))])
def test_closure_uses_the_first_decorrelator_of_the_signal_score_except_ddt(signal_label, expected):
    decorrelators = {
        "cut": {"method": "ddt", "scores": "p_vb"},
        "cdf": {"method": "quantile", "scores": "p_vb"},
        "joint": {"method": "cnots"},
    }
    assert make_plan(decorrelators=decorrelators, sweights={"signal_label": signal_label}).closure == expected


def test_snakefile_imports_do_not_load_torch_or_matplotlib():
    rules = (REPOSITORY / "workflow/rules/common.smk").read_text("utf-8")
    imports = [line for line in rules.splitlines() if line.startswith("from unsculpt")]
    code = "; ".join([*imports, "import sys", "Plan(Config())", "print(*sys.modules)"])
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"torch", "matplotlib"}.isdisjoint(modules)


def test_separate_maps_are_compared_apart_and_get_no_triangle_figures():
    decorrelators = {"joint": {"method": "cnots"}, "each": {"method": "ddt", "options": {"joint": False}}}
    plan = Plan(Config.from_mapping({"decorrelators": decorrelators}))
    figures = [figure for figure in plan.pages["report"].figures if figure.name.endswith("_separate")]
    assert {figure.result_names for figure in figures} == {("decorrelators/each",)}
    assert plan.figures["quiver"].result_names == ("decorrelators/joint",)
    assert "quiver_separate" not in plan.figures
    assert plan.decorrelators["cnots_paper_separate"].options["joint"] is False


def test_paper_study_fits_every_target_of_the_paper_with_its_recipe():
    decorrelators = make_plan().decorrelators.items()
    targets = {
        name: item.options.get("target")
        for name, item in decorrelators
        if item.options.get("recipe") == "paper"
    }
    assert targets == {
        "cnots_paper": "source",
        "cnots_paper_dirichlet": "dirichlet",
        "cnots_paper_normal": "normal",
        "cflow_paper": None,
        "cnots_paper_vb": "source",
        "cnots_paper_vb_uniform": "uniform",
        "cflow_paper_vb": None,
    }


def write_dataset(directory, *roles):
    samples = {role: {"files": f"{role}.root", "role": role} for role in ("background", *roles)}
    (directory / "dataset.yaml").write_text(yaml.safe_dump({"samples": samples}))
    return {"dataset": directory / "dataset.yaml", "scores": "p", "conditions": "m"}


def test_default_run_compares_the_limits_of_the_joint_and_the_one_score_maps():
    plan = make_plan()
    searches = plan.searches["p_vb_vs_background"]
    assert list(plan.searches) == ["p_vb_vs_background"]
    assert list(searches) == ["cnots", "cflow", "cnots_vb", "cflow_vb"]
    assert searches["cnots"] == ("p_vb_vs_background", (0.9, 0.95, 0.99), ("vb",))
    assert searches["cflow_vb"].model_discriminant == "p_vb"
    assert plan.decorrelators["cnots_vb_uniform"].options["replica_count"] == 20
    assert "expected_limits" in {figure.name for figure in plan.pages["report"].figures}


def test_dataset_gets_a_search_for_each_signal_score_and_ddt_only_its_cut(tmp_path):
    tables = write_dataset(tmp_path, "signal") | {"scores": ["q", "t", "w"]}
    decorrelators = {
        "joint": {"method": "cnots"},
        "cut": {"method": "ddt", "scores": "w", "options": {"rejection": 0.98}},
        "plain": {"method": "quantile", "scores": "w", "options": {"replica_count": 0}},
    }
    searches = make_plan(tables=tables, decorrelators=decorrelators).searches
    assert {name: list(items) for name, items in searches.items()} == {
        "t_vs_background": ["joint"],
        "w_vs_background": ["joint", "cut"],
    }
    assert searches["w_vs_background"]["cut"] == ("w", (0.98,), ())
    assert not make_plan(tables=write_dataset(tmp_path)).searches


@pytest.mark.parametrize(
    ("sections", "expected_message"),
    [
        ({"templates": {"discriminants": "p_w"}}, "templates.discriminants: must be of p_qcd"),
        ({"templates": {"decorrelators": "other"}}, "templates.decorrelators: .*'other'"),
        ({"templates": {"signals": "qcd"}}, "templates.signals: must be of top, vb"),
        ({"exports": {"working_points": [0.9]}, "decorrelators": {"a": {"method": "cnots"}}}, "of one score"),
        ({"templates": {"unblind": True}}, "templates.unblind: requires"),
        ({"templates": {"vary": "mass=2"}}, "NAME:COLUMN=EXPR"),
        ({"templates": True, "tables": TABLES}, "templates: requires tables.dataset"),
        (
            {"templates": True, "decorrelators": {"a": {"method": "cnots", "options": {"replica_count": 0}}}},
            "templates: requires a decorrelator",
        ),
    ],
)
def test_plan_rejects_outputs_that_it_cannot_make(sections, expected_message):
    with pytest.raises(InputError, match=expected_message):
        make_plan(**sections)


@pytest.mark.parametrize(
    ("base", "fields", "expected_message"),
    [
        ({"method": "cflow"}, {}, "same method, got 'cflow'"),
        ({"options": {"target": "normal"}}, {}, "same target"),
        ({"conditions": ["mass", "pt"]}, {}, "same number of conditions"),
        ({"options": {"replica_count": 3}}, {}, "replica_count of at least"),
        ({}, {"base_model": "blind"}, "has no base itself"),
        ({}, {"base_model": "bsae"}, "must be a model file or one of base, blind"),
        ({}, {"options": {}, "blind_on": "pt"}, "blind_on requires options.blind_range"),
    ],
)
def test_plan_rejects_an_unsuitable_base_model(base, fields, expected_message):
    blind = {"method": "cnots", "options": {"blind_range": [70, 100]}, "base_model": "base"} | fields
    with pytest.raises(InputError, match=expected_message):
        make_plan(decorrelators={"base": {"method": "cnots"} | base, "blind": blind}).check_input_files()


def test_blind_fit_requires_the_data_of_a_dataset_and_is_compared_apart(tmp_path):
    decorrelators = {"a": {"method": "ddt"}, "b": {"method": "ddt", "options": {"blind_range": [70, 100]}}}
    with pytest.raises(InputError, match="blind_range: requires a sample of the role data"):
        make_plan(tables=write_dataset(tmp_path), decorrelators=decorrelators)
    plan = make_plan(tables=write_dataset(tmp_path, "data"), decorrelators=decorrelators)
    assert [plan.is_fitted_on_data(name) for name in decorrelators] == [False, True]
    assert plan.figures["scores"].result_names == ("decorrelators/a",)
    assert plan.figures["blind_scores"].result_names == ("decorrelators/b",)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"joint": False}, [".onnx", ".json.gz", ".cuts.json"]),
        ({"joint": False, "recipe": "paper"}, [".json.gz", ".cuts.json"]),
    ],
)
def test_exports_are_those_that_can_hold_the_model(options, expected):
    plan = make_plan(
        exports={"working_points": [0.99]}, decorrelators={"a": {"method": "cflow", "options": options}}
    )
    assert list_export_suffixes(plan.config, plan.decorrelators["a"]) == expected


def test_joint_map_is_exported_only_to_onnx():
    plan = make_plan(exports=True)
    assert list_export_suffixes(plan.config, plan.decorrelators["cnots"]) == [".onnx"]
