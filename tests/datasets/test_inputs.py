"""Dataset files: their validation, and the weights and labels of their samples."""

from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot
import yaml
from helpers import load_scores

from unsculpt import InputError
from unsculpt.datasets.columns import Columns
from unsculpt.datasets.inputs import resolve_inputs, select_samples
from unsculpt.datasets.loader import load_rows, stream_rows

COLUMNS = {"scores": ["score"], "conditions": ["mass"]}


def write_events(path, masses, weights=None, **runs):
    path.parent.mkdir(parents=True, exist_ok=True)
    jets = ak.unflatten(
        np.array([mass for event in masses for mass in event], float), np.array(list(map(len, masses)), int)
    )
    branches = {"mass": jets, "score": jets / 1000, "pileup": np.full(len(masses), 0.5)}
    with uproot.recreate(path) as file:
        file.mktree(
            "Jets", branches if weights is None else branches | {"genWeight": np.array(weights, float)}
        )
        file.mktree("Other", {"x": np.ones(1)})
        if runs:
            file.mktree("Runs", {name: np.array(values, float) for name, values in runs.items()})


@pytest.fixture
def directory(tmp_path):
    # The brackets must not be taken as a wildcard.
    directory = tmp_path / "run[2]"
    write_events(directory / "low/0.root", [[50, 60], [], [70]], [2, 5, -1])
    write_events(directory / "low/1.root", [[80]], [4])
    write_events(directory / "high/0.root", [[90]], [10], genEventSumw=[30, 10], genEventCount=[3, 1])
    write_events(directory / "high/deep/empty.root", [], [], genEventSumw_=[60], genEventCount_=[4])
    write_events(directory / "signal.root", [[100], [110]], [1, 3])
    write_events(directory / "data.root", [[120, 130]])
    (directory / "low/job.log").touch()
    return directory


