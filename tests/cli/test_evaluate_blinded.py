"""`evaluate` with a model that was fitted on sidebands."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import make_toy_jets

import unsculpt.figures.style  # noqa: F401 -- so that each test's forked workers inherit matplotlib
from unsculpt import QuantileMap
from unsculpt.datasets.columns import Columns
from unsculpt.datasets.input_schema import InputSchema
from unsculpt.evaluation.options import EvaluationSettings
from unsculpt.metrics.options import MetricsOptions
from unsculpt.simulate.toy import toy_jets
from unsculpt.stages.evaluation import write_metrics

WINDOW = (70, 100)
DATA = pd.DataFrame(toy_jets(20_000, 0, 1))[["p_vb", "mass", "pt", "label"]].assign(weight=1.0)
SIGNAL = pd.DataFrame(toy_jets(2000, 2, 1))[["p_vb", "mass", "pt", "label"]].assign(weight=1.0)
SIDEBAND_COUNT = int((~DATA["mass"].between(*WINDOW)).sum())


def save_model(model, path, conditions=("mass",), blind_on=None):
    schema = InputSchema(columns=Columns(scores=("p_vb",), conditions=conditions), blind_on=blind_on)
    model.metadata.update(schema.to_metadata())
    model.save(path)


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    """The models `corrected`, with a base model; `gap`, without; and `pt`, whose condition is not blinded."""
    directory = tmp_path_factory.mktemp("blinded")
    score, conditions = make_toy_jets(60_000, seed=2, one_score=True, with_pt=True)
    mass, pt = conditions.T
    base_model = QuantileMap().fit(*make_toy_jets(60_000, one_score=True))
    save_model(
        QuantileMap(blind_range=WINDOW).fit(score, mass, base_model=base_model), directory / "corrected"
    )
    save_model(QuantileMap(blind_range=WINDOW).fit(score, mass), directory / "gap")
    pt_model = QuantileMap(blind_range=WINDOW).fit(score[:5000], pt[:5000], blind_values=mass[:5000])
    pt_model.save(directory / "arrays")
    save_model(pt_model, directory / "pt", ("pt",), "mass")
    return directory


@pytest.fixture
def evaluate_tables(model_directory, run_cli, tmp_path, monkeypatch):
    """A function that writes tables by name, evaluates `inputs`, and returns stdout and the metrics."""
    for name in ("save_figure", "save_report"):
        monkeypatch.setattr(f"unsculpt.stages.reporting.{name}", lambda *arguments: None)
    monkeypatch.chdir(tmp_path)

    def run_evaluation(model_name, *arguments, inputs=None, **tables):
        for name, table in tables.items():
            table.to_parquet(f"{name}.parquet")
        inputs = inputs or [f"{name}.parquet" for name in tables]
        stdout = run_cli(
            "evaluate", *inputs, "--model", model_directory / model_name, *arguments, "-o", "check"
        )
        return stdout, json.loads((tmp_path / "check" / "metrics.json").read_text())

    return run_evaluation


def replace_window(table):
    """Return `table` with other rows inside the window, and more of them, at other indices."""
    rng = np.random.default_rng(0)
    sidebands = table[~table["mass"].between(*WINDOW)]
    columns = {
        "p_vb": [-10, np.nan, 1, 0.999],
        "mass": [*WINDOW, 85, np.nan],
        "pt": [-999, 5e5],
        "label": [0, 2, 0.5],
        "weight": [np.nan, -3, 1e6],
    }
    window = pd.DataFrame({name: rng.choice(values, 30_000) for name, values in columns.items()})
    return pd.concat([window, sidebands]).astype(dict(table.dtypes) | {"label": float})


@pytest.mark.parametrize(("model_name", "max_row_count"), [("corrected", 5000), ("pt", 500_000)])
def test_rows_inside_the_window_have_no_effect(evaluate_tables, monkeypatch, model_name, max_row_count):
    monkeypatch.setattr("unsculpt.datasets.subsample.MAX_BACKGROUND_ROW_COUNT", max_row_count)
    arguments = ("--label", "label", "--weight", "weight", "--where", "pt > 0", "--against", "pt")
    stdout, metrics = evaluate_tables(model_name, *arguments, data=DATA, signal=SIGNAL)
    assert (stdout, metrics) == evaluate_tables(
        model_name, *arguments, data=replace_window(DATA), signal=SIGNAL
    )
    assert metrics["blind_window"] == {"variable": "mass", "low": 70, "high": 100}
    assert metrics["rows"]["read"] == SIDEBAND_COUNT + len(SIGNAL)
    assert "Blinded: the data with 70 <= mass <= 100" in stdout


def test_verdict_and_scan_work_on_the_sidebands(evaluate_tables):
    flat = evaluate_tables("corrected", data=DATA)[1]["discriminants"]["p_vb"]["flat"]
    assert flat["flatness"]["is_flat"]
    for test in flat["flatness"]["tests"]:
        assert not pd.Series(test["positions"]).between(*WINDOW).any()
    scan = pd.DataFrame({key: flat["search"]["spurious"][key] for key in ("mass", "pull")})
    assert scan["pull"][scan["mass"].between(*WINDOW)].isna().all()
    assert scan["pull"].count() > 15
    assert scan["pull"].abs().max() < 3.5

    bump_mask = DATA["mass"].between(135, 165) & (DATA.index % 15 == 0)
    sculpted = DATA.assign(p_vb=DATA["p_vb"].mask(bump_mask, DATA["p_vb"].quantile(0.999)))
    flat = evaluate_tables("gap", data=sculpted)[1]["discriminants"]["p_vb"]["flat"]
    assert not flat["flatness"]["is_flat"]
    assert flat["search"]["spurious"]["largest"] > 5


def test_figures_and_report_do_not_depend_on_the_window(model_directory, run_cli, tmp_path):
    contents = []
    for table in (DATA, replace_window(DATA)):
        table.to_parquet(tmp_path / "data.parquet")
        run_cli(
            "evaluate",
            tmp_path / "data.parquet",
            "--model",
            model_directory / "gap",
            "-o",
            tmp_path / "check",
        )
        contents.append({path.name: path.read_bytes() for path in (tmp_path / "check").iterdir()})
    assert contents[0] == contents[1]
    assert b"Blinded: the data with 70" in contents[0]["report.html"]


def test_unblind_shows_the_window_and_a_gap_is_unscored(evaluate_tables):
    stdout, metrics = evaluate_tables("corrected", "--unblind", data=DATA)
    assert "blind_window" not in metrics
    assert stdout.startswith(f"{len(DATA)} rows read")
    assert min(metrics["background"]["counts"][:20]) > 0

    metrics = evaluate_tables("gap", "--unblind", data=DATA)[1]
    assert metrics["rows"]["unscored_fraction"]["background"] == pytest.approx(
        1 - SIDEBAND_COUNT / len(DATA), abs=0.01
    )
    discriminant = metrics["discriminants"]["p_vb"]
    assert discriminant["flat"]["flatness"]["is_flat"]
    assert abs(discriminant["flat"]["search"]["spurious"]["smallest"]) < 3.5
    thresholds = discriminant["thresholds"]
    gap_mask = pd.Series(thresholds["conditions"]["mass"]).between(*WINDOW)
    assert pd.Series(thresholds["cuts"][0]["values"]).isna().equals(gap_mask)


def test_only_known_simulation_is_evaluated_inside_the_window(evaluate_tables, tmp_path):
    mixed = pd.concat([DATA, SIGNAL])
    metrics = evaluate_tables("corrected", "--label", "label", mixed=mixed)[1]
    assert metrics["rows"]["read"] == (~mixed["mass"].between(*WINDOW)).sum()

    samples = {
        "qcd": {"files": ["qcd.parquet"], "role": "background"},
        "w": {"files": ["signal.parquet"], "role": "signal"},
    }
    (tmp_path / "dataset.yaml").write_text(yaml.safe_dump({"samples": samples}))
    metrics = evaluate_tables("corrected", inputs=["dataset.yaml"], qcd=DATA[:5000], signal=SIGNAL)[1]
    assert metrics["rows"]["read"] == 5000 + len(SIGNAL)
    assert "blind_window" not in metrics

    samples["run"] = {"files": ["data.parquet"], "role": "data"}
    (tmp_path / "dataset.yaml").write_text(yaml.safe_dump({"samples": samples}))
    stdout, metrics = evaluate_tables("corrected", inputs=["dataset.yaml"], data=DATA)
    assert metrics["rows"]["read"] == SIDEBAND_COUNT + len(SIGNAL)
    assert (stdout, metrics) == evaluate_tables(
        "corrected", inputs=["dataset.yaml"], data=replace_window(DATA)
    )


def test_window_of_an_unknown_variable_requires_blind_on(
    evaluate_tables, model_directory, run_cli_expecting_error
):
    columns = ("--scores", "p_vb", "--conditions", "pt")
    metrics = evaluate_tables("arrays", *columns, "--blind-on", "m=mass", data=DATA)[1]
    assert (metrics["blind_window"]["variable"], metrics["rows"]["read"]) == ("m", SIDEBAND_COUNT)
    command = ("evaluate", "data.parquet", *columns, "-o", "other")
    message = run_cli_expecting_error(*command, "--model", model_directory / "arrays")
    assert message.startswith("error: --blind-on: must name the variable of the model's window, 70 to 100")
    assert "--blind-on: requires a model" in run_cli_expecting_error(*command, "--blind-on", "mass")


@pytest.mark.parametrize(("unblind", "expected_count"), [(False, SIDEBAND_COUNT), (True, len(DATA))])
def test_measure_stage_is_blinded_unless_the_config_unblinds(
    model_directory, tmp_path, unblind, expected_count
):
    pd.concat([DATA, SIGNAL]).to_parquet(tmp_path / "data.parquet")
    write_metrics(
        [tmp_path / "data.parquet"],
        tmp_path / "metrics.json",
        columns={"scores": ["p_vb"], "conditions": ["mass"], "label": "label"},
        options=MetricsOptions(unblind=unblind),
        settings=EvaluationSettings(),
        seed=0,
        model_path=model_directory / "corrected",
    )
    assert json.loads((tmp_path / "metrics.json").read_text())["rows"]["read"] == expected_count + len(SIGNAL)
