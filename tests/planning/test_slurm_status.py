import pytest

from unsculpt.errors import UnsculptError
from unsculpt.planning.slurm_status import select_status_command


@pytest.fixture
def install_mock_slurm(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))

    def install_commands(has_accounting, min_job_age):
        scripts = {
            "sacct": "exit 0" if has_accounting else "exit 1",
            "scontrol": f"echo 'MessageTimeout = 10 sec'; echo 'MinJobAge      = {min_job_age} sec'",
        }
        for name, script in scripts.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / name).chmod(0o700)

    return install_commands


@pytest.mark.parametrize(
    ("has_accounting", "min_job_age", "expected"),
    [(True, 2, "sacct"), (True, 300, "sacct"), (False, 300, "squeue")],
)
def test_status_command_prefers_accounting(install_mock_slurm, has_accounting, min_job_age, expected):
    install_mock_slurm(has_accounting, min_job_age)
    assert select_status_command() == expected


def test_short_job_age_without_accounting_is_an_error(install_mock_slurm):
    install_mock_slurm(False, 120)
    with pytest.raises(UnsculptError, match=r"MinJobAge.*got 120 s"):
        select_status_command()
