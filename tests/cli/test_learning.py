"""`train` and `reweight`, and `apply` and `export` of their models."""

import shutil

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from helpers import compute_chi2_per_ndf
from scipy.special import softmax

import unsculpt
from unsculpt.cli.main import main
from unsculpt.figures.registry import plot_figure
from unsculpt.splot.classifiers.diagnostics import compute_roc_curve
from unsculpt.splot.classifiers.results import ClassifierResult

COMPONENTS = {"signal": "gaussian:0.35", "psi": "gaussian:0.65", "background": "exponential"}
FRACTIONS = np.array([0.3, 0.2, 0.5])
CENTERS = np.array([[1, 0], [0, 1.5], [-1, 0]])
SWEIGHTS = "--sweights sweight_signal sweight_psi sweight_background"
FAST_FLAGS = {
    "network": "--hidden 16 --epochs 15 --batch-size 512 --learning-rate 0.02",
    "catboost": "--model catboost --trees 30 --learning-rate 0.15",
}
TRAIN = "train data.parquet --features x y"
REWEIGHT = "reweight simulation.parquet --target data.parquet --sweights sweight_signal --features x y"


def compute_true_probabilities(table):
    distances = np.square(table[["x", "y"]].to_numpy()[:, None] - CENTERS).sum(axis=2)
    return softmax(np.log(FRACTIONS) - distances / 2, axis=1)


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    """Weighted data of three components with their sWeights, simulation, and a classifier."""
    directory = tmp_path_factory.mktemp("learning")
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 12_000, p=FRACTIONS)
    mass = np.where(labels < 2, rng.normal(0.35 + 0.3 * labels, 0.03), rng.uniform(0, 1, len(labels)))
    weights = rng.uniform(2, 6, len(labels))
    fit = unsculpt.fit_mass(mass, (0, 1), COMPONENTS, weights)
    unsculpt.save_fit(fit, directory / "fit.json")
    data = pd.DataFrame(rng.normal(CENTERS[labels]), columns=["x", "y"])
    # Consecutive event numbers of this size are equal in double precision.
    data = data.assign(mass=mass, w=weights, event=2**63 + np.arange(len(labels), dtype=np.uint64))
    for name, sweights in unsculpt.SPlot(fit).weights(mass, weights).items():
        data[f"sweight_{name}"] = sweights
    data.to_parquet(directory / "data.parquet")
    simulation = pd.DataFrame(rng.normal(0.4, 1.2, (8000, 2)), columns=["x", "y"])
    simulation = simulation.assign(w=np.exp(-0.3 * simulation.y), event=np.arange(8000))
    simulation.loc[:9, "y"] = -999
    simulation.to_parquet(directory / "simulation.parquet")
    command = f"--features x y {SWEIGHTS} {FAST_FLAGS['network']} --folds 2 --fold-by event"
    assert (
        main(["train", str(directory / "data.parquet"), *command.split(), "-o", str(directory / "folds")])
        == 0
    )
    return directory


