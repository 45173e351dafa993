"""`apply` on several tables: output paths, processes, resuming and variations."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from helpers import read_expressions

import unsculpt
from unsculpt.cli.main import main
from unsculpt.io.files import write_chunks
from unsculpt.simulate.toy import toy_jets

NAMES = ["a/0.root", "a/1.root.1", "b/0.root", "b/deep/2.parquet"]
APPLY = ["apply", "model", "in", "-o", "out"]
MASS = "FatJet_msoftdrop"
EXIT_TIMEOUT = 60


def write_jets(path, seed, jet_count=300):
    jets = toy_jets(jet_count, 0, seed)
    jets["mass"][:1] = -1
    with write_chunks(Path(path), "Events") as append_rows:
        append_rows(
            {"score": jets["p_vb"], MASS: jets["mass"], "factor": np.full(jet_count, 1.5)},
            np.full(jet_count // 2, 2),
        )


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    for seed, name in enumerate(NAMES):
        write_jets(directory / "in" / name, seed)
    fit = f"fit {directory}/in --scores score --conditions {MASS} --method ddt -o {directory}/model"
    assert main(fit.split()) == 0
    return directory


@pytest.fixture(autouse=True)
def copy_inputs(input_directory, tmp_path, monkeypatch):
    shutil.copytree(input_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def assert_matches_library(name, column="score_flat", mass_factor=1, score_factor=1, replica_index=None):
    score, mass = read_expressions(Path("in", name), ["score", MASS])
    expected = unsculpt.load("model").transform(
        score * score_factor, np.where(mass == -1, np.nan, mass * mass_factor), replica_index=replica_index
    )
    np.testing.assert_allclose(read_expressions(Path("out", name), [column])[0], expected, rtol=1e-12)


def list_outputs():
    return sorted(str(path.relative_to("out")) for path in Path("out").rglob("[!.]*.*"))


@pytest.mark.parametrize("process_count", [1, 2])
def test_apply_mirrors_the_inputs(process_count, run_cli):
    stdout = run_cli(*APPLY, "--jobs", process_count)
    assert "4 files in out: 1200 rows, of which 4 cannot be scored" in stdout
    assert list_outputs() == NAMES
    for name in NAMES:
        assert_matches_library(name)
    assert len(read_expressions(Path("out", NAMES[0]), ["score_flat[0]"])[0]) == 150


def test_apply_takes_input_root_and_all_samples_of_a_dataset(run_cli):
    run_cli("apply", "model", "in/b/0.root", "--input-root", ".", "-o", "out")
    assert list_outputs() == ["in/b/0.root"]
    shutil.rmtree("out")
    Path("dataset.yaml").write_text("samples: {a: {files: in/a, role: data}, b: {files: in/b, role: signal}}")
    run_cli("apply", "model", "dataset.yaml", "-o", "out")
    assert list_outputs() == NAMES


def test_apply_resumes_after_an_error(run_cli, capsys):
    Path("in/b/0.root").write_text("corrupt")
    assert main([*APPLY, "--jobs", "2"]) == 1
    assert "in/b/0.root cannot be read" in capsys.readouterr().err
    complete_count = len(list_outputs())
    write_jets("in/b/0.root", 2)
    first_status = Path("out", NAMES[0]).stat()
    assert f"1200 rows, of which 4 cannot be scored and are NaN; {complete_count} files" in run_cli(*APPLY)
    assert Path("out", NAMES[0]).stat().st_ino == first_status.st_ino
    assert_matches_library("b/0.root")


def test_apply_repeats_exactly_the_outputs_that_are_outdated(run_cli):
    run_cli(*APPLY)
    assert "4 files were complete" in run_cli(*APPLY)
    write_jets("in/a/0.root", seed=9)
    shutil.copy("out/a/1.root.1", "out/b/0.root")
    assert "2 files were complete" in run_cli(*APPLY)
    for name in NAMES:
        assert_matches_library(name)
    for options in (["--scores", "score=1 - score"], [], ["--vary", "up:score=score / 2"], []):
        assert "complete" not in run_cli(*APPLY, *options)
    run_cli("fit", "in/a", "--scores", "score", "--conditions", MASS, "--method", "ddt", "-o", "model")
    assert "complete" not in run_cli(*APPLY)


def test_apply_evaluates_variations(run_cli):
    variations = [f"jmsUp:{MASS}={MASS} * 1.02", f"both:{MASS}={MASS} * factor", "both:score=score / 2"]
    run_cli(*APPLY, *(f"--vary={variation}" for variation in variations))
    assert_matches_library(NAMES[0])
    assert_matches_library(NAMES[0], "score_flat_jmsUp", mass_factor=1.02)
    assert_matches_library(NAMES[0], "score_flat_both", mass_factor=1.5, score_factor=0.5)


def test_apply_writes_replicas_and_does_not_resume_outputs_without_them(run_cli):
    run_cli(*f"fit in --scores score --conditions {MASS} --method ddt --replicas 2 -o model".split())
    run_cli(*APPLY)
    assert "complete" not in run_cli(*APPLY, "--replicas")
    assert "4 files were complete" in run_cli(*APPLY, "--replicas")
    assert_matches_library(NAMES[0])
    for index in range(2):
        assert_matches_library(NAMES[0], f"score_flat_replica_{index}", replica_index=index)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("-o out --replicas", "requires a model with replicas"),
        ("-o in --force", "is one of the inputs"),
        ("-o out.root", "must be a directory"),
        ("-o out --input-root in/a", "in/b/0.root is not inside"),
        ("-o out --jobs 0", "at least 1, got 0"),
        ("-o out --vary up", "NAME:COLUMN=EXPR"),
        ("-o out --vary up:factor=2", f"one of score, {MASS}, got 'factor'"),
        ("-o out --vary up:score*2=score", "one of score"),
        ("-o out --vary up:score=1 --vary up:score=0", "twice"),
    ],
)
def test_apply_rejects_invalid_options(options, expected_message, capsys):
    assert main(["apply", "model", "in", *options.split()]) == 1
    assert expected_message in capsys.readouterr().err
    assert not list_outputs()


def test_apply_checks_all_outputs_before_it_writes_any(run_cli_expecting_error):
    write_jets("out/b/0.root", seed=0)
    assert "out/b/0.root exists and is not" in run_cli_expecting_error(*APPLY)
    assert list_outputs() == ["b/0.root"]


@pytest.mark.parametrize(
    ("signal_number", "expected_output"), [(signal.SIGKILL, b""), (signal.SIGINT, b"600\n")]
)
def test_workers_exit_with_their_parent(signal_number, expected_output, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    script = (
        "import signal, time; from unsculpt.utils.process_pool import run_in_processes\n"
        "from contextlib import closing; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "with closing(run_in_processes(lambda: time.sleep, [600, 0], 2, 'fork', print)) as results:\n"
        "    for _ in results: print(flush=True)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        assert len(psutil.Process(parent.pid).children()) == 2
        parent.send_signal(signal_number)
        # The pipe closes only when the workers, which inherited it, have exited.
        assert parent.communicate(timeout=EXIT_TIMEOUT)[0] == expected_output
