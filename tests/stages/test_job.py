"""The setup, log and exit status of a workflow job."""

import logging
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from unsculpt import InputError
from unsculpt.stages.job import THREAD_VARIABLES, run_job

REPOSITORY = Path(__file__).parents[2]


class NamedFiles(dict):
    """A mock of Snakemake's file lists, which are indexed by name but iterate over their values."""

    def __iter__(self):
        return iter(self.values())


@pytest.fixture
def context(tmp_path, monkeypatch):
    """A mock of the `snakemake` object. The logger and the environment are restored after the test."""
    logger = logging.getLogger("unsculpt")
    original_level = logger.level
    monkeypatch.setattr(logger, "handlers", [])
    for name in THREAD_VARIABLES:
        monkeypatch.setenv(name, "1")
    output = NamedFiles(model=str(tmp_path / "model.json"))
    yield SimpleNamespace(rule="fit", input=NamedFiles(), output=output, params={}, log=[tmp_path / "log"])
    for handler in logger.handlers:
        handler.close()
    logger.setLevel(original_level)


def test_run_job_sets_the_thread_count_and_removes_temporary_files(context, tmp_path):
    temporary_path = tmp_path / ".model.json.0123abcd.partial"
    temporary_path.touch()
    with run_job(context, thread_count=3) as job:
        assert {os.environ[name] for name in THREAD_VARIABLES} == {"3"}
        assert not temporary_path.exists()
        assert job.get_output_path("model") == tmp_path / "model.json"
        job.log_result("rows read: 5")
    assert context.log[0].read_text().endswith("rows read: 5\ndone\n")


@pytest.mark.parametrize(
    ("error", "expected_message", "has_traceback"),
    [
        (InputError("invalid column"), "error: invalid column", False),
        (OSError("disk full"), "error: disk full", False),
        (ModuleNotFoundError(name="fastjet"), 'install the extra "unsculpt[workflow]"', False),
        (KeyError("bug"), "rule fit failed", True),
    ],
)
def test_run_job_logs_an_error_and_exits(context, capsys, error, expected_message, has_traceback):
    with pytest.raises(SystemExit, match="1"), run_job(context):
        raise error
    for output in (context.log[0].read_text(), capsys.readouterr().err):
        assert expected_message in output
        assert ("Traceback" in output) == has_traceback


def test_bootstrap_finds_the_package_without_importing_numpy():
    # As in a conda environment, the path has the dependencies but not unsculpt: -S skips the .pth files.
    search_paths = [path for path in sys.path if path.endswith("site-packages")]
    search_paths.append(str(REPOSITORY / "workflow/scripts"))
    preamble = f"import sys; sys.path += {search_paths}; snakemake = None"
    code = f"{preamble}; import unsculpt_bootstrap; print(*sys.modules)"
    environment = {"UNSCULPT_PARENT": str(REPOSITORY / "src")}
    modules = subprocess.check_output([sys.executable, "-IS", "-c", code], env=environment, text=True).split()
    assert "unsculpt.stages.job" in modules
    assert {"numpy", "torch"}.isdisjoint(modules)


def test_stage_modules_of_short_jobs_import_no_heavy_library():
    stage_names = ("evaluation", "provenance", "reporting", "samples", "studies")
    code = f"import sys, {', '.join(f'unsculpt.stages.{name}' for name in stage_names)}; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"torch", "scipy", "matplotlib", "pandas", "uproot"}.isdisjoint(modules)
