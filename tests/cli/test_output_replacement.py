"""A command replaces its own earlier output, and no other file without --force."""

import json
import os
import shlex
import shutil
from pathlib import Path

import awkward as ak
import h5py
import numpy as np
import onnx
import pandas as pd
import pytest
import uproot

import unsculpt
from unsculpt.cli.main import main
from unsculpt.io.outputs import TABLE_SUFFIXES

STORED_DIRECTORY = Path(__file__).parents[1] / "stored" / "format1"
FIT = "fit jets.parquet --scores score --conditions mass --method ddt -o"
APPLY = "apply model jets.parquet -o"
SWEIGHTS = "sweights jets.parquet --mass mass --range 40 200 -o"
EVALUATE = "evaluate jets.parquet --model model -o"
EXPORT = "export model -o"


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    rng = np.random.default_rng(0)
    columns = {
        "score": rng.random(2000),
        "mass": np.r_[rng.normal(90, 5, 1000), 30 + rng.exponential(70, 1000)],
    }
    pd.DataFrame(columns).to_parquet(directory / "jets.parquet")
    jagged = {name: ak.unflatten(column, 2) for name, column in columns.items()}
    ak.to_parquet(ak.from_regular(ak.Array(jagged), axis=None), directory / "jagged.parquet")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        assert main([*FIT.split(), "model"]) == 0
    return directory


