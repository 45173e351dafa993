"""`--tie-key`, `--sentinels` and `--separate`, from the fit to every command that reads the model."""

import json

import awkward as ak
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import uproot
from scipy.special import expit

import unsculpt

ROW_COUNT = 6000


@pytest.fixture
def jets():
    rng = np.random.default_rng(0)
    mass = rng.uniform(40, 140, ROW_COUNT)
    first, second = expit(rng.normal(mass / 30 - 3, 2, (2, ROW_COUNT)))
    columns = {"mass": mass, "first": first, "second": second, "phi": rng.uniform(-3, 3, ROW_COUNT)}
    return pd.DataFrame(columns).astype(np.float32)


def write_nanoaod(path, score, mass, phi):
    fields = {"score": score, "msoftdrop": mass, "phi": phi}
    with uproot.recreate(path) as file:
        branches = {
            "FatJet": ak.zip({name: np.array(column).reshape(-1, 2) for name, column in fields.items()})
        }
        branches["FatJet"] = ak.from_regular(branches["FatJet"])
        file.mktree("Events", {"FatJet": branches["FatJet"].type.content}).extend(branches)
    return path


def list_onnx_inputs(run_cli, model_path):
    run_cli("export", model_path, "-o", model_path.with_suffix(".onnx"))
    return [item.name for item in onnxruntime.InferenceSession(model_path.with_suffix(".onnx")).get_inputs()]


@pytest.mark.parametrize("index", ["", "[1]"])
def test_fit_takes_phi_of_layout_when_ties_limit_a_cut(jets, index, run_cli, tmp_path):
    score, mass, phi = jets["first"].round(1), jets["mass"].round(-1), jets["phi"]
    path = write_nanoaod(tmp_path / "jets.root", score, mass, phi)
    flags = ["--scores", f"w=FatJet_score{index}", "--conditions", f"FatJet_msoftdrop{index}"]
    output = run_cli("fit", path, *flags, "--method", "ddt", "-o", tmp_path / "model")
    assert f"tie key: FatJet_phi{index}\n" in output
    assert "ties limit" not in output
    run_cli("apply", tmp_path / "model", path, "-o", tmp_path / "flat.parquet")
    expected = unsculpt.load(tmp_path / "model").transform(score, mass, tie_key=phi)
    actual = ak.ravel(ak.from_parquet(tmp_path / "flat.parquet")["w_flat"])
    np.testing.assert_allclose(actual, expected[1::2] if index else expected, atol=1e-6)
    assert list_onnx_inputs(run_cli, tmp_path / "model") == ["scores", "conditions", "tie_key"]


@pytest.mark.parametrize(("decimal_count", "flags"), [(1, []), (20, ["--tie-key", "FatJet_phi"])])
def test_model_has_no_tie_key_that_it_does_not_need(jets, decimal_count, flags, run_cli, tmp_path):
    path = write_nanoaod(
        tmp_path / "jets.root", jets["first"].round(decimal_count), jets["mass"], jets["phi"]
    )
    inputs = ["--scores", "FatJet_score", "--conditions", "FatJet_msoftdrop", "--method", "ddt"]
    assert "tie key" not in run_cli("fit", path, *inputs, *flags, "-o", tmp_path / "model")
    assert unsculpt.load(tmp_path / "model").metadata["inputs"]["columns"]["tie_key"] is None
    assert not unsculpt.load(tmp_path / "model").pipeline.uses_tie_key


def test_fit_reports_tie_limit_unless_it_has_a_key(jets, run_cli, tmp_path):
    jets.round({"first": 1, "mass": -1}).to_parquet(tmp_path / "jets.parquet")
    command = ["fit", tmp_path / "jets.parquet", "--scores", "first", "--conditions", "mass"]
    assert "ties limit the flatness" in run_cli(*command, "-o", tmp_path / "model")
    assert "ties limit" not in run_cli(*command, "--tie-key", "2 * phi", "-o", tmp_path / "model")


@pytest.mark.parametrize(
    ("flags", "expected"), [([], [-999, 0.25]), (["--sentinels", "-999"], [-999]), (["--sentinels"], [])]
)
def test_sentinels_flag_replaces_detection(jets, flags, expected, run_cli, tmp_path):
    jets.loc[:49, "first"] = -999
    jets.loc[50:99, "first"] = 0.25
    jets.to_parquet(tmp_path / "jets.parquet")
    inputs = ["--scores", "first", "--conditions", "mass", "--score-kind", "real", "--method", "ddt"]
    output = run_cli("fit", tmp_path / "jets.parquet", *inputs, *flags, "-o", tmp_path / "model")
    assert (f"sentinels of score column 0: {', '.join(map(str, expected))}\n" in output) == bool(expected)
    run_cli("apply", tmp_path / "model", tmp_path / "jets.parquet", "-o", tmp_path / "flat.parquet")
    assert (
        pd.read_parquet(tmp_path / "flat.parquet")["first_flat"].isna().equals(jets["first"].isin(expected))
    )


def test_separate_columns_are_not_classes(jets, run_cli, run_cli_expecting_error, tmp_path):
    jets.loc[:49, "first"] = -10
    path = tmp_path / "jets.parquet"
    jets.to_parquet(path)
    inputs = [path, "--scores", "first", "second", "--conditions", "mass"]
    for command in ("fit", "evaluate"):
        assert "--separate" in run_cli_expecting_error(command, *inputs, "-o", tmp_path / command)
    run_cli("fit", *inputs, "--separate", "-o", tmp_path / "model")
    run_cli("apply", tmp_path / "model", path, "-o", tmp_path / "flat.parquet")
    assert pd.read_parquet(tmp_path / "flat.parquet").isna().sum().tolist() == [50, 0]
    run_cli("evaluate", path, "--model", tmp_path / "model", "-o", tmp_path / "report")
    metrics = json.loads((tmp_path / "report" / "metrics.json").read_text())
    assert list(metrics["discriminants"]) == ["first", "second"]
    assert metrics["order"]["rank_correlation"] == pytest.approx({"first": 1, "second": 1})