@pytest.fixture
def run(input_directory, run_cli, tmp_path, monkeypatch):
    """A function that runs a command line in a copy of `input_directory`."""
    shutil.copytree(input_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return lambda command: run_cli(*command.split())


@pytest.fixture
def skip_figures(monkeypatch):
    monkeypatch.setattr("unsculpt.stages.learning.save_figure", lambda *arguments: None)


def apply_and_export(run, model, table_name):
    """Return the output of `apply`, after comparing the exported model with it."""
    run(f"apply {model} {table_name} -o scores.parquet")
    run(f"export {model} -o model.onnx")
    table, scores = pd.read_parquet(table_name), pd.read_parquet("scores.parquet")
    session = onnxruntime.InferenceSession("model.onnx")
    inputs = {
        "features": table[["x", "y"]].to_numpy(np.float32),
        "fold_key": (table.event % 6).to_numpy(np.int64),
    }
    exported = session.run(list(scores), {entry.name: inputs[entry.name] for entry in session.get_inputs()})
    np.testing.assert_allclose(np.transpose(exported), scores, rtol=1e-4, atol=1e-5)
    return scores


@pytest.mark.usefixtures("skip_figures")
@pytest.mark.parametrize(
    ("model", "flags"),
    [
        ("network", f"{SWEIGHTS} --loss likelihood"),
        ("network", "--fit fit.json --mass mass --weight w --loss constrained_mse"),
        ("catboost", SWEIGHTS),
        ("catboost", "--fit fit.json --mass mass --weight w"),
    ],
)
def test_train_learns_probabilities_of_three_components(run, model, flags):
    assert "warning" not in run(f"{TRAIN} {flags} {FAST_FLAGS[model]} -o model")
    scores = apply_and_export(run, "model", "data.parquet")
    assert list(scores) == ["p_signal", "p_psi", "p_background"]
    assert (
        np.abs(scores - compute_true_probabilities(pd.read_parquet("data.parquet"))).to_numpy().mean() < 0.04
    )
    # Only trees can score a row whose feature is a sentinel.
    assert apply_and_export(run, "model", "simulation.parquet").p_psi.isna().sum() == 10 * (
        model == "network"
    )


def test_train_on_signal_column_writes_figures_and_reports_true_auc(run, tmp_path):
    stdout = run(f"{TRAIN} --sweights sweight_signal --weight w {FAST_FLAGS['network']} -o one.safetensors")
    assert {"one_learning_curves.png", "one_roc.png"} <= {path.name for path in tmp_path.iterdir()}
    scores = apply_and_export(run, "one.safetensors", "data.parquet")
    assert list(scores) == ["p_signal", "p_background"]
    expected = compute_true_probabilities(pd.read_parquet("data.parquet"))[:, 0]
    assert np.abs(scores.p_signal - expected).mean() < 0.03
    auc = float(stdout.partition("validation rows: ")[2].split()[0])
    assert auc == pytest.approx(unsculpt.sweighted_auc(expected, expected, 1 - expected).value, abs=0.04)


@pytest.mark.usefixtures("skip_figures")
def test_fold_scores_do_not_depend_on_rows_of_that_fold(run):
    data = pd.read_parquet("data.parquet")
    is_odd = (data.event % 2 == 1).to_numpy()
    data.assign(x=np.where(is_odd, -data.x, data.x)).to_parquet("changed.parquet")
    run(
        f"train changed.parquet --features x y {SWEIGHTS} {FAST_FLAGS['network']} "
        f"--folds 2 --fold-by event -o changed"
    )
    differences = (
        apply_and_export(run, "changed", "data.parquet") - apply_and_export(run, "folds", "data.parquet")
    ).abs()
    assert differences.p_signal[is_odd].max() < 1e-4
    assert differences.p_signal[~is_odd].mean() > 0.2


@pytest.mark.usefixtures("skip_figures")
def test_train_warns_about_feature_that_depends_on_mass(run):
    stdout = run(f"{TRAIN} z=y+5*mass --fit fit.json --mass mass --weight w --epochs 1 --hidden 2 -o model")
    assert [line.split(":")[1] for line in stdout.splitlines() if "warning" in line] == [" feature z"]


@pytest.mark.parametrize("fold_flags", ["", "--folds 3 --fold-by event"])
def test_reweight_matches_signal_and_keeps_sum_of_weights(run, tmp_path, fold_flags):
    stdout = run(f"{REWEIGHT} --weight w {fold_flags} --figure-format pdf -o ratio")
    assert "excluded for a sentinel or non-finite feature: 10" in stdout
    assert (tmp_path / "ratio_features.pdf").read_bytes().startswith(b"%PDF")
    ratios = apply_and_export(run, "ratio", "simulation.parquet").weight_ratio
    assert ratios[:10].isna().all()
    simulation = pd.read_parquet("simulation.parquet")[10:]
    weights = simulation.w * ratios[10:]
    assert weights.sum() == pytest.approx(simulation.w.sum(), rel=1e-5)
    features = simulation[["x", "y"]].to_numpy()
    np.testing.assert_allclose(np.average(features, axis=0, weights=weights), CENTERS[0], atol=0.08)
    np.testing.assert_allclose(np.cov(features.T, aweights=weights), np.eye(2), atol=0.1)


@pytest.mark.usefixtures("skip_figures")
def test_reweight_limits_ratios_of_small_simulation_with_negative_weights_and_poor_coverage(run):
    rng = np.random.default_rng(0)
    simulation = pd.DataFrame(rng.normal([-1.2, 1], size=(1000, 2)), columns=["x", "y"])
    simulation.assign(w=rng.choice([1, -1], 1000, p=[0.9, 0.1]), event=0).to_parquet("simulation.parquet")
    run(f"{REWEIGHT} --weight w -o ratio")
    ratios = apply_and_export(run, "ratio", "simulation.parquet").weight_ratio
    assert 10 < ratios.max() < 60
    assert (ratios == ratios.max()).sum() > 1


@pytest.mark.usefixtures("skip_figures")
def test_chain_from_sweights_to_decorrelated_score(run):
    rng = np.random.default_rng(1)
    # The simulation covers a wider mass range than the fit, and there the feature depends on the mass.
    mass = rng.uniform(0, 4, 40_000)
    background = {
        "x": rng.normal(-1 + 0.5 * (mass - 1).clip(min=0)),
        "y": rng.normal(size=len(mass)),
        "mass": mass,
    }
    pd.DataFrame(background).to_parquet("background.parquet")
    pd.read_parquet("data.parquet", columns=["x", "y", "mass"]).to_parquet("raw.parquet")
    run("sweights raw.parquet --mass mass --range 0 0.55 --signal gaussian:0.35 -o weights.root")
    run(
        f"train raw.parquet --friend weights.root --features x y --sweights sweight_signal "
        f"{FAST_FLAGS['network']} -o model"
    )
    run("apply model background.parquet -o scores.parquet")
    run("fit background.parquet --friend scores.parquet --scores p_signal --conditions mass -o decorrelator")
    scores = pd.read_parquet("scores.parquet").p_signal.to_numpy()
    assert compute_chi2_per_ndf(scores, mass) > 50
    assert compute_chi2_per_ndf(unsculpt.load("decorrelator").transform(scores, mass), mass) < 2


def test_apply_takes_other_columns_and_replaces_only_its_own_output(run, run_cli_expecting_error):
    run("apply folds data.parquet -o scores.parquet")
    expected = pd.read_parquet("scores.parquet")
    data = pd.read_parquet("data.parquet")
    pd.DataFrame({"x": 1000 * data.x, "y": data.y, "event": data.x, "odd": data.event % 2}).to_parquet(
        "mev.parquet"
    )
    command = ["apply", "folds", "mev.parquet", "-o", "scores.parquet"]
    assert "'x' is around" in run_cli_expecting_error(*command, "--fold-by", "odd")
    assert "exact integer" in run_cli_expecting_error(*command, "--features", "x/1000", "y")
    run("apply folds mev.parquet --features x/1000 y --fold-by odd -o scores.parquet")
    np.testing.assert_allclose(pd.read_parquet("scores.parquet"), expected, atol=1e-5)
    expected.rename(columns={"p_psi": "p_top"}).to_parquet("tagger.parquet")
    assert "pass --force" in run_cli_expecting_error("apply", "folds", "data.parquet", "-o", "tagger.parquet")


def test_apply_writes_variations_of_several_files(run):
    data = pd.read_parquet("data.parquet")
    data.assign(x=data.x + 1).to_parquet("shifted.parquet")
    run("apply folds data.parquet shifted.parquet --vary up:x=x+1 -o scores")
    varied = pd.read_parquet("scores/data.parquet").p_psi_up
    np.testing.assert_array_equal(varied, pd.read_parquet("scores/shifted.parquet").p_psi)


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        (TRAIN, "either --sweights"),
        (f"{TRAIN} --fit fit.json", "both --fit FIT.json and --mass"),
        (f"{TRAIN} {SWEIGHTS} --folds 2", "require each other"),
        (f"{TRAIN} {SWEIGHTS} --folds 2 --fold-by 2*floor(100*x)", "folds of similar size, got [12000, 0]"),
        (f"{TRAIN} {SWEIGHTS} --folds 2 --fold-by event+1", "exact integer"),
        (f"{TRAIN} {SWEIGHTS} --trees 5", "--trees: does not apply to --model network"),
        (f"{TRAIN} {SWEIGHTS} --epochs 0", "--epochs: "),
        (f"{TRAIN} {SWEIGHTS} --where x>3.8", "at least 50 usable rows"),
        (f"{TRAIN} {SWEIGHTS} --where mass>0.5", "sWeights of signal must have a positive sum"),
        (f"{TRAIN} {SWEIGHTS} --weight 2*w", "must sum to the event weight"),
        (f"{TRAIN} --sweights sweight_signal sweight_psi", "a column for every component"),
        (f"{TRAIN} --sweights sweight_signal", "times the total event weight"),
        (f"{TRAIN} --sweights sweight_psi 1-sweight_psi", "use NAME=EXPR"),
        (f"{TRAIN} mass --fit fit.json --mass mass", "cannot include 'mass'"),
        (f"{TRAIN} --fit fit.json --mass 1000+mass", "no selected row lies in the fit's range"),
        (f"{TRAIN} --fit fit.json --mass mass --weight w --where mass>0.2", "do not follow the shapes"),
        (f"{TRAIN} sqrt(-w) {SWEIGHTS}", "in every row"),
        (f"{REWEIGHT} --target-where mass>0.5", "weights of the target must have a positive sum"),
        (f"{REWEIGHT} event", "convert it to the same unit"),
        ("apply folds data.parquet --scores x", "--scores: does not apply"),
        ("apply folds data.parquet --features x", "--features: must replace all of x, y"),
        ("apply folds data.parquet --replicas", "--replicas: does not apply"),
        ("export folds", "only to ONNX"),
    ],
)
@pytest.mark.usefixtures("run")
def test_invalid_input_gives_one_error(run_cli_expecting_error, command, expected_message):
    assert expected_message in run_cli_expecting_error(*command.split(), "-o", "output.csv")


@pytest.mark.usefixtures("run")
def test_outputs_never_replace_other_files(run_cli_expecting_error, tmp_path):
    assert "is not a reweighter model" in run_cli_expecting_error(*REWEIGHT.split(), "-o", "folds")
    (tmp_path / "model_roc.png").write_text("a photograph")
    assert "model_roc.png exists" in run_cli_expecting_error(*f"{TRAIN} {SWEIGHTS} -o model".split())


def test_roc_figure_shows_weighted_efficiencies_of_tied_scores():
    curve = compute_roc_curve(np.array([3.0, 2, 2, 1]), np.array([2.0, 1.5, 1.5, -1]), np.full(4, 2.0))
    line = (
        plot_figure("classifier_roc", ClassifierResult("likelihood", "Epoch", [], {"$": curve}, 4))
        .axes[0]
        .lines[1]
    )
    assert sorted(set(map(tuple, line.get_xydata()))) == [(0, 1), (0.5, 1), (1, 0), (1.25, 0.75)]
