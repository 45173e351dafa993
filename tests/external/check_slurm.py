"""The package's SLURM profile on a real SLURM. Run with `make test-slurm`."""

import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from workflow.helpers import (
    METRICS_TARGET,
    SMALL_CONFIG,
    read_result_files,
    run_workflow,
    run_workflow_expecting_error,
    start_workflow,
    wait_for_exit,
    wait_until,
    write_score_table,
)

from unsculpt.simulate.toy import toy_jets

SLURM_CONFIG = {"slurm": {"partition": "batch", "gpu_partition": "accelerated", "gpu_model": "fake"}}
# The test cluster's GPUs can be allocated, but PyTorch cannot use them.
CPU_CONFIG = SLURM_CONFIG | {"device": "cpu"}
SLURM_FLAGS = (
    "--slurm",
    "--cores",
    "4",
    "--slurm-init-seconds-before-status-checks",
    "2",
    "--seconds-between-status-checks",
    "2",
)
GPU_RULES = {"train_tagger", "score", "fit_decorrelator", "learning_curves"}
DATASET_FILE_COUNT = 200
DATASET = """
samples:
  qcd: {files: "qcd/*.parquet", role: background, cross_section: 4}
  wboson: {files: w.parquet, role: signal, cross_section: 0.1}
"""


@pytest.fixture
def short_job_age():
    """Make the test cluster remove finished jobs from squeue after 2 s."""
    config_path = Path(os.environ["TEST_CLUSTER_CONFIG"])
    original_config = config_path.read_text()
    config_path.write_text(re.sub(r"MinJobAge=\d+", "MinJobAge=2", original_config))
    subprocess.run(["scontrol", "reconfigure"], check=True)
    yield
    config_path.write_text(original_config)
    subprocess.run(["scontrol", "reconfigure"], check=True)


def parse_rule_name(job):
    return re.sub(r"^rule_|_wildcards.*", "", job["Comment"])


def list_slurm_jobs(directory):
    """Return the fields and the rule of each job that was submitted from `directory`, in order."""
    lines = subprocess.check_output(["scontrol", "--oneliner", "show", "job"], text=True).splitlines()
    all_jobs = [dict(re.findall(r"(\S+?)=(\S*)", line)) for line in lines]
    jobs = [job for job in all_jobs if job.get("WorkDir") == str(directory)]
    jobs.sort(key=lambda job: int(job["JobId"]))
    return [job | {"rule": parse_rule_name(job)} for job in jobs]


def test_whole_run_on_the_cpu_requests_no_gpu(tmp_path):
    run_workflow(tmp_path, SMALL_CONFIG | CPU_CONFIG, *SLURM_FLAGS)
    jobs = list_slurm_jobs(tmp_path)
    job_counts = Counter(job["rule"] for job in jobs)
    assert job_counts["simulate"] == 4
    assert set(job_counts) > GPU_RULES
    assert not {"figure", "report"} & set(job_counts)
    for job in jobs:
        assert (job["Partition"], job.get("TresPerJob")) == ("batch", None), job["rule"]
        assert (job["JobState"], job["Restarts"]) == ("COMPLETED", "0")
    assert read_result_files(tmp_path, "report.html")
    assert "Nothing to be done" in run_workflow(tmp_path, SMALL_CONFIG | CPU_CONFIG, *SLURM_FLAGS)


def test_rerun_completes_after_a_cancelled_job(tmp_path):
    reference_directory = tmp_path / "local"
    run_workflow(reference_directory, write_score_table(reference_directory), METRICS_TARGET)

    directory = tmp_path / "cluster"
    config = write_score_table(directory) | CPU_CONFIG
    process = start_workflow(directory, config, METRICS_TARGET, *SLURM_FLAGS, "--retries", "0")
    wait_until((directory / "results/logs/fit_decorrelator/cdf.log").exists, process)
    (fit_job,) = [job for job in list_slurm_jobs(directory) if job["rule"] == "fit_decorrelator"]
    subprocess.run(["scancel", fit_job["JobId"]], check=True)
    wait_for_exit(process)
    assert process.returncode != 0
    assert not list(directory.glob("results/models/**/*.safetensors"))

    run_workflow(directory, config, METRICS_TARGET, *SLURM_FLAGS)
    assert [(job["rule"], job["JobState"]) for job in list_slurm_jobs(directory)] == [
        ("import_tables", "COMPLETED"),
        ("merge_tables", "COMPLETED"),
        ("merge_tables", "COMPLETED"),
        ("fit_decorrelator", "CANCELLED"),
        ("fit_decorrelator", "COMPLETED"),
        ("measure", "COMPLETED"),
    ]
    expected = read_result_files(reference_directory, "metrics.json")
    assert read_result_files(directory, "metrics.json") == expected


