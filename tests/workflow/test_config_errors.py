"""An invalid config stops the run before any job, with a message and no traceback."""

import pytest
from workflow.helpers import run_workflow_expecting_error, write_score_table


def assert_fails_before_any_job(directory, config, expected_message):
    output = run_workflow_expecting_error(directory, config)
    assert expected_message in output
    assert "Traceback" not in output
    assert not (directory / "results").exists()


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"files": "missing.root"}, "missing.root: no such file"),
        ({"files": "{a}.root"}, "must not contain braces"),
        ({"label": "lable"}, "did you mean 'label'"),
    ],
)
def test_run_rejects_invalid_tables(tmp_path, overrides, expected_message):
    tables = write_score_table(tmp_path)["tables"] | overrides
    assert_fails_before_any_job(tmp_path, {"tables": tables}, expected_message)


@pytest.mark.parametrize(
    ("config", "expected_key"),
    [
        (
            {"decorrelators": {"flat": {"method": "cnots", "scores": "p_vb", "options": {"steps": 5}}}},
            "decorrelators.flat.options.steps",
        ),
        ({"sweights": {"mass_range": [150, 50]}}, "mass_range"),
    ],
)
def test_run_rejects_an_invalid_option(tmp_path, config, expected_key):
    assert_fails_before_any_job(tmp_path, config, expected_key)
