"""A small run of all rules, from Pythia to the report, and the jobs that each change then reruns."""

import json
import re
import shutil
import sys
import zipfile
from base64 import b64encode
from itertools import product

import numpy as np
import pytest
from helpers import compute_chi2_per_ndf
from matplotlib.image import imread
from workflow.helpers import (
    SMALL_CONFIG,
    copy_repository,
    get_dry_run_jobs,
    parse_job_names,
    read_json_result,
    read_result_files,
    run_workflow,
)

from unsculpt.io.hdf5_tables import read_table

# These record the config and the source hash, so every change reruns them.
PROVENANCE_JOBS = {"provenance", "report/report"}


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    run_workflow(directory, SMALL_CONFIG)
    return directory


def select_figure_jobs(jobs):
    return {job for job in jobs if job.startswith("figure/")}


def assert_reruns_one_decorrelator(name, jobs):
    decorrelator_jobs = {f"{rule}/{name}" for rule in ("fit_decorrelator", "apply_decorrelator", "measure")}
    assert jobs - select_figure_jobs(jobs) == decorrelator_jobs | PROVENANCE_JOBS | {"collect_metrics"}
    assert {f"figure/sculpting_{name}", "figure/jsd_sculpting_p_vb"} <= jobs
    assert jobs.isdisjoint({"figure/sculpting_cnots", "figure/jsd_sculpting", "figure/sweights_fit"})


@pytest.mark.parametrize("name", ["cnots", "cflow"])
def test_metrics_show_a_flat_score_that_still_separates(run_directory, name):
    metrics = read_json_result(run_directory, "metrics.json")["decorrelators"][name]["discriminants"]["p_vb"]
    assert metrics["raw"]["flatness"]["chi2_per_ndf"] > 30
    flatness = metrics["flat"]["flatness"]
    # The fit sample is no larger than the test sample, so its noise can be significant.
    assert flatness["is_flat"] or flatness["required_fit_rows"]
    assert metrics["raw"]["signals"]["vb"]["auc"]["value"] > 0.8
    # A tagger this small is nearly a function of the mass, so little separation remains.
    flat_auc = metrics["flat"]["signals"]["vb"]["auc"]
    assert flat_auc["value"] > 0.5 + 3 * flat_auc["error"]


@pytest.mark.parametrize("name", ["cnots", "cflow"])
def test_flat_table_is_independent_of_the_mass(run_directory, name):
    jets = read_table(run_directory / "results/scores/test.h5")
    background_mask = jets["label"] == 0
    mass = jets["mass"][background_mask]
    flat_scores = read_table(run_directory / f"results/flat/{name}.h5")["p_vb_flat"]
    assert compute_chi2_per_ndf(jets["p_vb"][background_mask], mass) > 40
    # The statistical error of a fit to 2500 jets alone raises the expected value from 1 to about 1.8.
    assert compute_chi2_per_ndf(flat_scores[background_mask], mass) < 4.5


def test_sweights_sum_to_the_true_signal_yield(run_directory):
    weights = read_table(run_directory / "results/sweights/weights.h5")
    signal_yield = read_json_result(run_directory, "metrics.json")["sweights"]["yields"]["signal"]
    assert weights["sweight_signal"].sum() == pytest.approx(signal_yield["value"])
    assert abs(signal_yield["value"] - (weights["label"] == 2).sum()) < 4 * signal_yield["error"]


def test_limit_has_the_size_that_the_passing_jets_imply(run_directory):
    search = read_json_result(run_directory, "metrics/searches/cnots/p_vb_vs_background/0.9.json")
    spectra = search["spectra"]["regions"]["pass"]
    signal, background = np.array(spectra["signals"]["vb"]), np.array(spectra["prediction"])
    background_count = np.count_nonzero(read_table(run_directory / "results/scores/test.h5")["label"] == 0)
    assert signal.sum() / search["signal_efficiencies"]["vb"] == pytest.approx(
        0.01 * background_count, rel=0.1
    )
    # The Gaussian limit for a background that is known exactly.
    best_limit = 1.96 / np.sqrt(np.sum(signal**2 / background))
    assert best_limit < search["limits"]["without_map_uncertainty"]["expected"] < 3 * best_limit


def test_classifier_trains_on_the_pseudo_data(run_directory, tmp_path):
    shutil.copytree(run_directory, tmp_path, dirs_exist_ok=True)
    classifier = {"features": ["eta", "phi"], "learner": {"hidden": [4], "epochs": 2}}
    config = SMALL_CONFIG | {"sweights": SMALL_CONFIG["sweights"] | {"classifier": classifier}}
    output = run_workflow(tmp_path, config, "results/metrics/pseudo_data_classifier.json")
    assert parse_job_names(output) == {"pseudo_data_classifier"}
    (fold,) = read_json_result(tmp_path, "metrics/pseudo_data_classifier.json")["folds"]
    assert len(fold["training"]) == 2


def test_simulate_writes_each_shard_in_one_layout(run_directory):
    file_names = {path.name for path in (run_directory / "results/samples").iterdir()}
    assert file_names == {"qcd_0.root", "qcd_1.h5", "top_0.root", "vb_0.root"}


