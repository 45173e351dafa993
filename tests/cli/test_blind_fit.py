import gaussian_jets
import numpy as np
import pandas as pd
import pytest

import unsculpt

BASE_FLAGS = ("--scores", "score", "--conditions", "mass", "--method", "ddt", "--score-kind", "logit")


def write_table(path, scores, mass):
    pd.DataFrame({"score": scores, "mass": mass, "msd": mass + 1}).to_parquet(path)


@pytest.fixture
def base_path(run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table("simulation.parquet", *gaussian_jets.sample_jets(2000, 0))
    output = run_cli(
        "fit", "simulation.parquet", *BASE_FLAGS, "--rejection", 0.8, "--replicas", 2, "-o", "base"
    )
    assert "tightest supported rejection: 95 %\nsupported range of mass: 2" in output
    return tmp_path / "base"


@pytest.mark.parametrize(("flags", "low"), [((), 70), (("--blind-on", "msd"), 69)])
def test_blind_fit_uses_the_data_sample_and_nothing_of_its_window(flags, low, base_path, run_cli, tmp_path):
    (tmp_path / "dataset.yaml").write_text(
        "samples: {qcd: {files: [simulation.parquet], role: background}, "
        "run: {files: [data.parquet], role: data}}"
    )
    scores, mass = gaussian_jets.sample_jets(2000, 0, is_data=True)
    outside = (mass < low) | (mass > low + 30)
    results = set()
    # Many rows at one mass would be a sentinel, if they were seen.
    for arrays in ((scores, np.where(outside, mass, 80)), (scores[outside], mass[outside])):
        write_table("data.parquet", *arrays)
        output = run_cli(
            "fit",
            "dataset.yaml",
            "--base-model",
            base_path,
            "--blind",
            70,
            100,
            *flags,
            "--replicas",
            2,
            "-o",
            "m",
        )
        results.add((output, (tmp_path / "m").read_bytes()))
    assert len(results) == 1
    assert f"rows read outside 70 to 100: {outside.sum()}\n" in output
    expected = unsculpt.DDT(rejection=0.8, score_kind="logit", blind_range=(low, low + 30), replica_count=2)
    expected.fit(scores, mass, base_model=unsculpt.load(base_path))
    np.testing.assert_allclose(
        unsculpt.load("m").transform(scores, mass, replica_index=1),
        expected.transform(scores, mass, replica_index=1),
    )


def test_blind_fit_names_its_errors_and_protects_the_base_model(base_path, run_cli, run_cli_expecting_error):
    scores, mass = gaussian_jets.sample_jets(2000, 1)
    write_table("mev.parquet", scores, 1000 * mass)
    for arguments, message in [
        (("simulation.parquet", "--base-model", "base", "-o", "base"), "input"),
        (("mev.parquet", "--base-model", "base", "-o", "m"), "/ 1000"),
        (("simulation.parquet", "--base-model", "base", "--rejection", 0.5, "-o", "m"), "rejection=0.8"),
        (("simulation.parquet", *BASE_FLAGS, "--blind", 100, 70, "-o", "m"), "--blind: the lower limit"),
        (("simulation.parquet", *BASE_FLAGS, "--blind-on", "msd", "-o", "m"), "--blind-on: requires"),
        (("simulation.parquet", *BASE_FLAGS, "--replicas", -1, "-o", "m"), "--replicas:"),
        (("simulation.parquet", "-o", "m"), "--scores and --conditions are required"),
    ]:
        assert message in run_cli_expecting_error("fit", *arguments)
    assert "--base-model" in run_cli("fit", "simulation.parquet", *BASE_FLAGS, "--blind", 70, 100, "-o", "m")