@pytest.fixture(autouse=True)
def _work_in_temporary_directory(input_directory, tmp_path, monkeypatch):
    shutil.copytree(input_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def write_table(name, *column_names):
    columns = {column: np.arange(3.0) for column in column_names}
    if name.endswith(".root"):
        with uproot.recreate(name) as file:
            file.mktree("Events", columns)
    elif name.endswith((".h5", ".hdf5")):
        with h5py.File(name, "w") as file:
            file.update(columns)
    elif name.endswith(".parquet"):
        pd.DataFrame(columns).to_parquet(name)
    else:
        pd.DataFrame(columns).to_csv(name, index=False)


@pytest.fixture
def assert_protected(run_cli_expecting_error):
    def assert_not_replaced(command, name):
        content = Path(name).read_bytes()
        message = run_cli_expecting_error(*shlex.split(command))
        assert name in message
        assert "--force" in message
        assert Path(name).read_bytes() == content

    return assert_not_replaced


@pytest.mark.parametrize("command", [FIT, APPLY, SWEIGHTS])
@pytest.mark.parametrize("suffix", TABLE_SUFFIXES)
def test_ntuple_is_not_replaced(command, suffix, assert_protected):
    write_table(f"qcd{suffix}", "mass", "score_flat", "sweight_signal")
    assert_protected(f"{command} qcd{suffix}", f"qcd{suffix}")


@pytest.mark.parametrize(
    ("command", "column_names"),
    [(APPLY, ["sweight_signal"]), (SWEIGHTS, ["score_flat"]), (APPLY, ["score_flat", "entry"])],
)
def test_table_of_another_command_is_not_replaced(command, column_names, assert_protected):
    write_table("table.root", *column_names)
    assert_protected(f"{command} table.root", "table.root")


@pytest.mark.parametrize("extra", [np.histogram([1.0, 2.0]), {"x": np.arange(3.0)}, "a note"], ids=type)
def test_root_result_with_other_object_is_not_replaced(extra, assert_protected):
    write_table("friend.root", "score_flat")
    with uproot.update("friend.root") as file:
        file["extra"] = extra
    assert_protected(f"{APPLY} friend.root", "friend.root")


@pytest.mark.parametrize(("key", "value"), [("luminosity", 139.0), ("group/mass", [1.0, 2.0])])
def test_hdf5_result_with_other_object_is_not_replaced(key, value, assert_protected):
    write_table("flat.h5", "score_flat")
    with h5py.File("flat.h5", "a") as file:
        file[key] = value
    assert_protected(f"{APPLY} flat.h5", "flat.h5")


def test_fit_does_not_replace_tagger(assert_protected):
    shutil.copy(STORED_DIRECTORY / "tagger.safetensors", "tagger.safetensors")
    assert_protected(f"{FIT} tagger.safetensors", "tagger.safetensors")


@pytest.mark.parametrize(
    ("command", "name", "content"),
    [
        (f"{EXPORT} jec.json", "jec.json", json.dumps({"corrections": [{"name": "L2Relative"}]}).encode()),
        (f"{EXPORT} tagger.onnx", "tagger.onnx", onnx.ModelProto(ir_version=8).SerializeToString()),
        (f"{SWEIGHTS} new.h5 --save-fit config.json", "config.json", b'{"luminosity": 139}'),
        (f"{SWEIGHTS} new.h5 --plot paper.pdf", "paper.pdf", b"%PDF-1.5\n%a paper"),
        (f"{EVALUATE} .", "metrics.json", b'{"accuracy": 0.9}'),
        (f"{EVALUATE} .", "report.html", b"<html>notes</html>"),
        (f"{EVALUATE} .", "sculpting.png", b"\x89PNG\r\n\x1a\n a screenshot"),
        (f"{APPLY} truncated.root", "truncated.root", b"root\0\0"),
    ],
)
def test_other_file_is_not_replaced(command, name, content, assert_protected):
    Path(name).write_bytes(content)
    assert_protected(command, name)


def test_output_is_checked_before_inputs_are_read(assert_protected):
    write_table("qcd.root", "mass")
    Path("jets.parquet").write_bytes(b"corrupted")
    assert_protected(f"{FIT} qcd.root", "qcd.root")


def test_force_replaces_other_file(run_cli):
    for name in ("a.root", "b.root", "c.root"):
        write_table(name, "mass")
    run_cli(*FIT.split(), "a.root", "--force")
    run_cli(*APPLY.split(), "b.root", "--force")
    run_cli(*SWEIGHTS.split(), "c.root", "--force")
    assert unsculpt.load("a.root").method == "ddt"
    assert uproot.open("b.root:tree").keys() == ["score_flat"]
    assert uproot.open("c.root:tree").keys() == ["sweight_signal", "sweight_background"]


@pytest.mark.parametrize("name", ["jets.parquet", "link.parquet"])
def test_force_does_not_replace_input(name, run_cli_expecting_error):
    Path("link.parquet").symlink_to("jets.parquet")
    assert "never overwritten" in run_cli_expecting_error(*APPLY.split(), name, "--force")


def test_force_does_not_replace_special_file(run_cli_expecting_error):
    os.mkfifo("pipe")
    assert "not a regular file" in run_cli_expecting_error(*FIT.split(), "pipe", "--force")


@pytest.mark.parametrize("command", [APPLY, SWEIGHTS])
@pytest.mark.parametrize("table", ["jets.parquet", "jagged.parquet"])
@pytest.mark.parametrize("suffix", [".root", ".h5", ".parquet", ".csv.gz"])
def test_table_command_can_be_repeated(command, table, suffix, run_cli):
    arguments = f"{command} result{suffix}".replace("jets.parquet", table).split()
    assert run_cli(*arguments) == run_cli(*arguments)


@pytest.mark.parametrize(
    "command",
    [
        f"{FIT} model",
        f"{EXPORT} model.onnx",
        f"{EXPORT} model.json",
        f"{SWEIGHTS} weights.h5 --save-fit fit.json --plot fit.png",
        f"{EVALUATE} check",
    ],
)
def test_other_command_can_be_repeated(command, run_cli):
    assert run_cli(*command.split()) == run_cli(*command.split())


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (FIT, "quantile.safetensors"),
        (f"{SWEIGHTS} weights.h5 --save-fit", "mass_fit.json"),
        *((APPLY, f"tables/flat{suffix}") for suffix in (".root", ".h5", ".parquet", ".csv")),
        *((SWEIGHTS, f"tables/sweights{suffix}") for suffix in (".root", ".h5", ".parquet", ".csv")),
    ],
)
def test_output_of_first_release_is_replaced(command, name, run_cli):
    path = Path(shutil.copy(STORED_DIRECTORY / name, "."))
    run_cli(*command.split(), path)
    assert path.read_bytes() != (STORED_DIRECTORY / name).read_bytes()


@pytest.mark.parametrize(("command", "name"), [(FIT, "new"), (APPLY, "flat.csv"), (SWEIGHTS, "weights.h5")])
def test_next_run_removes_temporary_file_of_killed_run(command, name, run_cli):
    stale_path = Path(f".{name}.0123abcd.partial")
    other_output_path = Path(f".{name}.gz.0123abcd.partial")
    stale_path.write_text("half")
    other_output_path.write_text("half")
    run_cli(*command.split(), name)
    assert list(Path().glob(".*.partial")) == [other_output_path]
