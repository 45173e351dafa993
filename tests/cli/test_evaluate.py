import json

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import uproot

import unsculpt.figures.style  # noqa: F401 -- so that each test's forked workers inherit matplotlib
from unsculpt.cli.main import main
from unsculpt.simulate.toy import toy_jets
from unsculpt.stages.example import write_nanoaod

# Signal lies below a cut on this score, and its name is special in mathtext and in HTML.
SCORE = r"$\tau$ <21>"
BACKGROUND_COUNT = 20_000
RAW_INPUTS = ("--scores", "p_vb", "--conditions", "mass")
CLASS_INPUTS = ("--scores", "p_qcd", "p_top", "p_vb", "--conditions", "mass")


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """A directory with jets.parquet, and the models `cnots` and `ddt` of its score `SCORE`."""
    directory = tmp_path_factory.mktemp("evaluate")
    jets = pd.concat([pd.DataFrame(toy_jets(BACKGROUND_COUNT, 0)), pd.DataFrame(toy_jets(3000, 2))])
    jets[SCORE] = 1 - jets["p_vb"]
    jets.to_parquet(directory / "jets.parquet")
    inputs = [
        str(directory / "jets.parquet"),
        "--scores",
        SCORE,
        "--conditions",
        "mass",
        "--where",
        "label == 0",
    ]
    assert main(["fit", *inputs, "-o", str(directory / "cnots")]) == 0
    assert (
        main(["fit", *inputs, "--method", "ddt", "--signal-side", "below", "-o", str(directory / "ddt")]) == 0
    )
    return directory


@pytest.fixture
def table_path(data_directory, monkeypatch):
    monkeypatch.chdir(data_directory)
    return data_directory / "jets.parquet"


@pytest.fixture
def without_figures(monkeypatch):
    """Skip the figures and the report, which take most of the time."""
    for name in ("save_figure", "save_report"):
        monkeypatch.setattr(f"unsculpt.stages.reporting.{name}", lambda *arguments: None)


def read_metrics(output_directory):
    return json.loads((output_directory / "metrics.json").read_text())


def get_cut(score_metrics, rejection):
    return next(cut for cut in score_metrics["cuts"] if cut["rejection"] == rejection)


def test_evaluate_reports_cuts_with_the_stated_rejection_and_efficiency(table_path, run_cli, tmp_path):
    output_directory = tmp_path / "output"
    run_cli("apply", "cnots", table_path, "-o", tmp_path / "flat.parquet")
    stdout = run_cli(
        "evaluate",
        table_path,
        "--model",
        "cnots",
        "--label",
        "label",
        "--figure-label",
        "<i>$x",
        "-o",
        output_directory,
    )

    discriminant = read_metrics(output_directory)["discriminants"][SCORE]
    raw_cut = get_cut(discriminant["raw"], 0.9)
    flat_cut = get_cut(discriminant["flat"], 0.9)
    pass_mask = pd.read_parquet(tmp_path / "flat.parquet")["tau_21_flat"].to_numpy() < flat_cut["cut"]
    assert flat_cut["direction"] == "<"
    (printed_row,) = (line for line in stdout.splitlines() if f"< {flat_cut['cut']} " in line)
    assert printed_row.split()[:3] == ["tau_21_flat", "90", "%"]
    assert pass_mask[:BACKGROUND_COUNT].mean() == pytest.approx(0.1, abs=1e-3)
    assert pass_mask[BACKGROUND_COUNT:].mean() == pytest.approx(
        flat_cut["efficiency"]["label 2"]["value"], abs=1e-3
    )
    assert raw_cut["chi2_per_ndf"]["mass"] > 20 * flat_cut["chi2_per_ndf"]["mass"]

    html = (output_directory / "report.html").read_text("utf-8")
    assert html.count('<img src="data:image/png') == len(list(output_directory.glob("*.pdf"))) == 10
    assert "Flat on these jets: 1 of 1 scores." in html


