"""The commands on a dataset file, with friends."""

import json
import shlex

import numpy as np
import pytest

from unsculpt.io.files import write_chunks
from unsculpt.simulate.toy import toy_jets

DATASET = """
weight: genWeight
luminosity: 10
samples:
  qcd: {files: [jets/qcd_*.root], role: background, cross_section: 3}
  wboson: {files: [jets/w.root], role: signal, cross_section: 0.5}
  run2018: {files: [jets/data.root], role: data}
"""
JET_COUNT = 1000
INPUTS = ["dataset.yaml", "--friend", "scores", "--scores", "p_vb", "--conditions", "mass"]


@pytest.fixture(autouse=True)
def write_dataset(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "dataset.yaml").write_text(DATASET)
    for seed, (name, label) in enumerate({"qcd_0": 0, "qcd_1": 0, "w": 2, "data": 0}.items()):
        jets = toy_jets(JET_COUNT, label, seed)
        weights = {} if name == "data" else {"genWeight": np.full(JET_COUNT, 7.0)}
        with write_chunks(tmp_path / "jets" / f"{name}.root", "Events") as append_rows:
            append_rows({"mass": jets["mass"]} | weights, None)
        with write_chunks(tmp_path / "scores" / f"{name}.parquet") as append_rows:
            append_rows({"p_vb": jets["p_vb"]}, None)


def test_fit_reads_only_the_background(run_cli):
    stdout = run_cli("fit", *INPUTS, "--where", "-1e9<-mass<0", "--method", "ddt", "-o", "model")
    assert f"rows read: {2 * JET_COUNT}\n" in stdout


@pytest.mark.parametrize("output", ["dataset.yaml", "jets/data.root", "scores/w.parquet"])
def test_fit_never_overwrites_a_file_of_the_dataset(output, run_cli_expecting_error):
    assert "is one of the inputs" in run_cli_expecting_error("fit", *INPUTS, "--force", "-o", output)


def test_inspect_prints_yields_and_suggests_a_fit_of_the_dataset(run_cli):
    lines = run_cli("inspect", "dataset.yaml", "--friend", "scores").splitlines()
    assert [line.split() for line in lines[2:5]] == [
        ["qcd", "background", "2", "2000", "30000"],
        ["wboson", "signal", "1", "1000", "5000"],
        ["run2018", "data", "1", "1000", "1000"],
    ]
    assert shlex.split(lines[-1]) == ["unsculpt", "fit", *INPUTS, "-o", "model.safetensors"]


def test_evaluate_names_the_signal_after_its_sample(run_cli, tmp_path, monkeypatch):
    monkeypatch.setattr("unsculpt.stages.evaluation._plan_figures", lambda result: [])
    assert f"{3 * JET_COUNT} rows read" in run_cli("evaluate", *INPUTS, "-o", "report")
    metrics = json.loads((tmp_path / "report" / "metrics.json").read_text())
    assert list(metrics["discriminants"]["p_vb"]["auc_against_mass"]) == ["wboson"]