def test_splits_are_disjoint(run_directory):
    tables = [read_table(run_directory / f"results/splits/{name}.h5") for name in ("train", "fit", "test")]
    jet_ids = np.concatenate([table["file"] * 10**6 + table["entry"] for table in tables])
    assert len(np.unique(jet_ids)) == len(jet_ids) > 6790


def test_figures_are_distinct_and_contain_plotted_data(run_directory):
    png_paths = list(run_directory.glob("results/figures/*.png"))
    for keyword in ("sculpting", "auc", "quiver", "sweights_fit", "closure", "learning", "expected_limits"):
        assert any(keyword in path.stem for path in png_paths), keyword
    assert len({path.read_bytes() for path in png_paths}) == len(png_paths)
    for path in png_paths:
        # Axes and labels are gray, so saturated pixels are data.
        saturation = np.ptp(imread(path)[..., :3], axis=-1)
        assert np.count_nonzero(saturation > 0.1) > 50, path.name
        pdf = path.with_suffix(".pdf").read_bytes()
        assert pdf.startswith(b"%PDF"), path.name
        assert pdf.rstrip().endswith(b"%%EOF"), path.name


def test_every_job_has_a_log_and_a_benchmark(run_directory):
    def list_job_names(directory):
        return {path.relative_to(directory).with_suffix("") for path in directory.rglob("*.*")}

    log_directory = run_directory / "results/logs"
    assert list_job_names(log_directory) == list_job_names(run_directory / "results/benchmarks")
    assert all(path.read_text("utf-8").endswith("done\n") for path in log_directory.rglob("*.log"))
    assert "cnots.safetensors" in (log_directory / "fit_decorrelator/cnots.log").read_text("utf-8")


def test_report_embeds_every_figure_and_marks_a_shortened_schedule(run_directory):
    page = (run_directory / "results/report.html").read_text("utf-8")
    images = read_result_files(run_directory, "figures/*.png")
    assert page.count("<img") == len(images) >= 15
    assert [name for name, image in images.items() if b64encode(image).decode() not in page] == []
    assert re.search(r"CFlow, p_vb alone, [\d.]+ % of its schedule", page)
    assert not re.search(r"Cnots, source target, [\d.]+ % of its schedule", page)


def test_provenance_has_the_defaults_seeds_and_versions(run_directory):
    provenance = read_json_result(run_directory, "provenance.json")
    assert provenance["config"]["tagger"]["width"] == 32
    assert provenance["config"]["decorrelators"]["cnots"]["options"]["target"] == "source"
    assert provenance["seeds"]["run"] == 0
    assert provenance["versions"]["numpy"] == np.__version__


def test_snakemake_report_and_lint_succeed(run_directory):
    run_workflow(run_directory, SMALL_CONFIG, "--report", "report.zip")
    file_names = zipfile.ZipFile(run_directory / "report.zip").namelist()
    assert any(name.endswith("quiver.png") for name in file_names)
    assert "good condition" in run_workflow(run_directory, SMALL_CONFIG, "--lint")


def test_second_run_has_no_jobs(run_directory):
    assert "Nothing to be done" in run_workflow(run_directory, SMALL_CONFIG)


def test_style_change_reruns_only_the_figures(run_directory):
    jobs = get_dry_run_jobs(run_directory, SMALL_CONFIG | {"figures": {"style": "CMS"}})
    assert jobs - select_figure_jobs(jobs) == PROVENANCE_JOBS
    assert len(select_figure_jobs(jobs)) == len(read_result_files(run_directory, "figures/*.pdf"))


@pytest.mark.parametrize(("name", "options"), [("cflow", {"steps": 81}), ("added", {})])
def test_changed_or_added_decorrelator_does_not_rerun_the_others(run_directory, name, options):
    decorrelators = SMALL_CONFIG["decorrelators"] | {
        name: {"method": "cflow", "scores": "p_vb", "options": options}
    }
    jobs = get_dry_run_jobs(run_directory, SMALL_CONFIG | {"decorrelators": decorrelators})
    assert_reruns_one_decorrelator(name, jobs)


def test_source_edit_reruns_only_the_affected_jobs(run_directory, tmp_path):
    repository = copy_repository(tmp_path)

    def get_jobs_after_edit(file_name, appended_line="EDITED = True"):
        path = repository / "src/unsculpt" / file_name
        source = path.read_text("utf-8")
        path.write_text(f"{source}{appended_line}\n", "utf-8")
        jobs = get_dry_run_jobs(run_directory, SMALL_CONFIG, repository=repository)
        path.write_text(source, "utf-8")
        return jobs

    assert get_jobs_after_edit("errors.py", '"""A docstring."""  # A comment.') == set()
    assert get_jobs_after_edit("decorrelate/registry.py") == PROVENANCE_JOBS
    assert_reruns_one_decorrelator("cflow", get_jobs_after_edit("decorrelate/transforms/coupling_flow.py"))
    jobs = get_jobs_after_edit("figures/decorrelation/auc_against_mass.py")
    assert jobs == {"figure/auc_against_mass", "figure/auc_against_mass_p_vb"} | PROVENANCE_JOBS
    jobs = get_jobs_after_edit("tagger/network.py")
    assert {"train_tagger", "measure/cnots"} <= jobs
    assert not [job for job in jobs if job.startswith(("split", "simulate"))]


