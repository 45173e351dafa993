"""Runs that start from a score table. After a failure, the same command must complete the run."""

import os
import resource
import shutil
import signal
import subprocess
import sys
from hashlib import sha256

import psutil
import pytest
from workflow.helpers import (
    METRICS_TARGET,
    RUN_TIMEOUT,
    SCORE_TABLE_NAME,
    get_dry_run_jobs,
    parse_job_names,
    read_json_result,
    read_result_files,
    run_workflow,
    run_workflow_expecting_error,
    start_workflow,
    wait_for_exit,
    wait_until,
    write_score_table,
)


@pytest.fixture(scope="module")
def reference_directory(tmp_path_factory):
    """The working directory of a run that completed without a failure."""
    directory = tmp_path_factory.mktemp("reference")
    run_workflow(directory, write_score_table(directory))
    return directory


@pytest.fixture
def copied_run_config(reference_directory, tmp_path):
    """The config of the reference run, whose working directory is copied to `tmp_path`."""
    config = write_score_table(tmp_path)
    shutil.copytree(reference_directory, tmp_path, dirs_exist_ok=True)
    return config


def assert_same_metrics(directory, reference_directory):
    expected = read_result_files(reference_directory, "metrics.json")
    assert read_result_files(directory, "metrics.json") == expected


def assert_rerun_completes(directory, config, reference_directory):
    assert not (directory / "results/models/decorrelators/cdf.safetensors").exists()
    assert "merge_tables/fit" not in parse_job_names(run_workflow(directory, config, METRICS_TARGET))
    assert_same_metrics(directory, reference_directory)
    assert not list(directory.rglob("*.partial"))


def test_run_from_tables_skips_the_tagger(reference_directory):
    metrics = read_json_result(reference_directory, "metrics.json")["decorrelators"]["cdf"]["discriminants"]
    assert not metrics["w"]["raw"]["flatness"]["is_flat"]
    flatness = metrics["w"]["flat"]["flatness"]
    assert flatness["is_flat"] or flatness["required_fit_rows"]
    assert not (reference_directory / "results/samples").exists()


def test_provenance_has_the_input_checksum(reference_directory):
    content = (reference_directory / SCORE_TABLE_NAME).read_bytes()
    inputs = read_json_result(reference_directory, "provenance.json")["inputs"]
    assert inputs == {SCORE_TABLE_NAME: {"bytes": len(content), "sha256": sha256(content).hexdigest()}}


def test_redraw_requires_only_the_metrics(reference_directory, copied_run_config, tmp_path):
    for name in ("scores", "models", "flat", "figures"):
        shutil.rmtree(tmp_path / "results" / name)
    jobs = parse_job_names(run_workflow(tmp_path, copied_run_config, "--redraw"))
    assert {job.partition("/")[0] for job in jobs} == {"figure", "report"}
    expected = read_result_files(reference_directory, "figures/*", "*.html")
    assert read_result_files(tmp_path, "figures/*", "*.html") == expected


def test_input_replaced_by_an_older_file_reruns_its_jobs(copied_run_config, tmp_path):
    assert not get_dry_run_jobs(tmp_path, copied_run_config)
    config = write_score_table(tmp_path, seed=1)
    os.utime(tmp_path / SCORE_TABLE_NAME, (1e9, 1e9))
    jobs = get_dry_run_jobs(tmp_path, config)
    assert {"import_tables", "group_checksums", "measure", "report"} <= {job.split("/")[0] for job in jobs}


@pytest.mark.parametrize("kill_target", ["job", "process_group"])
def test_rerun_completes_after_a_kill(reference_directory, tmp_path, kill_target):
    config = write_score_table(tmp_path)
    process = start_workflow(
        tmp_path, config, METRICS_TARGET, interpreter=sys.executable, start_new_session=True
    )
    wait_until((tmp_path / "results/logs/fit_decorrelator/cdf.log").exists, process)
    if kill_target == "job":
        psutil.Process(process.pid).children(recursive=True)[-1].kill()
    else:
        os.killpg(process.pid, signal.SIGKILL)
    wait_for_exit(process)
    assert process.returncode != 0
    model_directory = tmp_path / "results/models/decorrelators"
    model_directory.mkdir(parents=True, exist_ok=True)
    (model_directory / ".cdf.safetensors.0123abcd.partial").write_text("truncated model")
    assert_rerun_completes(tmp_path, config, reference_directory)


def test_rerun_completes_after_a_write_error(reference_directory, tmp_path):
    def limit_file_size():
        # This interrupts a write as a full disk does, and does not require root.
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))

    config = write_score_table(tmp_path)
    run_workflow(tmp_path, config, "results/scores/fit.h5")
    output = run_workflow_expecting_error(
        tmp_path, config, METRICS_TARGET, interpreter=sys.executable, preexec_fn=limit_file_size
    )
    assert "error: [Errno 27] File too large" in output
    assert_rerun_completes(tmp_path, config, reference_directory)


def test_failed_job_reports_the_error_and_writes_no_output(tmp_path):
    config = write_score_table(tmp_path)
    config["tables"]["where"] = "mass < 25"
    assert "error: too few jets" in run_workflow_expecting_error(tmp_path, config)
    assert not [path for path in (tmp_path / "results/models").rglob("*") if path.is_file()]


def test_snakefile_works_as_a_module(reference_directory, fork_interpreter, tmp_path):
    config = write_score_table(tmp_path)
    config["tables"]["files"] = str(tmp_path / SCORE_TABLE_NAME)
    (tmp_path / "Snakefile").write_text(
        f"""
import unsculpt

rule all:
    input: "tagging/results/metrics.json"

module flat:
    snakefile: unsculpt.snakefile()
    config: {config!r}
    prefix: "tagging"

use rule * from flat as flat_*
"""
    )
    command = [fork_interpreter, "-m", "snakemake", "--cores", "2"]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=RUN_TIMEOUT)
    assert_same_metrics(tmp_path / "tagging", reference_directory)
