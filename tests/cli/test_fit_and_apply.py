import shlex

import awkward as ak
import h5py
import numpy as np
import pandas as pd
import pytest
import uproot
from helpers import compute_chi2_per_ndf, make_toy_jets

import unsculpt
from unsculpt.cli.main import main
from unsculpt.simulate.toy import toy_jets
from unsculpt.stages.example import write_nanoaod

SCORE = "FatJet_particleNet_WvsQCD"
MASS = "FatJet_msoftdrop"
INPUTS = f"--scores {SCORE} --conditions {MASS}"


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """Three NanoAOD files, a model fitted on the first two, and some invalid inputs."""
    directory = tmp_path_factory.mktemp("nanoaod")
    for seed in range(3):
        write_nanoaod(directory / f"{seed}.root", 20_000, seed)
    paths = [str(directory / name) for name in ("0.root", "1.root")]
    assert (
        main(["fit", *paths, *INPUTS.split(), "--weight", "genWeight", "-o", str(directory / "model")]) == 0
    )
    (directory / "truncated.root").write_bytes((directory / "0.root").read_bytes()[:100_000])
    pd.DataFrame({SCORE: [0.5], MASS: [80.0]}).to_csv(directory / "not_jagged.csv")
    pd.DataFrame({SCORE: [0.5]}).to_csv(directory / "no_mass.csv")
    return directory


@pytest.fixture(autouse=True)
def _work_in_temporary_directory(data_directory, tmp_path, monkeypatch):
    for path in data_directory.iterdir():
        (tmp_path / path.name).symlink_to(path)
    monkeypatch.chdir(tmp_path)


def to_flat_array(jagged):
    return ak.to_numpy(ak.flatten(jagged))


def test_fit_summary_accounts_for_every_row(run_cli):
    events = uproot.open("0.root:Events").arrays()
    selected_mask = to_flat_array(events.FatJet_pt) > 470
    score_mask = to_flat_array(events[SCORE]) != -10
    mass_mask = to_flat_array(events[MASS]) != -1
    stdout = run_cli("fit", "0.root", *INPUTS.split(), "--where", "FatJet_pt > 470", "-o", "new_model")
    assert "rows read: 20000" in stdout
    assert f"failing the selection: {(~selected_mask).sum()}" in stdout
    assert f"invalid score: {(selected_mask & ~score_mask).sum()}" in stdout
    assert f"invalid condition: {(selected_mask & score_mask & ~mass_mask).sum()}" in stdout
    assert f"{unsculpt.load('new_model').report.chi2_after:.2f} after" in stdout


def test_apply_writes_aligned_flat_friend_tree(run_cli):
    run_cli("apply", "model", "2.root", "-o", "friend.root")
    friend = uproot.open("friend.root")
    events = uproot.open("2.root:Events").arrays()
    assert friend.classnames() == {"Events;1": "TTree"}
    jagged_flat = friend["Events"][f"{SCORE}_flat"].array()
    assert ak.num(jagged_flat).tolist() == ak.num(events[SCORE]).tolist()
    flat = to_flat_array(jagged_flat)
    score = to_flat_array(events[SCORE])
    mass = to_flat_array(events[MASS])
    np.testing.assert_array_equal(flat, unsculpt.load("model").transform(score, mass))
    np.testing.assert_array_equal(np.isnan(flat), (score == -10) | (mass == -1))
    assert compute_chi2_per_ndf(flat[np.isfinite(flat)], mass[np.isfinite(flat)]) < 2.5


def test_apply_keeps_row_order_in_every_format(run_cli):
    for name in ("flat.root", "flat.h5", "flat.parquet", "flat.csv.gz"):
        run_cli("apply", "model", "2.root", "-o", name)
    column = f"{SCORE}_flat"
    expected = uproot.open("flat.root:Events")[column].array()
    with h5py.File("flat.h5") as file:
        np.testing.assert_array_equal(np.concatenate(file[column][:]), ak.flatten(expected))
    np.testing.assert_equal(ak.from_parquet("flat.parquet")[column].tolist(), expected.tolist())
    frame = pd.read_csv("flat.csv.gz", engine="pyarrow")
    np.testing.assert_array_equal(frame[column], ak.flatten(expected))
    np.testing.assert_array_equal(frame["entry"], np.repeat(np.arange(len(expected)), ak.num(expected)))


@pytest.mark.parametrize("selection", ["pt > 0", "mass > 0 & p_vb > 0"], ids=["fitted", "not fitted"])
def test_apply_masks_sentinels_inside_formula(selection, run_cli):
    jets = pd.DataFrame(toy_jets(3000))
    jets.loc[:99, ["p_vb", "p_qcd"]] = -10
    jets.loc[100:199, "mass"] = -1
    jets.to_parquet("jets.parquet")
    inputs = "--scores", "ratio=p_vb / (p_vb + p_qcd)", "--conditions", "mass**2"
    run_cli("fit", "jets.parquet", *inputs, "--where", selection, "-o", "ratio_model")
    run_cli("apply", "ratio_model", "jets.parquet", "-o", "flat.parquet")
    assert pd.read_parquet("flat.parquet")["ratio_flat"].isna().tolist() == [True] * 200 + [False] * 2800


