import re
import shlex
from pathlib import Path

import awkward as ak
import h5py
import numpy as np
import pandas as pd
import pytest

from unsculpt import load_fit
from unsculpt.splot.toy import toy_candidates

COMMAND = ("sweights", "data.csv", "--mass", "m", "-o", "weights.h5")


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    toy = toy_candidates(20_000)
    frame = pd.DataFrame(
        {"m": toy.mass, "x": toy.features[:, 0], "y": toy.features[:, 5], "label": toy.label}
    )
    frame.to_csv("data.csv", index=False)
    return frame


def read_weights(path="weights.h5"):
    with h5py.File(path) as file:
        return {name: column[:] for name, column in file.items()}


def parse_signal_mean(stdout):
    return tuple(map(float, re.search(r"signal mean (\S+) \+- ([^\s;]+)", stdout).groups()))


def test_sweights_writes_one_row_per_input_row(table, run_cli):
    flags = "--range 0.1 0.9 --where 'y > -1' --signal gaussian --background exponential --plot fit.pdf"
    features = "--features", "x", "bad=x + abs(m - 0.5) * 4"
    stdout = run_cli(*COMMAND, *shlex.split(flags), *features, "--save-fit", "fit.json")
    weights = read_weights()
    fitted_mask = table.eval("0.1 <= m <= 0.9 and y > -1")
    assert set(weights) == {"sweight_signal", "sweight_background"}
    np.testing.assert_array_equal(np.isfinite(weights["sweight_signal"]), fitted_mask)
    assert np.nansum(weights["sweight_signal"]) == pytest.approx(table["label"][fitted_mask].sum(), rel=0.05)
    assert "feature x: passes" in stdout
    assert "feature bad: DEPENDS" in stdout
    assert all(
        Path(name).read_bytes().startswith(b"%PDF") for name in ("fit.pdf", "fit_x.pdf", "fit_bad.pdf")
    )

    run_cli(*COMMAND, "--fit", "fit.json")
    np.testing.assert_allclose(
        read_weights()["sweight_signal"][fitted_mask], weights["sweight_signal"][fitted_mask]
    )


