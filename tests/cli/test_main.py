"""Start-up, --version, init, and the help texts."""

import subprocess
import sys

import pytest
import yaml

import unsculpt
from unsculpt.cli.main import COMMANDS, main
from unsculpt.config.schema import Config


def test_help_imports_no_heavy_library():
    code = "import sys, unsculpt; from unsculpt.cli.main import build_parser; build_parser().format_help()"
    stdout = subprocess.check_output([sys.executable, "-c", f"{code}; print(*sys.modules)"], text=True)
    modules = set(stdout.split())
    assert "unsculpt.cli.fit" in modules
    assert not {"torch", "matplotlib", "snakemake", "scipy"} & modules


def test_version_flag_prints_package_version(capsys):
    with pytest.raises(SystemExit) as exit_info:
        main(["--version"])
    assert exit_info.value.code == 0
    assert capsys.readouterr().out == f"unsculpt {unsculpt.__version__}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_help_of_command_is_printed(command, capsys):
    with pytest.raises(SystemExit) as exit_info:
        main([command, "--help"])
    assert exit_info.value.code == 0
    assert capsys.readouterr().out.startswith(f"usage: unsculpt {command}")


def test_init_writes_default_config_once(run_cli, run_cli_expecting_error, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "unsculpt init" in run_cli_expecting_error("run")
    run_cli("init")
    path = tmp_path / "config/config.yaml"
    assert Config.from_mapping(yaml.safe_load(path.read_text())) == Config()
    path.write_text("seed: 7")
    assert "never overwritten" in run_cli_expecting_error("init")
    assert path.read_text() == "seed: 7"