def test_apply_rejects_mev_for_model_in_gev(run_cli, run_cli_expecting_error):
    scores, mass = make_toy_jets(500, one_score=True)
    pd.DataFrame({"s": scores, "m": 1000 * mass}).to_csv("mev.csv")
    arguments = shlex.split("apply model mev.csv -o flat.h5 --scores s --conditions")
    assert "with / 1000" in run_cli_expecting_error(*arguments, "m")
    assert "500 rows, of which 0 cannot" in run_cli(*arguments, "m / 1000")


def test_fit_rejects_files_in_gev_and_mev(run_cli_expecting_error):
    scores, mass = make_toy_jets(2000, one_score=True)
    pd.DataFrame({"s": scores, "m": mass}).to_parquet("gev.parquet")
    pd.DataFrame({"s": scores, "m": 1000 * mass}).to_parquet("mev.parquet")
    message = run_cli_expecting_error(
        *shlex.split("fit gev.parquet mev.parquet --scores s --conditions m -o new")
    )
    assert all(word in message for word in ("'m'", "gev.parquet", "mev.parquet", "MeV"))


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        (f"fit 0.root --scores {SCORE[:-1]} --conditions {MASS} -o new", f"did you mean '{SCORE}'"),
        (f"fit 0.root {INPUTS} --where 'FatJet_pt < 0' -o new", "keeps none of 20000"),
        (f"fit 0.root no_mass.csv {INPUTS} -o new", f"no_mass.csv has no column '{MASS}'"),
        (f"fit 0.root not_jagged.csv {INPUTS} -o new", "single values in"),
        (f"fit 0.root 0.root {INPUTS} -o new", "twice"),
        (f"fit 0.root {INPUTS} --tree events -o new", "did you mean 'Events'"),
        (f"fit 0.root {INPUTS} --rejection 0.9 -o new", "--rejection does not apply"),
        (f"fit 0.root {INPUTS} --method ddt --rejection 95 -o new", "--rejection: "),
        (f"fit 0.root {INPUTS} --seed -1 -o new", "--seed: "),
        (f"fit 0.root {INPUTS} --steps 100 -o new", "--steps: "),
        (f"fit 0.root {INPUTS} --method quantile --steps 100 -o new", "--steps does not apply"),
        ("apply model truncated.root -o flat.root", "truncated.root"),
        ("apply 0.root 0.root -o flat.root", "not an unsculpt model"),
        ("apply model 0.root -o flat.txt", "must end in"),
    ],
)
def test_invalid_input_gives_one_message_and_no_output(command, expected_message, run_cli_expecting_error):
    assert expected_message in run_cli_expecting_error(*shlex.split(command))


@pytest.mark.parametrize(
    ("file_name", "score", "mass", "units_per_gev"),
    [
        ("nano_tt_v12.root", "FatJet_particleNet_XbbVsQCD", MASS, 1),
        ("pfnano.root", SCORE, MASS, 1),
        ("pfnano_rntuple.root", SCORE, MASS, 1),
        ("nano_dimuon.root", "FatJet_deepTag_WvsQCD", MASS, 1),
        ("nano_dy.root", "FatJet_deepTag_WvsQCD", MASS, 1),
        ("nano_dy_empty.root", "FatJet_deepTag_WvsQCD", MASS, 1),
        (
            "PHYSLITE_example.root",
            "AnalysisLargeRJetsAuxDyn.GN2Xv01_phbb",
            "AnalysisLargeRJetsAuxDyn.m",
            1000,
        ),
    ],
)
def test_apply_on_real_file_agrees_with_uproot(
    file_name, score, mass, units_per_gev, real_data_directory, run_cli, run_cli_expecting_error
):
    path = real_data_directory / file_name
    arguments = "apply", "model", path, "-o", "friend.root", "--scores", score, "--conditions"
    if units_per_gev > 1:
        assert "is in GeV in the model, but in MeV in" in run_cli_expecting_error(*arguments, mass)
    run_cli(*arguments, f"{mass} / {units_per_gev}")
    friend = uproot.open("friend.root")
    (tree,) = friend.keys(cycle=False)
    flat = friend[tree][f"{score}_flat"].array()
    scores = uproot.open(path)[tree][score].array()
    masses = to_flat_array(uproot.open(path)[tree][mass].array()).astype(float) / units_per_gev
    assert ak.num(flat).tolist() == ak.num(scores).tolist()
    np.testing.assert_array_equal(
        ak.flatten(flat), unsculpt.load("model").transform(to_flat_array(scores), masses)
    )
