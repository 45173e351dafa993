"""The streamed evaluation, with a subsample that is much smaller than by default."""

import json
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from helpers import make_toy_jets

from unsculpt import QuantileMap
from unsculpt.core.results import encode_result
from unsculpt.evaluation.options import EvaluationSettings
from unsculpt.io.hdf5_tables import read_table, write_table
from unsculpt.io.rows import iterate_rows
from unsculpt.metrics.options import MetricsOptions
from unsculpt.simulate.toy import toy_jets
from unsculpt.stages.evaluation_inputs import evaluate_sources

COLUMNS = {"scores": ["p_vb"], "conditions": ["mass"], "label": "label", "weight": "weight"}


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """A model, and three files with signed weights, signal and sentinels; one is sorted by the score."""
    directory = tmp_path_factory.mktemp("stream")
    QuantileMap().fit(*make_toy_jets(20_000, seed=9, one_score=True)).save(directory / "model")
    rng = np.random.default_rng(0)
    for index, (jet_count, label) in enumerate([(60_000, 0), (40_000, 0), (8000, 2)]):
        jets = pd.DataFrame(toy_jets(jet_count, label, index))[["p_vb", "mass", "pt", "label"]]
        jets["weight"] = rng.choice([-1, 1, 2], jet_count, p=[0.05, 0.8, 0.15])
        jets.loc[::100, "p_vb"] = -10
        jets = jets.sort_values("p_vb") if index == 1 else jets
        write_table(directory / f"{index}.h5", {name: column.to_numpy() for name, column in jets.items()})
    return directory


@pytest.fixture
def limit_memory(monkeypatch):
    def set_limits(chunk_size):
        monkeypatch.setattr("unsculpt.datasets.subsample.MAX_BACKGROUND_ROW_COUNT", 5000)
        monkeypatch.setattr("unsculpt.datasets.subsample.MAX_SIGNAL_ROW_COUNT", 2000)
        monkeypatch.setattr(
            "unsculpt.datasets.row_blocks.iterate_rows", partial(iterate_rows, chunk_size=chunk_size)
        )

    return set_limits


def evaluate_files(directory, file_indices=(0, 1, 2), model_name="model"):
    paths = [directory / f"{index}.h5" for index in file_indices]
    options = MetricsOptions(against=("pt",), bootstraps=20)
    settings = EvaluationSettings(mass_range=(30, 300))
    return evaluate_sources(paths, model_name and directory / model_name, COLUMNS, options, settings, seed=0)


@pytest.mark.parametrize("model_name", ["model", None])
def test_streamed_result_agrees_with_that_in_memory(data_directory, limit_memory, model_name):
    expected = evaluate_files(data_directory, model_name=model_name)
    limit_memory(chunk_size=30_000)
    streamed = evaluate_files(data_directory, model_name=model_name)
    assert streamed.rows == expected.rows
    assert np.array_equal(streamed.background.counts, expected.background.counts)
    for version, metrics in streamed.discriminants["p_vb"].versions.items():
        reference = expected.discriminants["p_vb"].versions[version]
        assert metrics.flatness.is_flat == reference.flatness.is_flat
        assert metrics.signals["label 2"].auc == pytest.approx(reference.signals["label 2"].auc, abs=1e-4)
        assert metrics.search.spurious.pull == pytest.approx(
            reference.search.spurious.pull, rel=0.02, abs=0.3
        )
        cut_pairs = [pair for pair in zip(metrics.cuts, reference.cuts, strict=True) if pair[0].spectrum]
        assert cut_pairs[-1][0].rejection == 0.999
        for cut, reference_cut in cut_pairs:
            # The tolerance is 1 % of the pass rate, and one jet.
            passing_counts = [item.spectrum.counts.sum() for item in (cut, reference_cut)]
            assert abs(np.diff(passing_counts)) <= 0.01 * passing_counts[1] + 2
            efficiency = reference_cut.efficiency["label 2"]
            assert cut.efficiency["label 2"].value == pytest.approx(efficiency.value, abs=efficiency.error)


def test_streamed_cuts_reproduce_their_pass_rates(data_directory, limit_memory):
    limit_memory(chunk_size=30_000)
    cuts = evaluate_files(data_directory).discriminants["p_vb"].raw.cuts
    background = pd.concat(pd.DataFrame(read_table(data_directory / f"{index}.h5")) for index in (0, 1))
    for cut in cuts:
        pass_rate = np.average(background["p_vb"] > cut.cut, weights=background["weight"])
        assert cut.achieved_rejection == pytest.approx(1 - pass_rate, abs=1e-12)


def test_result_depends_on_neither_the_chunk_size_nor_the_file_order(data_directory, limit_memory):
    results = []
    for chunk_size, file_indices in ((100_000, (0, 1, 2)), (7001, (2, 1, 0))):
        limit_memory(chunk_size)
        encoded = encode_result(evaluate_files(data_directory, file_indices))
        results.append(json.loads(encoded, parse_float=lambda text: f"{float(text):.6g}"))
    assert results[0] == results[1]


def test_memory_does_not_grow_with_the_rows(tmp_path, limit_memory):
    limit_memory(chunk_size=50_000)
    rng = np.random.default_rng(0)
    peaks = []
    for row_count in (100_000, 1_000_000):
        columns = {
            "p_vb": rng.random(row_count),
            "mass": rng.uniform(30, 300, row_count),
            "pt": rng.random(row_count),
        }
        write_table(tmp_path / "0.h5", columns | {"label": np.zeros(row_count), "weight": np.ones(row_count)})
        tracemalloc.start()
        evaluate_files(tmp_path, [0], model_name=None)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]
