import numpy as np
import pytest

from unsculpt import InputError, SPlot, load_fit
from unsculpt.datasets.columns import format_flat_name
from unsculpt.io.hdf5_tables import read_table, write_table
from unsculpt.io.json_files import read_result
from unsculpt.splot.options import PseudoDataOptions
from unsculpt.splot.results import ClosureResult, SWeightsResult
from unsculpt.splot.toy import toy_candidates
from unsculpt.stages.closure import REJECTIONS, measure_closure, weight_pseudo_data

OPTIONS = PseudoDataOptions(mass_range=(0, 1), signal_label=1, signal_share=0.2, feature="x")


@pytest.fixture(params=[0, 0.3], ids=["finite", "with NaN"])
def directory(tmp_path, request):
    """The splits and a flat file. "x" is independent of the mass, and "score" is "x" plus a mass bump."""
    toy = toy_candidates(60_000)
    x = np.where(np.random.default_rng(7).random(60_000) < request.param, np.nan, toy.features[:, 0])
    score = x + 2 * (np.abs(toy.mass - 0.5) < 0.1)
    write_table(tmp_path / "test.h5", {"mass": toy.mass, "label": toy.label, "x": x, "score": score})
    write_table(tmp_path / "fit.h5", {"mass": toy_candidates(60_000, signal_share=0, seed=1).mass})
    write_table(tmp_path / "ideal.h5", {format_flat_name("score"): x})
    return tmp_path


def run_weighting(directory, options):
    paths = [directory / name for name in ("fit.h5", "test.h5", "weights.h5", "fit.json", "result.json")]
    weight_pseudo_data(*paths, unit="GeV", options=options, seed=0)
    return read_result(SWeightsResult, directory / "result.json")


def test_weight_pseudo_data_recovers_true_histograms(directory):
    result = run_weighting(directory, OPTIONS)
    table = read_table(directory / "weights.h5")
    expected_weights = SPlot(load_fit(directory / "fit.json")).weights(table["mass"])
    np.testing.assert_allclose(result.feature.edges[[0, -1]], np.nanquantile(table["x"], [0.001, 0.999]))
    assert result.feature.dependence.size < 0.05
    for name, label in (("signal", 1), ("background", 0)):
        np.testing.assert_array_equal(table[f"sweight_{name}"], expected_weights[name])
        histogram = result.feature.components[name]
        values = table["x"][table["label"] == label]
        assert histogram.true_yield == len(values)
        assert abs(result.yields[name].value - len(values)) < 4 * result.yields[name].error
        assert histogram.truth.sum() == pytest.approx(np.isfinite(values).sum(), rel=0.01)
        assert (np.abs(histogram.counts - histogram.truth) < 4 * histogram.errors).all()


def test_weight_pseudo_data_rejects_unknown_feature(directory):
    with pytest.raises(InputError, match=r"sweights\.feature: .* no column 'scor'; did you mean 'score'"):
        run_weighting(directory, OPTIONS.model_copy(update={"feature": "scor"}))


def test_measure_closure_closes_only_for_mass_independent_score(directory):
    paths = [directory / name for name in ("fit.h5", "test.h5", "ideal.h5", "closure.json")]
    measure_closure(*paths, score_name="score", options=OPTIONS, seed=0)
    result = read_result(ClosureResult, directory / "closure.json")
    assert (result.decorrelator, result.score) == ("ideal", "score")
    assert tuple(cut.rejection for cut in result.flat) == REJECTIONS
    run_weighting(directory, OPTIONS)
    table = read_table(directory / "weights.h5")
    signal_scores = table["x"][np.isfinite(table["x"]) & (table["label"] == 1)]
    for cut in result.flat:
        threshold = np.nanquantile(table["x"][table["label"] == 0], cut.rejection)
        assert cut.truth == pytest.approx((signal_scores > threshold).mean(), abs=1e-3)
        assert abs(cut.sweights.value - cut.truth) < 4 * cut.sweights.error < 0.1
        assert abs(cut.binned_fits.value - cut.truth) < 4 * cut.binned_fits.error < 0.1
    raw_cut = result.raw[REJECTIONS.index(0.7)]
    assert raw_cut.sweights.value - raw_cut.truth > 10 * raw_cut.sweights.error


def test_measure_closure_rejects_score_without_finite_values(directory):
    test_table = read_table(directory / "test.h5")
    test_table["score"][:] = np.nan
    write_table(directory / "test.h5", test_table)
    paths = [directory / name for name in ("fit.h5", "test.h5", "ideal.h5", "closure.json")]
    with pytest.raises(InputError, match="finite score, got 0 signal and 0 background"):
        measure_closure(*paths, score_name="score", options=OPTIONS, seed=0)