@pytest.mark.parametrize(("gpu_model", "field"), [("fake", "TresPerJob"), ("a100-80gb", "TresPerNode")])
def test_only_the_joint_fit_gets_a_gpu_and_a_retry_doubles_its_resources(tmp_path, gpu_model, field):
    config = write_score_table(tmp_path) | {"slurm": SLURM_CONFIG["slurm"] | {"gpu_model": gpu_model}}
    config["tables"]["scores"] = ["p_qcd", "p_top", "p_vb"]
    config["decorrelators"] = {"single": {"method": "cnots", "scores": "p_vb"}, "joint": {"method": "cnots"}}
    targets = [f"results/models/decorrelators/{name}.safetensors" for name in config["decorrelators"]]
    run_workflow_expecting_error(tmp_path, config, *targets, *SLURM_FLAGS, "--retries", "1")
    log = (tmp_path / "results/logs/fit_decorrelator/joint.log").read_text()
    assert re.search("error: .*SLURM.*GPU", log)
    jobs = list_slurm_jobs(tmp_path)
    (single,) = [job for job in jobs if job["Comment"].endswith("single")]
    assert (single["Partition"], single.get(field), single["JobState"]) == ("batch", None, "COMPLETED")
    first_attempt, retry = [job for job in jobs if job["Comment"].endswith("joint")]
    for job in (first_attempt, retry):
        assert (job["Partition"], job[field]) == ("accelerated", f"gres:gpu:{gpu_model}:1")
    assert first_attempt["TimeLimit"] == "00:15:00"
    assert retry["TimeLimit"] == "00:30:00"
    assert int(retry["MinMemoryNode"][:-1]) > 1.9 * int(first_attempt["MinMemoryNode"][:-1])


@pytest.mark.usefixtures("short_job_age")
def test_run_that_could_not_track_its_jobs_submits_none(tmp_path):
    output = run_workflow_expecting_error(tmp_path, write_score_table(tmp_path) | CPU_CONFIG, *SLURM_FLAGS)
    assert re.match("error: .*MinJobAge of at least 200 s, got 2 s", output.splitlines()[-1])
    assert not list_slurm_jobs(tmp_path)


def test_rerun_completes_after_a_full_disk(tmp_path):
    """This test is in this file because mounting a small file system requires root."""
    reference_directory = tmp_path / "reference"
    run_workflow(reference_directory, write_score_table(reference_directory), METRICS_TARGET)

    directory = tmp_path / "full"
    config = write_score_table(directory)
    mount_point = directory / "results"
    mount_point.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200k", "tmpfs", mount_point], check=True)
    try:
        assert "No space left" in run_workflow_expecting_error(directory, config, METRICS_TARGET)
        assert not list(directory.glob("results/**/*.h5"))
        subprocess.run(["mount", "-o", "remount,size=50m", mount_point], check=True)
        run_workflow(directory, config, METRICS_TARGET)
        expected = read_result_files(reference_directory, "metrics.json")
        assert read_result_files(directory, "metrics.json") == expected
    finally:
        subprocess.run(["umount", mount_point], check=True)


@pytest.mark.usefixtures("short_job_age")
def test_dataset_run_with_accounting_tracks_jobs_that_have_left_squeue(tmp_path):
    (tmp_path / "qcd").mkdir()
    for index in range(DATASET_FILE_COUNT - 1):
        table = pd.DataFrame(toy_jets(100, 0, index))
        if index == 0:
            # 50 MB that no job reads.
            table["unused"] = [np.random.default_rng(seed).bytes(500_000) for seed in range(100)]
        table.to_parquet(tmp_path / f"qcd/{index}.parquet")
    pd.DataFrame(toy_jets(1000, 2)).to_parquet(tmp_path / "w.parquet")
    (tmp_path / "dataset.yaml").write_text(DATASET)
    config = SLURM_CONFIG | {
        "tables": {"dataset": "dataset.yaml", "scores": "p_vb", "conditions": "mass", "files_per_job": 100},
        "decorrelators": {"cdf": {"method": "quantile", "options": {"replica_count": 2}}},
        "figures": {"dpi": 40},
    }
    run_workflow(tmp_path, config, *SLURM_FLAGS)
    assert read_result_files(tmp_path, "report.html")
    assert len(read_result_files(tmp_path, "friends/cdf/**/*.parquet")) == DATASET_FILE_COUNT

    fields = ["Comment", "State", "Partition", "ReqTRES", "ReqMem"]
    command = ["sacct", "--allocations", "--parsable2", "--noheader", "--format", ",".join(fields)]
    lines = subprocess.check_output(command, text=True).splitlines()
    jobs = [dict(zip(fields, line.split("|"), strict=True)) for line in lines]
    assert len(list_slurm_jobs(tmp_path)) < len(jobs) < DATASET_FILE_COUNT / 5
    for job in jobs:
        assert (job["State"], job["Partition"]) == ("COMPLETED", "batch"), job
        assert "gpu" not in job["ReqTRES"], job
    import_requests = [job["ReqMem"] for job in jobs if parse_rule_name(job) == "import_tables"]
    assert len(import_requests) >= 3
    assert all(2000 <= int(request.removesuffix("M")) <= 2002 for request in import_requests)
