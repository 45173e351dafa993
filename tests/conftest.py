import os
from pathlib import Path

# The test files run in parallel, one process per core.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest
from hypothesis import settings

from unsculpt.cli.main import main

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")

REAL_DATA_DIRECTORY = Path(__file__).parents[2] / "shared" / "data" / "real"


def pytest_collection_modifyitems(items):
    """Start the slowest files first, so that no process runs alone at the end."""
    items.sort(key=lambda item: (item.path.name != "test_whole_run.py", item.path.parent.name != "workflow"))


@pytest.fixture
def real_data_directory():
    """The directory of files written by experiments, which is not part of the repository."""
    if not REAL_DATA_DIRECTORY.is_dir():
        pytest.skip(f"{REAL_DATA_DIRECTORY} does not exist")
    return REAL_DATA_DIRECTORY


@pytest.fixture
def run_cli(capsys):
    """A function that runs `unsculpt ...`, asserts success, and returns stdout."""

    def run_command(*arguments):
        exit_status = main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        assert exit_status == 0, captured.err
        return captured.out

    return run_command


@pytest.fixture
def run_cli_expecting_error(capsys):
    """A function that runs `unsculpt ...`, asserts a one-line error and no output, and returns that line."""

    def run_command(*arguments):
        arguments = [str(argument) for argument in arguments]
        output_path = Path(arguments[arguments.index("-o") + 1]) if "-o" in arguments else None
        existed = output_path and output_path.exists()
        assert main(arguments) == 1
        (message,) = capsys.readouterr().err.splitlines()
        if output_path:
            assert output_path.exists() == existed
            assert not list(output_path.parent.glob(".*partial"))
        return message

    return run_command