def write_dataset(directory, samples=(), **keys):
    default_samples = {
        "low": {"files": ["low/*"], "role": "background", "cross_section": 5},
        "zprime": {"files": "signal.root", "role": "signal", "cross_section": "1e-1", "sum_of_weights": 50},
        "high": {"files": ["high"], "role": "background", "cross_section": 0.5},
        2018: {"files": ["data.root"], "role": "data"},
    }
    for name, sample in dict(samples).items():
        default_samples[name] = default_samples.get(name, {}) | sample
    content = {"tree": "Jets", "weight": "genWeight", "luminosity": 2, "samples": default_samples} | keys
    (directory / "dataset.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
    return directory / "dataset.yaml"


def load_dataset(path, **columns):
    return load_scores(resolve_inputs([path]), Columns.from_mapping(COLUMNS | columns))


def test_weights_are_normalized_by_all_generated_events(directory):
    table = load_dataset(write_dataset(directory), where="mass > 55")
    assert table.conditions[:, 0].tolist() == [60, 70, 80, 100, 110, 90]
    # Low: 10,000 events over the sum of entries, 10. Signal: 200 over 50. High: 1,000 over the Runs, 100.
    np.testing.assert_allclose(table.weights, [2000, -1000, 4000, 4, 12, 100])
    assert table.labels.tolist() == [0, 0, 0, 1, 1, 0]
    assert table.class_names == ("background", "zprime")
    assert table.schema.fitted_tree == "Jets"


def test_unweighted_rows_are_normalized_by_event_count(directory):
    table = load_dataset(write_dataset(directory, weight=None))
    np.testing.assert_allclose(table.weights, [2500] * 4 + [4, 4, 125])


def test_further_weight_multiplies_simulation_only(directory):
    path = write_dataset(directory)
    rows = load_rows(resolve_inputs([path]), ["mass"], weight="pileup", roles=["signal", "data"])
    np.testing.assert_allclose(rows.evaluate_weights(), [2, 6, 1, 1])
    with pytest.raises(InputError, match="must not contain it again"):
        load_dataset(path, weight="genWeight * pileup")


def test_generator_weight_outside_the_dataset_is_rejected(tmp_path):
    (tmp_path / "nano.csv").write_text("FatJet_pt,mass,score,genWeight\n500,80,0.5,1000\n")
    (tmp_path / "a.yaml").write_text("samples: {a: {files: nano.csv, role: background, cross_section: 1}}")
    with pytest.raises(InputError, match="'genWeight' must be the `weight` of"):
        load_dataset(tmp_path / "a.yaml", weight="genWeight")


def test_load_rows_reads_the_data_by_default(directory):
    rows = load_rows(resolve_inputs([write_dataset(directory)]), ["mass"])
    assert (rows.evaluate_unmasked("mass").tolist(), rows.evaluate_weights().tolist()) == ([120, 130], [1, 1])


def test_rows_are_aligned_with_each_table(directory):
    sources = select_samples(resolve_inputs([write_dataset(directory)]), ["background"])
    items = list(stream_rows(sources, ["mass"], "mass != 60"))
    tables = [item.alignment.expand_to_all_rows(item.block.evaluate_unmasked("mass")) for item in items]
    np.testing.assert_equal([table.tolist() for table in tables], [[50, np.nan, 70], [80], [90], []])
    assert items[0].alignment.jet_counts.tolist()[:2] == [2, 0]


def test_empty_tree_needs_no_branches(directory):
    with uproot.recreate(directory / "low/2.root") as file:
        file.mktree("Jets", {"event": "int64"})
    assert len(load_dataset(write_dataset(directory)).weights) == 7


@pytest.mark.parametrize(
    ("samples", "keys", "expected_message"),
    [
        ({"low": {"files": ["low/*", "none/*.root"]}}, {}, r"sample 'low'.*none/\*.root' matches no"),
        ({"low": {"files": ["low", "missing.root"]}}, {}, "missing.root: no such file"),
        ({2018: {"files": ["high/../low/1.root"]}}, {}, "low/1.root is listed twice"),
        ({"low": {"cross_sektion": 1}}, {}, "samples.low: unknown key 'cross_sektion'; did you mean"),
        ({}, {"lumi": 1}, "dataset.yaml: unknown key 'lumi'"),
        ({"low": {"role": "qcd"}}, {}, "samples.low.role.*got 'qcd'"),
        ({"low": {"cross_section": None}}, {}, "'low' has no cross_section"),
        ({2018: {"cross_section": 1}}, {}, "role data takes neither"),
        ({}, {"weight": "-genWeight"}, "sample 'low': the sum of weights must be positive, got -10"),
        ({}, {"weight": "mass"}, "one value per entry"),
        ({}, {"weight": "log(genWeight)"}, r"low/0.root: the weight .* must be finite"),
    ],
)
def test_invalid_dataset_raises_error_that_names_the_cause(directory, samples, keys, expected_message):
    with pytest.raises(InputError, match=expected_message):
        load_dataset(write_dataset(directory, samples, **keys))


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (
            "samples:\n  a: {files: low, role: data}\n  a: {files: high, role: data}",
            "'a' is listed twice.*line 3",
        ),
        ("samples: {a: {files: low, role: data}}", "no sample with the role background or signal"),
        ("samples: [", "not valid YAML"),
        ("", "must be a mapping"),
    ],
)
def test_invalid_yaml_raises_input_error(directory, content, expected_message):
    (directory / "dataset.yml").write_text(content)
    with pytest.raises(InputError, match=expected_message):
        load_dataset(directory / "dataset.yml")


def test_corrupt_file_is_named(directory):
    Path(directory / "low/2.root").write_bytes((directory / "low/1.root").read_bytes()[:900])
    with pytest.raises(InputError, match=r"low/2.root cannot be read"):
        load_dataset(write_dataset(directory))


def test_real_nanoaod_is_normalized_by_its_runs_tree(real_data_directory, tmp_path):
    paths = [str(real_data_directory / name) for name in ("nano_dy.root", "nano_dy_empty.root")]
    sample = {"files": paths, "role": "background", "cross_section": 2}
    (tmp_path / "dy.yaml").write_text(yaml.safe_dump({"weight": "genWeight", "samples": {"dy": sample}}))
    (total,) = uproot.open(paths[0])["Runs"].arrays(filter_name="genEventSumw*", how=tuple)[0]
    assert resolve_inputs([tmp_path / "dy.yaml"])[0].sample.compute_scale() == pytest.approx(2000 / total)
