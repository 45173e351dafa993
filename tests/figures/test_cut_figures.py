"""The figures of the pass rate, the spurious signal and the thresholds draw the values of their results."""

from dataclasses import replace

import numpy as np
from evaluation_helpers import MARKUP_NAME, get_one_score_result
from numpy.testing import assert_allclose

from unsculpt.evaluation.results import BlindWindow, CutThreshold, ThresholdRange, Thresholds
from unsculpt.figures.registry import plot_figure


def replace_discriminant(**fields):
    result = get_one_score_result()
    return replace(result, discriminants={MARKUP_NAME: replace(result.discriminants[MARKUP_NAME], **fields)})


def get_band_limits(axes):
    """Return the lowest and the highest value of the first band."""
    band = next(item for item in axes.collections if item.get_label() == "Map uncertainty")
    values = band.get_paths()[0].vertices[:, 1]
    return values.min(), values.max()


def test_pass_rate_draws_each_cut_with_its_band_and_the_blind_window():
    flat = get_one_score_result().discriminants[MARKUP_NAME].flat
    tests = [replace(test, map_errors=test.relative_errors / 2) for test in flat.flatness.tests]
    result = replace_discriminant(flat=replace(flat, flatness=replace(flat.flatness, tests=tests)))
    _, *panels = plot_figure("pass_rate", replace(result, blind_window=BlindWindow("mass", 70, 100))).axes
    assert panels[-1].get_xlabel() == "mass [GeV]"
    for panel, test in zip(panels, tests, strict=True):
        points, _, (bars,) = panel.containers[0]
        assert panel.texts[0].get_text() == f"{100 * test.rejection:g} % rejection"
        assert_allclose(points.get_xydata().T, [test.positions, test.relative_rates])
        assert_allclose(np.ptp(bars.get_segments(), axis=1)[:, 1], 2 * test.relative_errors)
        assert_allclose(get_band_limits(panel), 1 + np.array([-1, 1]) * test.map_errors.max())
        assert [(patch.get_x(), patch.get_width()) for patch in panel.patches] == [(70, 30)]


def test_spurious_signal_draws_the_contribution_of_the_map():
    flat = get_one_score_result().discriminants[MARKUP_NAME].flat
    scan = replace(flat.search.spurious, map_errors=flat.search.spurious.mass / 1000)
    result = replace_discriminant(flat=replace(flat, search=replace(flat.search, spurious=scan)))
    (axes,) = plot_figure("spurious_signal", {"quantile": result}).axes
    assert_allclose([line.get_ydata() for line in axes.lines[-2:]], [scan.map_errors, -scan.map_errors])


def test_thresholds_of_one_condition_are_curves():
    result = get_one_score_result()
    thresholds = result.discriminants[MARKUP_NAME].thresholds
    (axes,) = plot_figure("thresholds", result).axes
    assert axes.get_yscale() == "logit"
    for line, cut in zip(axes.lines, thresholds.cuts, strict=True):
        assert_allclose(line.get_xydata().T, [thresholds.conditions["mass"], cut.values])


def test_thresholds_of_two_conditions_are_a_map_and_its_slices():
    conditions = {"mass": np.linspace(50, 200, 4), "pt": np.linspace(400, 800, 11)}
    values = conditions["mass"][:, None] - conditions["pt"]
    values[0, 0] = np.nan
    cut = CutThreshold(0.9, values, ThresholdRange(values - 1, values + 2))
    figure = plot_figure("thresholds", replace_discriminant(thresholds=Thresholds(conditions, ">", [cut])))
    assert_allclose(figure.axes[0].collections[0].get_array().filled(np.nan), values.T)
    middle_slice = figure.axes[2]
    assert middle_slice.get_title() == "pt = 600"
    assert_allclose(middle_slice.lines[0].get_ydata(), conditions["mass"] - 600)
    assert_allclose(get_band_limits(middle_slice), [50 - 600 - 1, 200 - 600 + 2])
