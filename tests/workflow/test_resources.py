"""The resources that jobs request, and a run on a platform without Pythia."""

import re
import subprocess
import sys

import pytest
from workflow.helpers import run_workflow

SLURM_CONFIG = {"partition": "batch", "gpu_partition": "accelerated", "gpu_model": "a100-80gb"}
DECORRELATORS = {
    "joint": {"method": "cnots"},
    "single": {"method": "cflow", "scores": "p_vb"},
    "separate": {"method": "cnots", "options": {"joint": False}},
    "published": {"method": "cnots", "scores": "p_vb", "options": {"recipe": "paper"}},
    "explicit": {"method": "cflow", "scores": "p_vb", "options": {"device": "cuda"}},
}


@pytest.mark.parametrize(
    ("device", "expected_jobs"),
    [
        ("cpu", {"explicit"}),
        ("auto", {"explicit", "joint", "published", "train_tagger", "fit", "test", "learning_curves"}),
    ],
)
def test_only_jobs_that_use_a_gpu_request_one(tmp_path, device, expected_jobs):
    config = {"device": device, "slurm": SLURM_CONFIG, "decorrelators": DECORRELATORS}
    output = run_workflow(tmp_path, config, "--dry-run")
    jobs = re.findall(r"log: results/logs/(?:\S+/)?(\S+)\.log.*?resources: ([^\n]*)", output, re.DOTALL)
    for resource in ("--gpus-per-node=a100-80gb:1", "slurm_partition=accelerated"):
        assert {name for name, resources in jobs if resource in resources} == expected_jobs


def test_run_without_pythia_names_the_alternatives_before_any_job(tmp_path):
    code = (
        "import sys; from unsculpt.cli.main import main; sys.modules['pythia8mc'] = None; "
        "main(['init']); main(['run'])"
    )
    process = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, text=True, capture_output=True)
    assert process.returncode == 1
    (error_line,) = re.findall(r"(?im)^.*error.*$", process.stderr)
    assert re.match("error: the simulation requires pythia8mc.*`samples`.*`tables`", error_line)
    assert not (tmp_path / "results").exists()
