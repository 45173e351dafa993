"""A corrupted or edited file raises an error instead of giving other outputs."""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import unsculpt
from unsculpt.serialization.container import open_model, write_model

FORMAT1_DIRECTORY = Path(__file__).parents[1] / "stored" / "format1"


@pytest.fixture
def model_path(tmp_path):
    unsculpt.load(FORMAT1_DIRECTORY / "ddt_logit_below.safetensors").save(tmp_path / "model")
    return tmp_path / "model"


def read_header_text(path):
    with safe_open(path, "numpy") as file:
        return file.metadata()["unsculpt"]


def replace_header_text(path, text, output_path):
    save_file(load_file(path), output_path, {"unsculpt": text})


def iterate_single_edits(text):
    """Yield `text` with one digit or one boolean changed."""
    for match in re.finditer(r"\d|true|false", text):
        old = match[0]
        new = {"true": "false", "false": "true"}.get(old) or str((int(old) + 1) % 10)
        yield text[: match.start()] + new + text[match.end() :]


def test_save_writes_safetensors_with_latest_header(model_path):
    header = json.loads(read_header_text(model_path))
    assert (header["format_version"], header["kind"], header["method"]) == (4, "decorrelator", "ddt")


def test_write_model_keeps_transposed_and_scalar_arrays(tmp_path):
    arrays = {"transposed": np.arange(6.0).reshape(2, 3).T, "scalar": np.array(3, np.float32)}
    write_model(tmp_path / "model", "example", {"metadata": {2: (1, 2), 10: "x"}}, arrays)
    with open_model(tmp_path / "model", "example") as (header, loaded):
        assert header["metadata"] == {"2": [1, 2], "10": "x"}
    for name, array in arrays.items():
        np.testing.assert_array_equal(loaded[name], array, strict=True)


@pytest.mark.parametrize(
    "corrupt",
    [
        pytest.param(lambda data: data[:-100], id="truncated"),
        pytest.param(lambda data: data[:-9] + b"x" * 9, id="array bytes"),
        pytest.param(lambda data: data.replace(b'"F64"', b'"I64"', 1), id="array type"),
        pytest.param(lambda data: data.replace(b'version\\": 4', b'version\\": 1'), id="older version"),
        pytest.param(lambda data: b"", id="empty"),
        pytest.param(lambda data: pickle.dumps(1), id="pickle"),
    ],
)
def test_load_rejects_corrupted_file(model_path, corrupt):
    model_path.write_bytes(corrupt(model_path.read_bytes()))
    with pytest.raises(unsculpt.InputError, match="corrupted"):
        unsculpt.load(model_path)


def test_load_rejects_every_edit_of_latest_header(model_path, tmp_path):
    text = read_header_text(model_path)
    edits = [edit for edit in iterate_single_edits(text) if not is_same_json(edit, text)]
    assert len(edits) > 100
    for edit in edits:
        replace_header_text(model_path, edit, tmp_path / "edited")
        with pytest.raises(unsculpt.InputError, match=r"corrupted|upgrade"):
            unsculpt.load(tmp_path / "edited")


def is_same_json(first, second):
    """The 17th digit of a number can change without changing its value."""
    try:
        return json.loads(first) == json.loads(second)
    except ValueError:
        return False


@pytest.mark.parametrize(
    "name", ["quantile", "ddt_mass_pt", "cnots", "cflow", "cnots_paper", "cflow_paper_one_score"]
)
def test_load_rejects_every_edit_of_format1_map(name, tmp_path):
    path = FORMAT1_DIRECTORY / f"{name}.safetensors"
    prefix, separator, tree = read_header_text(path).partition('"map"')
    edits = list(iterate_single_edits(tree))
    assert len(edits) >= 5
    for edit in edits:
        replace_header_text(path, prefix + separator + edit, tmp_path / "edited")
        with pytest.raises(unsculpt.InputError, match="corrupted"):
            unsculpt.load(tmp_path / "edited")


def test_load_asks_for_upgrade_on_newer_format(model_path, tmp_path):
    header = json.loads(read_header_text(model_path)) | {"format_version": 99}
    replace_header_text(model_path, json.dumps(header), tmp_path / "newer")
    with pytest.raises(unsculpt.InputError, match=r"format 99.*upgrade"):
        unsculpt.load(tmp_path / "newer")


def test_load_names_other_kind():
    with pytest.raises(unsculpt.InputError, match="contains a tagger, expected a decorrelator"):
        unsculpt.load(FORMAT1_DIRECTORY / "tagger.safetensors")


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [
        ({"range": [5000.0, 5700.0]}, "checksum"),
        ({"format_version": 1}, "checksum"),
        ({"format_version": 99}, "format 99.*upgrade"),
        ({"kind": "tagger"}, "expected a mass fit"),
    ],
)
def test_load_fit_rejects_edited_file(change, expected_message, tmp_path):
    path = tmp_path / "fit.json"
    unsculpt.save_fit(unsculpt.load_fit(FORMAT1_DIRECTORY / "mass_fit_template.json"), path)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(unsculpt.InputError, match=expected_message):
        unsculpt.load_fit(path)
