"""Fresh installations outside the checkout, and the conda environment. Run with `make test-install`."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from workflow.helpers import (
    REPOSITORY,
    RUN_TIMEOUT,
    SMALL_CONFIG,
    read_json_result,
    read_result_files,
    run_workflow,
)

# The pinned release is the one that the other tests run on.
REQUIREMENTS = (REPOSITORY / "envs/requirements.txt").read_text()
TORCH_REQUIREMENT = re.search(r"^torch==\S+", REQUIREMENTS, re.MULTILINE)[0]


def run_checked(directory, *arguments, expected_status=0):
    """Run a command, check its exit status, and return its stdout and stderr."""
    command = list(map(str, arguments))
    process = subprocess.run(command, cwd=directory, text=True, capture_output=True, timeout=RUN_TIMEOUT)
    output = process.stdout + process.stderr
    assert process.returncode == expected_status, output[-4000:]
    return output


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_initializes_and_runs_the_workflow(source, tmp_path):
    package_url = f"git+file://localhost{REPOSITORY}"
    if source == "wheel":
        run_checked(tmp_path, sys.executable, "-m", "pip", "wheel", "--no-deps", REPOSITORY)
        package_url = next(tmp_path.glob("*.whl")).as_uri()
    run_checked(tmp_path, sys.executable, "-m", "venv", "env")
    python = tmp_path / "env/bin/python"
    unsculpt = tmp_path / "env/bin/unsculpt"
    directory = tmp_path / "empty"
    directory.mkdir()

    run_checked(directory, python, "-m", "pip", "install", TORCH_REQUIREMENT, f"unsculpt @ {package_url}")
    assert not re.search("snakemake|pythia", run_checked(directory, python, "-m", "pip", "list"))
    fit_code = "import numpy, unsculpt; unsculpt.Cnots().fit(*numpy.random.rand(2, 999)).save('m')"
    run_checked(directory, python, "-c", fit_code)
    run_checked(directory, unsculpt, "init")
    for arguments, extra in ((["run"], "workflow"), (["export", "m", "-o", "m.onnx"], "export")):
        output = run_checked(directory, unsculpt, *arguments, expected_status=1)
        assert f'install the extra "unsculpt[{extra}]"' in output

    run_checked(directory, python, "-m", "pip", "install", f"unsculpt[workflow] @ {package_url}")
    (directory / "small.json").write_text(json.dumps(SMALL_CONFIG))
    run_checked(directory, unsculpt, "run", "--cores", "2", "--configfile", "small.json")
    assert len(read_result_files(directory, "report.html", "figures/*.pdf")) > 15
    shutil.rmtree(tmp_path / "env")


def test_jobs_run_in_the_conda_environment(tmp_path, monkeypatch):
    if not shutil.which("conda"):
        options = ["--yes", "--prefix", tmp_path / "conda", "--channel", "conda-forge"]
        run_checked(tmp_path, "micromamba", "create", *options, "conda")
        monkeypatch.setenv("PATH", str(tmp_path / "conda/condabin"), prepend=os.pathsep)
    run_workflow(tmp_path, SMALL_CONFIG, "--sdm", "conda")
    (torch_metadata_path,) = tmp_path.glob(".snakemake/conda/*/conda-meta/pytorch-[0-9]*.json")
    versions = read_json_result(tmp_path, "provenance.json")["versions"]
    assert versions["torch"].startswith(json.loads(torch_metadata_path.read_text())["version"])
    assert len(read_result_files(tmp_path, "report.html", "figures/*.pdf")) > 15
    shutil.rmtree(tmp_path / ".snakemake/conda")