def test_sweights_keeps_jagged_shape_under_selection(table, run_cli):
    counts = np.tile([0, 1, 3], len(table) // 4)
    columns = {name: ak.unflatten(table[name].to_numpy(), counts) for name in "my"}
    ak.to_parquet(ak.Array(columns | {"event": np.arange(len(counts))}), "jagged.parquet")
    flags = shlex.split("--mass m --range 0 1 --where 'y > 0'")
    run_cli("sweights", "jagged.parquet", *flags, "--keep", "event", "-o", "jagged_weights.parquet")
    run_cli("sweights", "data.csv", *flags, "-o", "weights.h5")
    jagged_weights = ak.from_parquet("jagged_weights.parquet")["sweight_signal"]
    assert ak.from_parquet("jagged_weights.parquet")["event"][:3].tolist() == [[], [1], [2, 2, 2]]
    assert ak.num(jagged_weights).tolist() == counts.tolist()
    np.testing.assert_allclose(ak.to_numpy(ak.flatten(jagged_weights)), read_weights()["sweight_signal"])


def test_sweights_uses_template_file_and_event_weights(table, run_cli):
    flags = "--range 0 1 --weight '2 + 0 * x' --signal template:data.csv --template-where 'label == 1'"
    run_cli(*COMMAND, *shlex.split(flags))
    assert read_weights()["sweight_signal"].sum() == pytest.approx(2 * table["label"].sum(), rel=0.05)


@pytest.mark.parametrize(
    ("feature", "sentinel"),
    [("x", -999), ("abs(x) + y", -999), ("x**2", 9999), ("flag", -999), ("count", -99)],
)
def test_sweights_excludes_sentinels_from_feature(feature, sentinel, table, run_cli):
    table["flag"] = (table["x"] > 0).astype(int)
    table["count"] = (3 * table["x"]).abs().astype(int)
    missing_mask = np.arange(len(table)) % 50 == 0
    columns = ["x", "flag", "count"]
    table.loc[missing_mask, columns] = sentinel
    table.to_csv("data.csv", index=False)
    stdout = run_cli(*COMMAND, "--range", 0, 1, "--features", feature)
    mean, error = parse_signal_mean(stdout)
    assert mean == pytest.approx(table[~missing_mask].query("label == 1").eval(feature).mean(), abs=3 * error)
    assert error < 0.1
    assert f"{missing_mask.sum()} candidates excluded" in stdout
    # A missing feature does not remove the candidate from the fit.
    assert np.isfinite(read_weights()["sweight_signal"]).all()


def test_sweights_excludes_sentinels_from_mass_formula(table, run_cli):
    table["m0"] = 2.0 + table["y"] / 100
    table["m1"] = table["m0"] + table["m"]
    table.loc[:199, ["m0", "m1"]] = -999
    table.to_csv("data.csv", index=False)
    run_cli("sweights", "data.csv", "--mass", "m1 - m0", "--range", 0, 1, "-o", "weights.h5")
    np.testing.assert_array_equal(np.isnan(read_weights()["sweight_signal"]), table.index < 200)


@pytest.mark.parametrize(
    ("flags", "expected_message"),
    [
        ("--range 5 6", "is empty"),
        ("--range 1 0", "--range: the lower limit"),
        ("--range 0 inf", "--range: "),
        ("--range 0 1 --signal exponential", "indistinguishable"),
        ("--range 0 1 --where 'x > 99'", "keeps none"),
        ("--range 0 1 --features z", "no column 'z'"),
        ("--range 0 1 --degree 2", "degree"),
        ("--range 0 1 --method cows --degree -1", "--degree: "),
        ("--range 0 1 --template-weight x", "--template-weight: "),
        ("", "--range"),
        ("--range 0 1 --fix signal.mean", "--fix takes NAME=VALUE"),
        ("--range 0 1 --fix signal.mean=x", "--fix: signal.mean: "),
        ("--range 0 1 --fix mean=0.5", "--fix: the fit has no parameter 'mean'"),
        ("--range 0 1 --fix signal.mean=0.5 --fix signal.mean=0.6", "names signal.mean twice"),
        ("--range 0 1 --limit signal.mean=0.5", "--limit takes NAME=LO,HI"),
        ("--range 0 1 --constrain signal.mean=0.5,-1", "--constrain: signal.mean: "),
        ("--range 0 1 --tie signal.sigma=m", "--tie: signal.sigma: "),
        ("--range 0 1 --exclude 2 3", "--exclude: "),
        ("--range 0 1 --shape-from signal=missing.json", "missing.json: no such file"),
        ("--range 0 1 --keep z", "no column 'z'"),
        ("--fit fit.json --fix signal.mean=0.5", "omit --fix"),
        ("--range 0 1 --where 'label == 0'", "fix or constrain signal.mean and signal.sigma"),
    ],
)
def test_sweights_error_writes_no_weights(flags, expected_message, run_cli_expecting_error):
    assert expected_message in run_cli_expecting_error(*COMMAND, *shlex.split(flags))


def test_sweights_applies_parameter_flags_and_shape_of_simulation(table, run_cli, run_cli_expecting_error):
    flags = "--range 0 1 --where 'label == 1' --signal crystal_ball --background none --save-fit peak.json"
    run_cli(*COMMAND, *shlex.split(flags))
    assert load_fit("peak.json").names == ("signal",)
    flags = (
        "--range 0 1 --shape-from signal=peak.json --exclude 0.1 0.15 --exclude 0.8 0.9 --save-fit fit.json "
        "--component other=gaussian --fix other.mean=0.25 --tie 'other.sigma=signal.sigma / 2' "
        "--limit signal.sigma=0.09,inf --constrain background.slope=-2,0.01"
    )
    run_cli(*COMMAND, *shlex.split(flags))
    parameters = load_fit("fit.json").parameters
    assert parameters["signal"]["alpha"] == (load_fit("peak.json").parameters["signal"]["alpha"].value, 0)
    assert [estimate.value for estimate in parameters["other"].values()] == pytest.approx(
        [0.25, 0.045], rel=1e-3
    )
    assert parameters["background"]["slope"] == pytest.approx((-2, 0.01), abs=0.015)
    excluded_mask = table.eval("0.1 <= m <= 0.15 or 0.8 <= m <= 0.9")
    np.testing.assert_array_equal(np.isnan(read_weights()["sweight_other"]), excluded_mask)
    flags = shlex.split("--range 0 1 --signal voigtian --shape-from signal=peak.json -o other.h5")
    assert "the stored one is crystal_ball" in run_cli_expecting_error(*COMMAND, *flags)


def test_sweights_joins_files_or_writes_one_output_for_each(table, run_cli):
    table["event"] = 2**60 + table.index
    table[:5000].to_parquet("first.parquet")
    table[5000:].to_parquet("second.parquet", index=False)
    flags = shlex.split("--mass m --range 0 1 --where 'y > 0'")
    run_cli("sweights", "data.csv", *flags, "-o", "weights.h5")
    command = "sweights", "first.parquet", "second.parquet", *flags, "--keep", "event", "x", "twice=2 * y"
    for output in ("joined.parquet", "joined.parquet", "outputs"):
        run_cli(*command, "-o", output)
    joined = pd.read_parquet("joined.parquet")
    np.testing.assert_allclose(joined["sweight_signal"], read_weights()["sweight_signal"], atol=1e-6)
    pd.testing.assert_frame_equal(joined[["event", "x"]], table[["event", "x"]], check_exact=True)
    np.testing.assert_array_equal(joined["twice"], 2 * table["y"])
    parts = [pd.read_parquet(f"outputs/{name}.parquet") for name in ("first", "second")]
    assert len(parts[0]) == 5000
    pd.testing.assert_frame_equal(pd.concat(parts, ignore_index=True), joined)


def test_sweights_does_not_replace_table_of_kept_columns_alone(table, run_cli_expecting_error):
    table[["x"]].to_csv("mine.csv", index=False)
    assert "exists" in run_cli_expecting_error(*COMMAND, "--range", 0, 1, "--keep", "x", "-o", "mine.csv")


def test_sweights_fits_data_of_dataset_with_template_of_its_simulation(table, run_cli):
    simulation = toy_candidates(20_000, signal_share=1, seed=1)
    pd.DataFrame({"m": simulation.mass - 0.02}).to_csv("simulation.csv", index=False)
    samples = "{run: {files: data.csv, role: data}, peak: {files: simulation.csv, role: signal}}"
    Path("dataset.yaml").write_text(f"samples: {samples}")
    flags = "--mass m --range 0 1 --signal morphed_template:dataset.yaml --save-fit fit.json -o weights.h5"
    run_cli("sweights", "dataset.yaml", *shlex.split(flags))
    assert len(read_weights()["sweight_signal"]) == len(table)
    assert read_weights()["sweight_signal"].sum() == pytest.approx(table["label"].sum(), rel=0.05)
    assert load_fit("fit.json").parameters["signal"]["shift"].value == pytest.approx(0.02, abs=0.005)


def test_sweights_reproduces_real_d0_peak(real_data_directory, run_cli):
    path = real_data_directory / "lhcb_D0_Kpi.csv.gz"
    command = "sweights", path, *shlex.split("--mass mass --range 1815 1915 -o weights.h5")
    stdout = run_cli(*command, "--features", "decaytime", "pt", "ipchi2")
    assert np.nansum(read_weights()["sweight_signal"]) == pytest.approx(21_385, abs=272 / 5)
    assert stdout.count(": passes") == 3
    assert "POOR" in stdout
    stdout = run_cli(*command, "--where", "ipchi2 < 13 and pt > 2635.66", "--features", "decaytime - 0.15")
    assert np.nansum(read_weights()["sweight_signal"]) == pytest.approx(18_298, abs=209 / 5)
    assert parse_signal_mean(stdout) == pytest.approx((0.4197, 0.0041), abs=2e-4)


def test_sweights_reproduces_real_phi_peak(real_data_directory, run_cli):
    flags = shlex.split("--mass M --range 0.9 1.13 -o weights.h5 --save-fit fit.json")
    feature = "dR=hypot(eta1 - eta2, delta_phi(phi1, phi2))"
    stdout = run_cli("sweights", real_data_directory / "cms_phi_mumu.csv", *flags, "--features", feature)
    assert load_fit("fit.json").yields["signal"] == pytest.approx((1458, 67), abs=67 / 5)
    assert "feature dR: DEPENDS" in stdout
