"""The data in the sWeight figures. The training-size figure is tested with the studies that produce it."""

from dataclasses import replace

import numpy as np
import pytest

from unsculpt import Estimate
from unsculpt.figures.sweights.sweights_closure import plot_sweights_closure
from unsculpt.figures.sweights.sweights_distribution import plot_sweights_distribution
from unsculpt.figures.sweights.sweights_feature import plot_sweights_feature
from unsculpt.figures.sweights.sweights_fit import plot_sweights_fit
from unsculpt.figures.sweights.sweights_learning_curves import plot_sweights_learning_curves
from unsculpt.splot.results import (
    ClosureResult,
    ComponentHistogram,
    CutEfficiency,
    DependenceResult,
    EpochMetrics,
    FeatureDistribution,
    FeatureHistograms,
    GoodnessOfFit,
    LearningCurves,
    Spectrum,
    SWeightsResult,
    Variable,
)

RESULT = SWeightsResult(
    yields={"signal": Estimate(30, 6), "background": Estimate(70, 9)},
    parameters={"signal": {}, "background": {}},
    quality=GoodnessOfFit(chi2=25, ndf=1, p_value=1e-6, is_poor=True),
    spectrum=Spectrum(
        edges=np.array([50.0, 100, 150]),
        counts=np.array([64.0, 36]),
        errors=np.array([8.0, 6]),
        pulls=np.array([5, np.nan]),
        curves={"signal": np.array([0.0, 30, 30, 0]), "background": np.array([50.0, 40, 30, 20])},
    ),
    mass=Variable("mass", "GeV"),
    weights={"mass": np.array([50, 150]), "signal": np.array([-1, 2]), "background": np.array([2, -1])},
    feature=FeatureDistribution(
        name="eta",
        unit=None,
        edges=np.array([-2.0, 0, 2]),
        dependence=DependenceResult(size=0, p_value=1),
        components={
            "signal": ComponentHistogram(np.array([12, 18]), np.ones(2), np.array([14, 16]), 30),
            "background": ComponentHistogram(np.array([40, 30]), np.ones(2), np.array([38, 32]), 70),
        },
    ),
)


def get_line_points(axes, label):
    (line,) = [line for line in axes.lines if line.get_label() == label]
    return line.get_xydata().tolist()


def get_errorbar_points(axes, index=0):
    return axes.containers[index].lines[0].get_xydata()


def test_fit_figure_shows_data_curves_and_pulls():
    spectrum_axes, pull_axes = plot_sweights_fit(RESULT).axes
    np.testing.assert_array_equal(get_errorbar_points(spectrum_axes), [[75, 64], [125, 36]])
    assert get_line_points(spectrum_axes, "fit") == [[62.5, 50], [87.5, 70], [112.5, 60], [137.5, 20]]
    assert get_line_points(spectrum_axes, "signal: 30 \u00b1 6")[1] == [87.5, 30]
    assert spectrum_axes.get_ylabel() == "Candidates per 50 GeV"
    assert spectrum_axes.get_title().endswith("25.0/1, a poor description")
    assert pull_axes.patches[-1].get_data().values.tolist() == [5, 0]
    assert pull_axes.get_ylim() == pytest.approx((-5.5, 5.5))


def test_fit_figure_scales_partly_excluded_bin_and_omits_excluded_one():
    spectrum_axes, _ = plot_sweights_fit(replace(RESULT, bin_coverage=np.array([0.5, 0]))).axes
    np.testing.assert_array_equal(get_errorbar_points(spectrum_axes), [[75, 128], [125, np.nan]])


def test_feature_figure_shows_each_component_and_marks_dependence():
    counts = {"signal": np.array([3.0, -1]), "background": np.array([5.0, 7])}
    result = FeatureHistograms(
        "t", None, np.array([0.0, 2, 4]), counts, dict.fromkeys(counts, np.ones(2)), False
    )
    signal_axes, background_axes = plot_sweights_feature(result).axes
    np.testing.assert_array_equal(get_errorbar_points(signal_axes), [[1, 3], [3, -1]])
    np.testing.assert_array_equal(get_errorbar_points(background_axes), [[1, 5], [3, 7]])
    assert "not valid" in signal_axes.get_title()


def test_fit_figure_omits_warning_for_good_fit():
    figure = plot_sweights_fit(replace(RESULT, quality=GoodnessOfFit(1, 1, 0.3, is_poor=False)))
    assert figure.axes[0].get_title().endswith("1.0/1")


def test_distribution_figure_shows_weights_and_histograms():
    weight_axes, *histogram_axes = plot_sweights_distribution(RESULT).axes
    assert get_line_points(weight_axes, "signal") == [[50, -1], [150, 2]]
    for axes, (name, histogram) in zip(histogram_axes, RESULT.feature.components.items(), strict=True):
        assert (axes.get_title(), axes.get_xlabel()) == (name, "eta")
        np.testing.assert_array_equal(axes.patches[0].get_data().values, histogram.truth)
        np.testing.assert_array_equal(get_errorbar_points(axes).T, [[-1, 1], histogram.counts])


def test_closure_figure_shows_efficiencies_and_residuals():
    raw_cut = CutEfficiency(0.9, 0.5, sweights=Estimate(0.8, 0.1), binned_fits=Estimate(np.nan, np.nan))
    flat_cut = CutEfficiency(0.9, 0.4, sweights=Estimate(0.5, 0.1), binned_fits=Estimate(0.35, 0.1))
    figure = plot_sweights_closure(ClosureResult("cnots", "p_vb", [raw_cut], [flat_cut]))
    raw_axes, flat_axes, raw_residual_axes, flat_residual_axes = figure.axes
    assert flat_axes.get_title() == "Cut on the flat p_vb"
    assert get_line_points(raw_axes, "truth") == [[0.9, 0.5]]
    np.testing.assert_allclose(get_errorbar_points(flat_axes, 0), [[0.9, 0.5]])
    np.testing.assert_allclose(get_errorbar_points(raw_residual_axes, 0), [[0.9, 0.3]])
    np.testing.assert_allclose(get_errorbar_points(flat_residual_axes, 1), [[0.9, -0.05]])


def test_learning_curves_figure_shows_loss_and_auc_by_epoch():
    history = [
        EpochMetrics(loss=0.5, auc=0.8, auc_error=0.01),
        EpochMetrics(loss=-3, auc=0.7, auc_error=0.01),
    ]
    curves = LearningCurves(size=500, best_auc=0.9, auc={"sweights": 0.7}, history={"sweights": history})
    loss_axes, auc_axes = plot_sweights_learning_curves(curves).axes
    assert get_line_points(loss_axes, "sWeights in the log-loss") == [[1, 0.5], [2, -3]]
    assert get_line_points(auc_axes, "best possible")[0][1] == 0.9
    assert auc_axes.lines[-1].get_xydata().tolist() == [[1, 0.8], [2, 0.7]]
