from itertools import product

import numpy as np
import pytest

from unsculpt import InputError
from unsculpt.figures.sweights.sweights_training_size import plot_sweights_training_size
from unsculpt.io.json_files import read_result
from unsculpt.splot.classifiers.options import StudyOptions
from unsculpt.splot.results import LearningCurves, SizeScan, TrainingSizeResult
from unsculpt.stages.studies import summarize_size_scans, write_learning_curves, write_size_scan

SIZES = [600, 8000]
OPTIONS = StudyOptions(sizes=SIZES, epochs=4)
LOSSES_BY_PROBLEM = {
    "one_sample": ["constrained_mse", "likelihood", "sweights", "labels"],
    "two_samples": ["constrained_mse", "sweights", "ignore"],
}


@pytest.fixture(scope="module")
def scan_paths(tmp_path_factory):
    """Two seeds of each problem, in that order."""
    directory = tmp_path_factory.mktemp("size_scans")
    paths = []
    for problem, seed in product(LOSSES_BY_PROBLEM, (0, 1)):
        paths.append(directory / f"{problem}-{seed}.json")
        write_size_scan(paths[-1], problem, "network", OPTIONS, seed, "cpu")
    return paths


@pytest.fixture(scope="module")
def summary(scan_paths):
    path = scan_paths[0].with_name("training_size.json")
    summarize_size_scans(scan_paths, path)
    return read_result(TrainingSizeResult, path)


def test_write_size_scan_auc_increases_with_size_up_to_optimum(scan_paths):
    for path in scan_paths:
        scan = read_result(SizeScan, path)
        assert scan.sizes == SIZES
        assert list(scan.auc) == LOSSES_BY_PROBLEM[scan.problem]
        for small_auc, large_auc in scan.auc.values():
            assert small_auc < large_auc < scan.best_auc


def test_write_size_scan_trains_catboost_at_its_own_sizes(tmp_path):
    pytest.importorskip("catboost")
    options = StudyOptions(catboost_sizes=[2000], trees=10)
    write_size_scan(tmp_path / "scan.json", "one_sample", "catboost", options, 0, "cpu")
    scan = read_result(SizeScan, tmp_path / "scan.json")
    assert scan.sizes == [2000]
    assert 0.55 < scan.auc["labels"][0] < scan.best_auc


def test_write_size_scan_rejects_unknown_problem(tmp_path):
    with pytest.raises(InputError, match=r"problem must be one of .* got 'three_samples'"):
        write_size_scan(tmp_path / "scan.json", "three_samples", "network", StudyOptions(), 0, "cpu")


def test_summarize_size_scans_computes_mean_and_sample_deviation(scan_paths, summary):
    scans = [read_result(SizeScan, path) for path in scan_paths]
    for averaged, first, second in zip(summary.scans, scans[::2], scans[1::2], strict=True):
        assert (averaged.problem, averaged.model, averaged.seeds) == (first.problem, "network", 2)
        assert list(averaged.auc) == list(first.auc)
        for loss, statistics in averaged.auc.items():
            np.testing.assert_allclose(statistics.mean, (first.auc[loss] + second.auc[loss]) / 2)
            np.testing.assert_allclose(statistics.deviation, abs(first.auc[loss] - second.auc[loss]) / 2**0.5)
            assert (statistics.deviation > 0).all()
        assert {"constrained_mse"} < set(averaged.gain) <= {"constrained_mse", "likelihood", "ignore"}
        for loss, statistics in averaged.gain.items():
            gains = [scan.auc[loss] - scan.auc["sweights"] for scan in (first, second)]
            np.testing.assert_allclose(statistics.mean, sum(gains) / 2)
            np.testing.assert_allclose(statistics.deviation, abs(gains[0] - gains[1]) / 2**0.5)


def test_training_size_figure_shows_summary(summary):
    figure = plot_sweights_training_size(summary)
    assert [axes.get_title() for axes in figure.axes[:2]] == [
        "Signal against background, network",
        "One signal against another, network",
    ]
    expected_panels = [(scan.best_auc, scan.auc) for scan in summary.scans]
    expected_panels += [(0, scan.gain) for scan in summary.scans]
    for axes, (reference, statistics) in zip(figure.axes, expected_panels, strict=True):
        reference_line, *loss_lines = axes.lines
        assert reference_line.get_ydata()[0] == reference
        for line, band, auc in zip(loss_lines, axes.collections, statistics.values(), strict=True):
            np.testing.assert_array_equal(line.get_data(), [SIZES, auc.mean])
            band_values = np.unique(band.get_paths()[0].vertices[:, 1])
            expected_values = np.unique([auc.mean - auc.deviation, auc.mean + auc.deviation])
            np.testing.assert_array_equal(band_values, expected_values)


def test_write_learning_curves_records_every_epoch(tmp_path):
    write_learning_curves(tmp_path / "curves.json", StudyOptions(curve_size=1000, curve_epochs=5), 0, "cpu")
    curves = read_result(LearningCurves, tmp_path / "curves.json")
    assert curves.size == 1000
    assert list(curves.history) == LOSSES_BY_PROBLEM["one_sample"]
    for loss, history in curves.history.items():
        assert len(history) == 5
        assert history[-1].loss < history[0].loss
        assert 0.52 < history[-1].auc == curves.auc[loss] < curves.best_auc
