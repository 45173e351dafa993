"""A search that starts from a dataset file: maps in rho and pT, of the simulation and of blinded data."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import uproot
from workflow.helpers import get_dry_run_jobs, read_json_result, run_workflow

import unsculpt
from unsculpt.cli.main import main
from unsculpt.io.hdf5_tables import read_table
from unsculpt.simulate.toy import toy_jets

DATASET = """
weight: generator
samples:
  qcd: {files: "in/qcd_*.parquet", role: background, cross_section: 40}
  wboson: {files: "in/w_*.parquet", role: signal, cross_section: 0.5}
  run2018: {files: in/data.parquet, role: data}
"""
CONFIG = {
    "tables": {
        "dataset": "search.yaml",
        "scores": "w=p_vb / (p_vb + p_qcd)",
        "conditions": ["rho=log(mass**2 / pt**2)", "pt"],
        "unit": "GeV",
        "files_per_job": 1,
    },
    "selection": {"min_mass": 30},
    "decorrelators": {
        "cdf": {"method": "quantile", "options": {"replica_count": 4}},
        "sidebands": {
            "method": "quantile",
            "options": {"replica_count": 0, "blind_range": [70, 100]},
            "blind_on": "mass",
            "base_model": "cdf",
        },
    },
    "templates": {"bins": 8, "rejections": [0.9]},
    "metrics": {"bins": 20, "bootstraps": 20},
    "figures": {"dpi": 40},
}
SEARCH_DIRECTORY = "results/templates/cdf/w/0.9"
TARGETS = (
    "results/metrics.json",
    "results/figures/expected_limits.png",
    "results/exports/cdf.json.gz",
    "results/friends/cdf/w_0.parquet",
)


def write_jets(path, jet_count, label, seed):
    pd.DataFrame(toy_jets(jet_count, label, seed)).assign(generator=1.0 + seed).to_parquet(path)


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("search")
    (directory / "in").mkdir()
    samples = {"qcd_0": (5000, 0), "qcd_1": (5000, 0), "w_0": (500, 2), "data": (6000, 0)}
    for seed, (name, (jet_count, label)) in enumerate(samples.items()):
        write_jets(directory / f"in/{name}.parquet", jet_count, label, seed)
    (directory / "search.yaml").write_text(DATASET)
    run_workflow(directory, CONFIG, *TARGETS)
    return directory


def test_friend_tree_is_the_model_applied_to_the_original_file(run_directory):
    jets = pd.read_parquet(run_directory / "in/w_0.parquet")
    model = unsculpt.load(run_directory / "results/models/decorrelators/cdf.safetensors")
    conditions = np.column_stack([np.log(jets.mass**2 / jets.pt**2), jets.pt])
    friend = pd.read_parquet(run_directory / "results/friends/cdf/w_0.parquet")
    assert friend.w_flat.notna().mean() > 0.9
    np.testing.assert_allclose(
        friend.w_flat, model.transform(jets.p_vb / (jets.p_vb + jets.p_qcd), conditions)
    )


def test_scattered_templates_equal_those_of_the_command(run_directory, tmp_path):
    low, high = read_json_result(run_directory, "templates/mass_range.json")["mass_range"]
    arguments = [run_directory / "search.yaml", "--mass", "mass", "--range", low, high, "--bins", 8]
    arguments += ["--model", run_directory / "results/models/decorrelators/cdf.safetensors"]
    main(
        ["templates", *map(str, arguments), "--rejection", "0.9", "--where", "mass > 30", "-o", str(tmp_path)]
    )
    with (
        uproot.open(run_directory / SEARCH_DIRECTORY / "templates.root") as templates,
        uproot.open(tmp_path / "templates.root") as expected,
    ):
        for name in ("pass/qcd", "fail/qcd", "pass/wboson"):
            np.testing.assert_allclose(templates[name].values(), expected[name].values())
    (limits,) = read_json_result(run_directory, "metrics.json")["limits_w"]["cdf"]
    expected_limit = json.loads((tmp_path / "limits.json").read_text())["limits"]["with_map_uncertainty"]
    assert limits["limits"]["with_map_uncertainty"]["expected"] == pytest.approx(
        expected_limit["expected"], 1e-3
    )


def test_rho_axis_has_its_name_and_no_unit(run_directory):
    axis = read_json_result(run_directory, "metrics/decorrelators/cdf.json")["mass"]
    assert (axis["name"], axis["unit"]) == ("rho", None)


def test_blind_fit_reads_the_sidebands_of_the_data(run_directory):
    mass = read_table(run_directory / "results/scores/data_fit.h5")["against:mass"]
    assert np.isin(mass, pd.read_parquet(run_directory / "in/data.parquet").mass).all()
    assert mass.min() > 30
    model = unsculpt.load(run_directory / "results/models/decorrelators/sidebands.safetensors")
    report = model.report
    row_count = report.rows_fitted + report.rows_held_out + sum(report.rows_left_out.values())
    assert row_count == np.count_nonzero((mass < 70) | (mass > 100))
    assert model.metadata["inputs"]["blind_on"] == "mass"
    window = read_json_result(run_directory, "metrics/decorrelators/sidebands.json")["blind_window"]
    assert window == {"variable": "mass", "low": 70, "high": 100}


def test_added_signal_file_reruns_only_its_jobs_and_the_merges(run_directory, tmp_path):
    shutil.copytree(run_directory, tmp_path, dirs_exist_ok=True)
    write_jets(tmp_path / "in/w_1.parquet", 500, 2, seed=9)
    (tmp_path / "search.yaml").write_text(
        DATASET.replace('"in/w_*.parquet"', "[in/w_1.parquet, in/w_0.parquet]")
    )
    jobs = get_dry_run_jobs(tmp_path, CONFIG, *TARGETS, "results/friends/cdf/w_1.parquet")
    (group,) = {job.rpartition("/")[2] for job in jobs if job.startswith("import_tables")}
    assert not (tmp_path / "results/groups" / group).exists()
    assert jobs == {
        *(f"{rule}/{group}" for rule in ("import_tables", "friend_trees/cdf", "fill_templates/cdf/w")),
        *("merge_tables/test", "merge_tables/data_test", "measure/cdf", "measure/sidebands"),
        *("search/cdf/w", "collect_limits/w", "collect_metrics", "figure/expected_limits"),
    }


def test_default_target_has_every_friend_tree_export_and_search(run_directory):
    decorrelators = CONFIG["decorrelators"] | {"cut": {"method": "ddt", "options": {"rejection": 0.98}}}
    jobs = get_dry_run_jobs(run_directory, CONFIG | {"decorrelators": decorrelators})
    assert {job for job in jobs if job.startswith("search/")} == {"search/cut/w/0.98"}
    assert sum(job.startswith("friend_trees/sidebands/") for job in jobs) == 4
    assert {"export/cdf.onnx", "export/sidebands.json.gz", "figure/pass_fail_spectra"} <= jobs