def test_evaluate_measures_raw_scores_without_model_or_label(run_cli, tmp_path):
    score_name = "FatJet_particleNet_WvsQCD"
    write_nanoaod(tmp_path / "nano.root", 20_000, 2)
    stdout = run_cli(
        "evaluate",
        tmp_path / "nano.root",
        "--scores",
        score_name,
        "--conditions",
        "FatJet_msoftdrop",
        "-o",
        tmp_path,
    )

    events = uproot.open(tmp_path / "nano.root")["Events"].arrays()
    score = ak.to_numpy(ak.flatten(events[score_name]))
    mass = ak.to_numpy(ak.flatten(events["FatJet_msoftdrop"]))
    score = score[(score >= 0) & (mass >= 0)]
    metrics = read_metrics(tmp_path)
    discriminant = metrics["discriminants"][score_name]
    assert f"20000 rows read, 20000 selected, {len(score)} could be scored" in stdout
    assert sum(metrics["background"]["counts"]) == len(score)
    assert metrics["mass"]["unit"] == "GeV"
    assert np.mean(score > get_cut(discriminant["raw"], 0.9)["cut"]) == pytest.approx(0.1, abs=1e-3)
    assert not discriminant["raw"]["flatness"]["is_flat"]
    assert discriminant["raw"]["signals"] == {}
    assert "flat" not in discriminant
    assert "_flat" not in stdout
    assert {path.stem for path in tmp_path.glob("*.png")} == {
        "sculpting",
        "pass_rate",
        "scores",
        "jsd_sculpting",
        "spurious_signal",
    }


@pytest.mark.usefixtures("without_figures")
def test_evaluate_counts_other_variables_in_the_verdict(run_cli, tmp_path):
    rng = np.random.default_rng(0)
    mass, pt, eta, noise = rng.uniform(size=(4, 5000))
    jets = {"m": 50 + 100 * mass, "pt": 400 + 100 * pt, "eta": eta, "score": (noise + eta) / 2}
    pd.DataFrame(jets | {"sparse": np.where(mass > 0.5, np.nan, pt)}).to_parquet(tmp_path / "jets.parquet")

    def evaluate_score(*arguments):
        stdout = run_cli(
            "evaluate", tmp_path / "jets.parquet", "--scores", "score", *arguments, "-o", tmp_path
        )
        flatness = read_metrics(tmp_path)["discriminants"]["score"]["raw"]["flatness"]
        return (
            list(dict.fromkeys(test["variable"] for test in flatness["tests"])),
            flatness["is_flat"],
            stdout,
        )

    assert evaluate_score("--conditions", "m", "--against", "m", "sparse")[:2] == (["m", "sparse"], True)
    assert evaluate_score("--conditions", "rho=2 * log(m / pt)", "pt")[:2] == (["rho", "pt", "m"], True)
    assert evaluate_score("--conditions", "pt", "rho=log(m * (1 + 0 * sparse) / pt)")[0] == ["pt", "rho", "m"]
    variables, is_flat, stdout = evaluate_score("--conditions", "m", "--against", "twice=2 * eta")
    assert (variables, is_flat) == (["m", "twice"], False)
    assert "twice" in next(line for line in stdout.splitlines() if line.startswith("NOT flat: score: "))


@pytest.mark.usefixtures("without_figures")
def test_evaluate_applies_its_options(table_path, run_cli, tmp_path):
    options = (
        "--range",
        50,
        200,
        "--bins",
        15,
        "--working-points",
        0.75,
        "--signal-side",
        "below",
        "--unit",
        "u",
    )
    run_cli("evaluate", table_path, *RAW_INPUTS, "--label", "label", *options, "-o", tmp_path)
    metrics = read_metrics(tmp_path)
    assert metrics["mass"] == {"name": "mass", "unit": "u", "edges": list(range(50, 201, 10))}
    cuts = metrics["discriminants"]["p_vb"]["raw"]["cuts"]
    assert [(cut["rejection"], cut["direction"]) for cut in cuts if "spectrum" in cut] == [(0.75, "<")]


