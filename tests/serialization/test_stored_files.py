"""Files that a release wrote still load, and give the outputs that were recorded then."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import make_toy_jets
from safetensors import safe_open

import unsculpt
from unsculpt.cli.main import main
from unsculpt.core.jets import Jets
from unsculpt.serialization import container
from unsculpt.tagger.storage import load_tagger, save_tagger
from unsculpt.tagger.training import score_jets

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"
# The header values that a decorrelator of an older format gains when it is saved again.
ADDED_DEFAULTS = {
    "options": {"joint": True, "sentinels": None, "replica_count": 0, "blind_range": None},
    "report": {"sentinels": [], "tie_limit": None, "p_value": None}
    | {"max_rejection": None, "condition_ranges": [], "gaps": []},
}
ADDED_PIPELINE_DEFAULTS = {"source": None, "replicas": None, "gaps": None}
CASES = [
    pytest.param(path.with_name(name), case, id=f"{path.parent.name}/{name}")
    for path in sorted(STORED_DIRECTORY.glob("*/expected.json"))
    for name, case in json.loads(path.read_text()).items()
]


def compute_outputs(path, case, work_directory):
    if path.suffix == ".json":
        return unsculpt.SPlot(unsculpt.load_fit(path)).weights(*case["inputs"])["signal"]
    if path.stem == "tagger":
        return score_jets(load_tagger(path), Jets.from_constituents(np.array(case["inputs"][0])))
    if "table" not in case:
        return unsculpt.load(path, "cpu").transform(*case["inputs"])
    table_path = work_directory / "table.parquet"
    output_path = work_directory / "flat.parquet"
    pd.DataFrame(case["table"]).to_parquet(table_path)
    assert main(["apply", str(path), str(table_path), "-o", str(output_path)]) == 0
    return pd.read_parquet(output_path).iloc[:, 0]


def copy_through_api(path, copy_path):
    if path.suffix == ".json":
        unsculpt.save_fit(unsculpt.load_fit(path), copy_path)
    elif path.stem == "tagger":
        save_tagger(copy_path, load_tagger(path))
    else:
        unsculpt.load(path, "cpu").save(copy_path)


def read_contents(path):
    """Return all that a file stores except its version and checksum, without using unsculpt."""
    if path.suffix == ".json":
        header = json.loads(path.read_text())
    else:
        with safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()["unsculpt"])
            header["arrays"] = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    return {key: value for key, value in header.items() if key not in ("format_version", "sha256")}


def migrate_grid(contents):
    """Replace a grid of formats 1 and 2 with the same grid in the keys of format 3."""
    grid = contents["map"].get("grid", {})
    if grid.get("part") == "ConditionGrid":
        low = contents["arrays"]["grid.low"]
        contents["arrays"]["grid.start"] = np.zeros_like(low)
        shape = [grid["size"]] * len(low)
        contents["map"]["grid"] = {"part": "ShearedGrid", "first_axis": 0, "shear": 0, "shape": shape}


@pytest.mark.parametrize(("path", "case"), CASES)
def test_stored_file_gives_recorded_outputs(path, case, tmp_path):
    expected = np.array(case["outputs"], float)
    np.testing.assert_allclose(compute_outputs(path, case, tmp_path), expected, atol=1e-4)
    if "replica_outputs" in case:
        replica = unsculpt.load(path, "cpu").transform(*case["inputs"], replica_index=1)
        np.testing.assert_allclose(replica, np.array(case["replica_outputs"], float), atol=1e-4)
    for name, expected_yield in case.get("yields", {}).items():
        np.testing.assert_allclose(unsculpt.load_fit(path).yields[name], expected_yield, rtol=1e-6)


@pytest.mark.parametrize(("path", "case"), CASES)
def test_saving_again_keeps_keys_values_and_outputs(path, case, tmp_path):
    copy_path = tmp_path / path.name
    copy_through_api(path, copy_path)
    expected = read_contents(path)
    if "method" in expected:
        for section, defaults in ADDED_DEFAULTS.items():
            expected[section] = defaults | expected[section]
        migrate_grid(expected)
        for pipeline in expected["map"].get("pipelines", [expected["map"]]):
            pipeline.update(ADDED_PIPELINE_DEFAULTS | pipeline)
    np.testing.assert_equal(read_contents(copy_path), expected)
    np.testing.assert_array_equal(
        compute_outputs(copy_path, case, tmp_path), compute_outputs(path, case, tmp_path)
    )


def test_format2_model_keeps_its_tie_breaking_and_ignores_tie_key():
    model = unsculpt.load(STORED_DIRECTORY / "format2" / "quantile_columns.safetensors", "cpu")
    starts, stops = torch.tensor([[[0.25]], [[0.75]]], dtype=torch.float64)
    model.pipeline.tie_breaker = replace(model.pipeline.tie_breaker, starts=starts, stops=stops)
    scores, conditions = torch.tensor([[[0.5, 0.5, 0.8]], [[80, 125, 80]]], dtype=torch.float64)
    # Computed with release 0.2.
    expected = [0.5337733986798039, 0.7050813847558457, 0.8]
    np.testing.assert_array_equal(model.pipeline.tie_breaker(scores, conditions, conditions + 1)[0], expected)


def test_older_format_cannot_hold_newer_modules(tmp_path, monkeypatch):
    monkeypatch.setattr(container, "FORMAT_VERSION", 2)
    unsculpt.DDT().fit(*make_toy_jets(1000, one_score=True)).save(tmp_path / "model")
    with pytest.raises(unsculpt.InputError, match="corrupted"):
        unsculpt.load(tmp_path / "model")
