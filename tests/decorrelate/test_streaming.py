import gaussian_jets
import numpy as np
import pandas as pd
import pytest
from helpers import compute_chi2_per_ndf, make_toy_jets

import unsculpt
from unsculpt import InputError

MASSES = np.geomspace(33, 280, 50)


def split_rows(chunk_size, **arrays):
    """Return the `chunks` argument of a fit."""
    starts = range(0, len(arrays["scores"]), chunk_size)
    return lambda: ({key: array[i : i + chunk_size] for key, array in arrays.items()} for i in starts)


def compute_rate_error(model):
    rates = gaussian_jets.compute_true_rates(model, 0.99, MASSES)
    return np.sqrt(np.mean((rates / 0.01 - 1) ** 2))


def test_streamed_fit_has_the_precision_and_the_uncertainty_of_all_jets():
    scores, mass = gaussian_jets.sample_jets(400_000, 0)
    weights = np.random.default_rng(0).choice([-1, 1, 2], len(mass), p=[0.05, 0.65, 0.3]) / mass
    scores[-7:] = np.nan
    arrays = {"scores": scores, "conditions": mass, "sample_weight": weights}
    subsample = {key: array[:8000] for key, array in arrays.items()}
    small, in_memory, streamed, other_chunks = (
        unsculpt.QuantileMap(score_kind="logit", replica_count=20).fit(**arguments)
        for arguments in (
            subsample,
            arrays,
            subsample | {"chunks": split_rows(30_000, **arrays)},
            subsample | {"chunks": split_rows(300_001, **arrays)},
        )
    )
    np.testing.assert_array_equal(streamed.transform(scores, mass), other_chunks.transform(scores, mass))
    assert compute_rate_error(streamed) < min(
        1.3 * compute_rate_error(in_memory), compute_rate_error(small) / 2
    )
    spreads = [
        np.std([gaussian_jets.compute_true_rates(model, 0.99, MASSES, False, i) for i in range(20)], 0).mean()
        for model in (streamed, in_memory)
    ]
    assert spreads[0] == pytest.approx(spreads[1], rel=0.25)
    assert streamed.report.rows_fitted + streamed.report.rows_held_out == 400_000 - 7
    assert streamed.report.rows_left_out == {"invalid score": 7}
    assert 1 - streamed.report.max_rejection == pytest.approx(1 - in_memory.report.max_rejection, rel=0.1)


@pytest.mark.parametrize("options", [{}, {"joint": False}])
def test_streamed_fit_of_several_scores_is_flatter_than_that_of_its_subsample(options):
    scores, mass = make_toy_jets(100_000)
    test_scores, test_mass = make_toy_jets(100_000, seed=1)
    small, streamed = (
        unsculpt.Cnots(**options)
        .fit(scores[:3000], mass[:3000], chunks=chunks)
        .transform(test_scores, test_mass)
        for chunks in (None, split_rows(40_000, scores=scores, conditions=mass))
    )
    assert compute_chi2_per_ndf(streamed, test_mass, (0.9, 0.99)) < compute_chi2_per_ndf(small, test_mass) / 3


def test_invalid_chunks_name_the_cause():
    scores, mass = gaussian_jets.sample_jets(1000, 0)
    model = unsculpt.DDT(score_kind="logit")
    for chunks, message in [
        ([], "must be a function"),
        (lambda: [], "must yield all jets"),
        (lambda: [(scores, mass)], "must be a mapping with keys"),
        (split_rows(400, scores=scores, conditions=mass, sample_weight=mass), "got .*sample_weight"),
        (split_rows(400, scores=scores, conditions=np.c_[mass, mass]), "conditions has 2 columns"),
    ]:
        with pytest.raises(InputError, match=message):
            model.fit(scores, mass, chunks=chunks)
    with pytest.raises(InputError, match="takes no chunks"):
        unsculpt.CFlow(recipe="paper", score_kind="logit").fit(scores, mass, chunks=list)


@pytest.mark.parametrize(
    "flags", [(), ("--blind", 71, 101, "--blind-on", "mass + 1", "--base-model", "base")]
)
def test_command_streams_large_tables_in_any_file_order(flags, run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scores, mass = gaussian_jets.sample_jets(60_000, 0)
    table = pd.DataFrame({"score": scores, "mass": mass})
    table[:20_000].to_parquet("a.parquet")
    table[20_000:].to_parquet("b.parquet")
    options = ("--scores", "score", "--conditions", "mass", "--method", "quantile", "--score-kind", "logit")
    run_cli("fit", "a.parquet", "b.parquet", *options, "-o", "base")
    monkeypatch.setattr("unsculpt.datasets.fit_table.MAX_ROW_COUNT", 20_000)
    expected = gaussian_jets.compute_true_rates(unsculpt.load("base"), 0.9, MASSES)
    for files in (("a.parquet", "b.parquet"), ("b.parquet", "a.parquet")):
        output = run_cli("fit", *files, *options, *flags, "-o", "streamed")
        row_count = np.count_nonzero((mass < 70) | (mass > 100)) if flags else 60_000
        assert f"rows used: {row_count - 2000} to fit, 2000 held out" in output
        rates = gaussian_jets.compute_true_rates(unsculpt.load("streamed"), 0.9, MASSES)
        # A bin of 1/20 of these jets has a statistical error of 5.5 %.
        assert np.sqrt(np.mean((rates / expected - 1) ** 2)) < 0.015