@pytest.mark.usefixtures("without_figures")
@pytest.mark.parametrize(
    ("arguments", "expected_directions"),
    [
        (("--model", "ddt", "--signal-side", "below", "--score-kind", "probability"), ["<"]),
        (("--model", "cnots", "--signal-side", "below"), ["<"]),
        ((*CLASS_INPUTS, "--signal-side", "above"), ["<", ">", ">", ">", ">"]),
    ],
)
def test_evaluate_accepts_options_that_agree_with_the_model_or_the_classes(
    table_path, run_cli, tmp_path, arguments, expected_directions
):
    run_cli("evaluate", table_path, *arguments, "-o", tmp_path)
    discriminants = read_metrics(tmp_path)["discriminants"].values()
    assert [
        discriminant["raw"]["cuts"][0]["direction"] for discriminant in discriminants
    ] == expected_directions


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (
            (*RAW_INPUTS, "--range", 200, 50),
            "--range: the lower limit must be below the upper one, got 200 to 50",
        ),
        ((*RAW_INPUTS, "--range", 80, 80), "--range: the lower limit must be below the upper one"),
        ((*RAW_INPUTS, "--range", 50, "nan"), "--range: "),
        ((*RAW_INPUTS, "--range", 50, "inf"), "--range: "),
        (
            (*RAW_INPUTS, "--range", 50_000, 200_000),
            "--range: must hold at least 230 effective background jets, got 0",
        ),
        ((*RAW_INPUTS, "--range", 80, 80.3), "--range: must hold at least 230 effective background jets"),
        ((*RAW_INPUTS, "--range", 0, 450_000), "--range: must spread the background over several bins"),
        ((*RAW_INPUTS, "--against", "mass=pt"), "--against: 'mass' already names 'mass'"),
        ((*RAW_INPUTS, "--against", "log(-pt)"), "--against: 'log(-pt)' must be finite"),
        ((*RAW_INPUTS, "--bins", 1), "--bins: "),
        ((*RAW_INPUTS, "--bins", 501), "--bins: "),
        ((*RAW_INPUTS, "--working-points", 0.5, 95), "--working-points: "),
        ((*RAW_INPUTS, "--working-points", *[0.5] * 9), "--working-points: "),
        ((*RAW_INPUTS, "--figure-label", "x" * 101), "--figure-label: "),
        (
            (*RAW_INPUTS, "--label", "label / 4"),
            "--label: must be an integer, with 0 for background, got 0.5",
        ),
        ((*RAW_INPUTS, "pt", "p_top"), "--conditions: "),
        (("--model", "cnots", "--score-kind", "logit"), "--score-kind: must be 'probability'"),
        (("--model", "ddt", "--signal-side", "above"), "--signal-side: must be 'below'"),
        ((*CLASS_INPUTS, "--signal-side", "below"), "--signal-side: must be 'above'"),
        ((*RAW_INPUTS, "--label", "label + 1"), "the metrics require at least 20 effective background rows"),
        (("--scores", "p_vb"), "evaluate requires --model, or both --scores and --conditions"),
    ],
)
def test_evaluate_rejects_an_invalid_option_before_writing(
    table_path, run_cli_expecting_error, tmp_path, arguments, expected_message
):
    message = run_cli_expecting_error("evaluate", table_path, *arguments, "-o", tmp_path / "output")
    assert message.startswith(f"error: {expected_message}")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("file_name", ["metrics.json", "report.html", "scores.png", "quiver.pdf"])
def test_evaluate_does_not_replace_an_unrelated_file(
    table_path, run_cli_expecting_error, tmp_path, file_name
):
    (tmp_path / file_name).write_text("unrelated")
    assert "--force" in run_cli_expecting_error("evaluate", table_path, *RAW_INPUTS, "-o", tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {file_name: "unrelated"}
