"""`weight_tables` in small chunks, against the array functions on all rows at once."""

import tracemalloc
from functools import partial

import awkward as ak
import numpy as np
import pandas as pd
import pytest

from unsculpt import InputError, SPlot, Template, fit_mass, mass_dependence
from unsculpt.io.rows import iterate_rows
from unsculpt.splot.table_options import SWeightsOptions
from unsculpt.splot.toy import toy_candidates
from unsculpt.stages.sweights import weight_tables

MASS_RANGE = (0.05, 0.95)
OPTIONS = {
    "mass": "mass",
    "mass_range": MASS_RANGE,
    "components": {"signal": "gaussian", "background": "exponential"},
}
# In units of each result's standard error.
TOLERANCE = 1e-3


@pytest.fixture
def set_chunk_size(monkeypatch):
    def apply_chunk_size(chunk_size):
        monkeypatch.setattr(
            "unsculpt.datasets.row_blocks.iterate_rows", partial(iterate_rows, chunk_size=chunk_size)
        )
        monkeypatch.setattr("unsculpt.datasets.spooled_rows.MIN_CHUNK_SIZE", chunk_size)
        monkeypatch.setattr("unsculpt.utils.array_spool.MAX_MEMORY_BYTES", 1)
        monkeypatch.setattr("unsculpt.splot.mass_fit.fit.MAX_CACHED_CANDIDATE_COUNT", 0)

    return apply_chunk_size


def create_table(row_count, seed=0, signal_share=0.3):
    toy = toy_candidates(row_count, signal_share=signal_share, seed=seed)
    weights = np.random.default_rng(seed).uniform(0.5, 1.5, row_count)
    return pd.DataFrame({"mass": toy.mass, "x": toy.features[:, 0], "y": toy.features[:, 5], "w": weights})


@pytest.mark.parametrize(
    ("chunk_size", "file_order", "decimal_count", "has_template"),
    [(3000, [0, 1, 2], 12, False), (7001, [2, 0, 1], 2, False), (9000, [1, 2, 0], 12, True)],
)
def test_results_equal_those_of_arrays(
    tmp_path, set_chunk_size, chunk_size, file_order, decimal_count, has_template
):
    # Sorted, so that no chunk resembles the whole sample.
    table = create_table(40_000).round({"mass": decimal_count}).sort_values("mass", ignore_index=True)
    table.loc[table.eval("y > 0 and 0.7 < mass < 0.8").idxmax(), "x"] = -999
    simulation = create_table(20_000, 1, signal_share=1)
    simulation.to_parquet(tmp_path / "simulation.parquet")
    paths = [tmp_path / f"{index}.parquet" for index in range(3)]
    for path, rows in zip(paths, (slice(2000), slice(2000, 25_000), slice(25_000, None)), strict=True):
        table[rows].assign(row=table.index[rows]).to_parquet(path, index=False)

    selected = table.query("y > -1")
    mass, feature, weights = selected.mass, selected.x.replace(-999, np.nan), selected.w
    signal = Template(simulation.query("y > -1").mass) if has_template else "gaussian"
    fit = fit_mass(mass, MASS_RANGE, {"signal": signal, "background": "exponential"}, weights)
    splot = SPlot(fit)

    set_chunk_size(chunk_size)
    fields = OPTIONS | {"where": "y > -1", "weight": "w", "features": ["x"], "keep": ["row"]}
    if has_template:
        fields["components"] = fields["components"] | {"signal": f"template:{tmp_path}/simulation.parquet"}
    summary = weight_tables(
        [paths[index] for index in file_order],
        tmp_path / "weights.parquet",
        SWeightsOptions.from_mapping(fields),
        draw_features=False,
    )

    assert summary.fit.model.quadrature.is_lattice == (decimal_count == 2)
    (result,) = summary.features
    assert result.excluded_count == 1
    dependence = mass_dependence(fit, mass, feature, weights)
    for actual, expected in (
        (summary.fit.yields["signal"], fit.yields["signal"]),
        (result.mean, splot.mean(mass, feature, sample_weight=weights)),
        (result.dependence.bias, dependence.bias),
    ):
        assert actual == pytest.approx(expected, abs=TOLERANCE * expected.error)
    assert result.dependence.p_value == pytest.approx(dependence.p_value, rel=TOLERANCE)
    histogram = splot.histogram(mass, feature, result.histograms.edges, sample_weight=weights)
    assert (abs(result.histograms.counts["signal"] - histogram.counts) < TOLERANCE * histogram.errors).all()
    np.testing.assert_allclose(result.histograms.errors["signal"], histogram.errors, rtol=TOLERANCE)
    expected_sweights = pd.Series(splot.weights(mass, weights)["signal"], selected.index).reindex(table.index)
    written = pd.read_parquet(tmp_path / "weights.parquet").sort_values("row")
    np.testing.assert_allclose(written.sweight_signal, expected_sweights, atol=1e-5)
    assert summary.weighted_count == expected_sweights.notna().sum()


def test_memory_does_not_grow_with_the_rows(tmp_path, set_chunk_size, monkeypatch):
    set_chunk_size(20_000)
    monkeypatch.setattr("unsculpt.splot.mass_fit.quadrature.MAX_DISTINCT_COUNT", 10_000)
    options = SWeightsOptions.from_mapping(OPTIONS | {"features": ["x"], "keep": ["y"]})
    peak_sizes = []
    for row_count in (40_000, 400_000):
        path = tmp_path / f"{row_count}.parquet"
        create_table(row_count).to_parquet(path)
        tracemalloc.start()
        weight_tables([path], tmp_path / "weights.h5", options, draw_features=False)
        peak_sizes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    # One more float64 column in memory would add 2.9 MB.
    assert peak_sizes[1] - peak_sizes[0] < 1.5e6


def test_kept_column_has_one_type_for_all_files(tmp_path):
    table = create_table(2000)
    table[:1000].assign(run=1).to_parquet(tmp_path / "integers.parquet")
    table[1000:].assign(run=2.5).to_parquet(tmp_path / "floats.parquet")
    paths = [tmp_path / "integers.parquet", tmp_path / "floats.parquet"]
    weight_tables(paths, tmp_path / "out.parquet", SWeightsOptions.from_mapping(OPTIONS | {"keep": ["run"]}))
    assert pd.read_parquet(tmp_path / "out.parquet").run.tolist() == [1] * 1000 + [2.5] * 1000


def test_kept_list_must_not_repeat_the_candidates(tmp_path):
    columns = {"mass": create_table(2000).mass.to_numpy(), "tracks": ak.unflatten(np.ones(4000), [2] * 2000)}
    ak.to_parquet(ak.Array(columns), tmp_path / "data.parquet")
    options = SWeightsOptions.from_mapping(OPTIONS | {"keep": ["tracks"]})
    with pytest.raises(InputError, match="--keep is a list"):
        weight_tables([tmp_path / "data.parquet"], tmp_path / "weights.h5", options)