def test_results_do_not_depend_on_the_core_count(run_directory, tmp_path):
    shutil.copytree(run_directory, tmp_path, dirs_exist_ok=True)
    # One shard stands for all, because the simulation is the slowest rule.
    (tmp_path / "results/samples/top_0.root").unlink()
    targets = "results/samples/top_0.root", "results/figures/sculpting_cflow.pdf"
    # Each job starts a real interpreter, so this also shows that the fork server does not change the results.
    output = run_workflow(tmp_path, SMALL_CONFIG, *targets, "--cores", "1", interpreter=sys.executable)
    jobs = parse_job_names(output)
    assert {"simulate/top_0.root", "train_tagger", "fit_decorrelator/cflow", "figure/sculpting_cflow"} <= jobs
    patterns = ("metrics/*/cflow.json", "figures/sculpting_cflow.*", "models/tagger.*", "models/*/cflow.*")
    assert read_result_files(tmp_path, *patterns) == read_result_files(run_directory, *patterns)


def test_sample_files_replace_the_simulation(run_directory, tmp_path):
    file_names = {"qcd": "qcd_1.h5", "top": "top_0.root", "vb": "vb_0.root"}
    samples = {key: str(run_directory / "results/samples" / name) for key, name in file_names.items()}
    output = run_workflow(tmp_path, {"samples": samples}, "results/splits/test.h5")
    assert parse_job_names(output) == {"split"}
    assert set(read_table(tmp_path / "results/splits/test.h5")["label"]) == {0, 1, 2}


def test_rivals_target_trains_compares_and_times_the_taggers(run_directory, tmp_path):
    def read_raw_chi2_per_ndf(result_name):
        metrics = read_json_result(tmp_path, f"metrics/{result_name}.json")
        return metrics["discriminants"]["p_vb"]["raw"]["flatness"]["chi2_per_ndf"]

    shutil.copytree(run_directory, tmp_path, dirs_exist_ok=True)
    rivals = {"strengths": {"disco": [5]}, "under_cnots": {"method": "disco", "strength": 5}}
    # With another score, these two drop out of the comparison and are not fitted.
    decorrelators = {
        f"{method}_vb": {"method": method, "scores": "p_top"} for method in ("cflow", "quantile")
    }
    run_workflow(
        tmp_path,
        SMALL_CONFIG | {"rivals": rivals, "templates": False, "decorrelators": decorrelators},
        "rivals",
    )
    assert read_raw_chi2_per_ndf("rivals/disco_5") < read_raw_chi2_per_ndf("decorrelators/cnots_vb")
    costs = read_json_result(tmp_path, "metrics/costs.json")
    assert set(costs["cnots_on_disco_5"]) == {"tagger", "decorrelator"}
    assert "Training time" in (tmp_path / "results/rivals.html").read_text("utf-8")


def test_sweights_study_target_averages_the_repetitions(tmp_path):
    config = {"sweights_study": {"sizes": [2000], "epochs": 10, "seeds": 2}, "figures": {"dpi": 40}}
    experiments = [("one_sample", "network"), ("one_sample", "catboost"), ("two_samples", "catboost")]
    scan_keys = [(*experiment, repetition) for experiment, repetition in product(experiments, range(2))]
    jobs = get_dry_run_jobs(tmp_path, config, "sweights_study")
    expected_jobs = {f"size_scan/{problem}-{model}-{repetition}" for problem, model, repetition in scan_keys}
    assert {job for job in jobs if job.startswith("size_scan")} == expected_jobs

    # To save time only one scan is run. The others are copies whose second repetition has lower AUCs.
    run_workflow(tmp_path, config, "results/metrics/size_scans/one_sample-network-0.json")
    scan = read_json_result(tmp_path, "metrics/size_scans/one_sample-network-0.json")
    assert 0.6 < scan["auc"]["labels"][0] < scan["best_auc"]
    for problem, model, repetition in scan_keys[1:]:
        aucs = {loss: [values[0] - 0.02 * repetition] for loss, values in scan["auc"].items()}
        scan_path = tmp_path / f"results/metrics/size_scans/{problem}-{model}-{repetition}.json"
        scan_path.write_text(json.dumps(scan | {"problem": problem, "model": model, "auc": aucs}))

    run_workflow(tmp_path, config, "sweights_study")
    summaries = read_json_result(tmp_path, "metrics/training_size.json")["scans"]
    means = [summary["auc"]["labels"]["mean"][0] for summary in summaries]
    assert means == pytest.approx([scan["auc"]["labels"][0] - 0.01] * 3)
    assert (tmp_path / "results/sweights_study.html").read_text("utf-8").count("<img") == 1
