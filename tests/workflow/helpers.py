"""Run the workflow as a user would: in a subprocess, with a separate working directory."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest

from unsculpt.simulate.toy import toy_jets

REPOSITORY = Path(__file__).parents[2]
SMALL_CONFIG = {
    "simulation": {"qcd": 5000, "top": 600, "vb": 1200, "shard_size": 2500},
    "threads": 1,
    "tagger": {"epochs": 3, "constituents": 16, "batch_size": 64},
    "decorrelators": {
        "cnots": {"method": "cnots", "options": {"replica_count": 2}},
        # A joint map takes several times as long to fit, so there is only one.
        "cflow": {"method": "cflow", "scores": "p_vb", "options": {"steps": 80, "replica_count": 0}},
    },
    "templates": {"decorrelators": "cnots", "rejections": [0.9], "bins": 5},
    "metrics": {"bootstraps": 20},
    "sweights": {"signal_share": 0.2},
    "sweights_study": {"curve_size": 1000, "curve_epochs": 5},
    "figures": {"dpi": 40},
}
METRICS_TARGET = "results/metrics.json"
# The space and the dollar sign detect a file name that reaches a shell unquoted.
SCORE_TABLE_NAME = "my $jets.parquet"
# In seconds. A run may include the creation of a conda environment.
RUN_TIMEOUT = 1800
POLL_TIMEOUT = 300
POLL_INTERVAL = 0.02
# For the tests in this directory, conftest.py replaces it by the client of fork_server.py.
DEFAULT_INTERPRETER = sys.executable


def start_workflow(directory, config, *flags, repository=REPOSITORY, interpreter=None, **popen_options):
    """Write `config`, and start `unsculpt run` from the source in `repository`."""
    if not ({"tables", "samples"} & config.keys() or find_spec("pythia8mc")):
        pytest.skip("the simulation requires pythia8mc")
    (directory / "config").mkdir(exist_ok=True, parents=True)
    (directory / "config/config.yaml").write_text(json.dumps(config))
    return subprocess.Popen(
        [interpreter or DEFAULT_INTERPRETER, "-m", "unsculpt", "run", "--cores", "2", *map(str, flags)],
        cwd=directory,
        env=os.environ | {"PYTHONPATH": str(repository / "src")},
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        **popen_options,
    )


def wait_for_exit(process):
    """Return the output of `process`; kill it if it exceeds `RUN_TIMEOUT`."""
    try:
        return process.communicate(timeout=RUN_TIMEOUT)[0]
    finally:
        process.kill()


def wait_until(condition, process):
    """Poll `condition` while `process` runs; fail if the process exits first, or after `POLL_TIMEOUT`."""
    deadline = time.monotonic() + POLL_TIMEOUT
    while not condition():
        assert process.poll() is None, wait_for_exit(process)
        if time.monotonic() > deadline:
            process.kill()
            raise TimeoutError(f"the condition is still false after {POLL_TIMEOUT} s")
        time.sleep(POLL_INTERVAL)


def run_workflow(directory, config, *flags, **options):
    """Run the workflow, which must succeed, and return its output."""
    process = start_workflow(directory, config, *flags, **options)
    output = wait_for_exit(process)
    assert process.returncode == 0, output[-4000:]
    return output


def run_workflow_expecting_error(directory, config, *flags, **options):
    """Run the workflow, which must fail, and return its output."""
    process = start_workflow(directory, config, *flags, **options)
    output = wait_for_exit(process)
    assert process.returncode != 0, output[-4000:]
    return output


def parse_job_names(output):
    """Return the jobs in Snakemake's `output`, named by their log files, such as measure/cnots."""
    return set(re.findall(r"log: results/logs/(\S+)\.log", output))


def get_dry_run_jobs(directory, config, *flags, **options):
    return parse_job_names(run_workflow(directory, config, "--dry-run", *flags, **options))


def copy_repository(destination):
    """Copy the source and the workflow with new modification times, as an installation does."""
    for name in ("src", "workflow", "envs"):
        shutil.copytree(REPOSITORY / name, destination / name, copy_function=shutil.copy)
    shutil.copy(REPOSITORY / "Snakefile", destination)
    return destination


def read_result_files(directory, *patterns):
    """Return the bytes of the files under results/ that match `patterns`, by relative path."""
    paths = [path for pattern in patterns for path in (directory / "results").glob(pattern)]
    assert paths
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}


def read_json_result(directory, name):
    return json.loads((directory / "results" / name).read_text("utf-8"))


def write_score_table(directory, seed=0):
    """Write a table of toy background scores, and return a config that starts from it."""
    directory.mkdir(exist_ok=True)
    pd.DataFrame(toy_jets(12_000, 0, seed)).to_parquet(directory / SCORE_TABLE_NAME)
    return {
        "tables": {"files": SCORE_TABLE_NAME, "scores": "w=p_vb", "conditions": ["mass", "pt"]},
        "decorrelators": {
            "cdf": {"method": "quantile", "conditions": "mass", "options": {"replica_count": 0}}
        },
        "exports": False,
        "metrics": {"bootstraps": 20},
        "figures": {"dpi": 40},
    }
