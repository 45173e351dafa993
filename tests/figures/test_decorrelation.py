"""The data that the decorrelation figures draw."""

from dataclasses import replace

import numpy as np
import pytest
from evaluation_helpers import (
    MARKUP_NAME,
    evaluate_toy_jets,
    get_one_score_result,
    get_raw_result,
    get_three_class_result,
)
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.patches import StepPatch
from numpy.testing import assert_allclose

from unsculpt.evaluation.results import BlindWindow, TrainingPenalty
from unsculpt.evaluation.spectrum_ratios import compute_spectrum_ratio
from unsculpt.figures.curves import build_flat_curves
from unsculpt.figures.layout import add_header, shrink_long_labels
from unsculpt.figures.options import FigureOptions
from unsculpt.figures.registry import FIGURES, plot_figure
from unsculpt.figures.style import use_style

LABELS = {"raw": "Raw score", "flat": "Quantile map"}


@pytest.fixture
def results():
    return {"flat": get_one_score_result()}


@pytest.fixture
def discriminant():
    return get_one_score_result().discriminants[MARKUP_NAME]


def get_errorbar_data(axes, label):
    """Return the x values, y values and y errors of the error bars `label`, shape (N, 3)."""
    (container,) = (container for container in axes.containers if container.get_label() == label)
    return get_container_data(container)


def get_container_data(container):
    points, _, bar_collections = container.lines
    errors = [np.ptp(segment[:, 1]) / 2 for segment in bar_collections[-1].get_segments()]
    return np.column_stack([points.get_xydata(), errors])


def get_line_data(axes, label):
    (line,) = (line for line in axes.lines if line.get_label() == label)
    return line.get_data()


def get_step_data(axes):
    return [patch.get_data() for patch in axes.patches if isinstance(patch, StepPatch)]


def list_legend_labels(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def replace_flat_cuts(result, cuts):
    discriminant = result.discriminants[MARKUP_NAME]
    flat = replace(discriminant.flat, cuts=cuts)
    return replace(result, discriminants={MARKUP_NAME: replace(discriminant, flat=flat)})


def test_sculpting_draws_the_normalized_spectrum_and_the_ratio_of_each_working_point(discriminant):
    result = get_one_score_result()
    figure = plot_figure("sculpting", result)
    panels = np.reshape(figure.axes, (2, 2))
    for (axes, ratio_axes), metrics in zip(panels, (discriminant.raw, discriminant.flat), strict=True):
        cuts = [cut for cut in metrics.cuts if cut.spectrum]
        assert [cut.rejection for cut in cuts] == [0.5, 0.9, 0.95, 0.99, 0.999]
        *spectra, sparse_spectrum = result.background, *(cut.spectrum for cut in cuts)
        for steps, spectrum in zip(get_step_data(axes), spectra, strict=True):
            assert_allclose(steps.values, spectrum.counts / spectrum.counts.sum())
            assert_allclose(steps.edges, result.mass.edges)
        counts = sparse_spectrum.counts
        assert_allclose(axes.containers[0].lines[0].get_ydata(), counts[counts > 0] / counts.sum())
        for container, cut in zip(ratio_axes.containers, cuts, strict=True):
            ratio = compute_spectrum_ratio(result, cut)
            assert_allclose(get_container_data(container)[:, 1:].T, [ratio.values, ratio.errors])
        assert ratio_axes.get_xlabel() == "mass [GeV]"
    assert not any("uncertainty" in label for label in list_legend_labels(figure))


def test_sculpting_draws_the_map_uncertainty_of_the_two_tightest_cuts(discriminant):
    result = get_one_score_result()
    cuts = [replace(cut, map_errors=np.full(50, cut.rejection / 10)) for cut in discriminant.flat.cuts]
    ratio_axes = plot_figure("sculpting", replace_flat_cuts(result, cuts)).axes[-1]
    limits = {
        band.get_label(): band.get_datalim(ratio_axes.transData).intervaly
        for band in ratio_axes.collections
        if band.get_label().startswith("Map")
    }
    assert limits == {
        "Map uncertainty at 99.9 %": pytest.approx([1 - 0.0999, 1 + 0.0999]),
        "Map uncertainty at 99 %": pytest.approx([1 - 0.099, 1 + 0.099]),
    }


@pytest.mark.parametrize(("variable", "is_marked"), [("mass", True), ("pt", False)])
def test_sculpting_marks_a_blind_window_of_its_own_variable(variable, is_marked):
    result = replace(get_one_score_result(), blind_window=BlindWindow(variable, 70, 100))
    assert ("blinded" in list_legend_labels(plot_figure("sculpting", result))) == is_marked


def test_sculpting_draws_the_ratio_to_the_background():
    result = get_three_class_result()
    flat_axes = plot_figure("sculpting", result).axes[-2]
    assert [text.get_text() for text in flat_axes.texts] == ["Cut on p_vb / (p_vb + p_qcd)"]
    spectra = [cut.spectrum for cut in result.discriminants["p_vb_vs_background"].flat.cuts if cut.spectrum]
    assert_allclose(get_step_data(flat_axes)[1].values, spectra[0].counts / spectra[0].counts.sum())


@pytest.mark.parametrize("name", ["sculpting", "auc_against_mass", "injection"])
def test_axis_has_the_name_of_the_first_condition(name):
    result = get_one_score_result()
    result = replace(result, mass=replace(result.mass, name="rho", unit=None))
    figure = plot_figure(name, {"flat": result} if FIGURES[name].compares else result)
    assert figure.axes[-1].get_xlabel() == "rho"


def test_scores_draws_each_quarter_of_the_mass_spectrum(results, discriminant):
    figure = plot_figure("scores", results)
    for axes, metrics in zip(figure.axes, (discriminant.raw, discriminant.flat), strict=True):
        expected = [quarter.shares for quarter in metrics.distributions.quarters]
        assert_allclose([steps.values for steps in get_step_data(axes)], expected)


@pytest.mark.parametrize("version", ["raw", "flat"])
@pytest.mark.parametrize(
    ("figure_name", "get_estimate"),
    [("efficiency", lambda cut: cut.efficiency["vb"]), ("jsd_sculpting", lambda cut: cut.inverse_jsd)],
)
def test_rejection_figures_draw_each_cut(results, discriminant, figure_name, get_estimate, version):
    (axes,) = plot_figure(figure_name, results).axes
    expected = [(cut.rejection, *get_estimate(cut)) for cut in discriminant.versions[version].cuts]
    assert_allclose(get_errorbar_data(axes, LABELS[version]), expected)


def test_auc_against_mass_draws_each_class_against_the_rest():
    result = get_three_class_result()
    auc_axes = [axes for axes in plot_figure("auc_against_mass", {"flat": result}).axes if axes.get_title()]
    assert ["the rest" in axes.get_title() for axes in auc_axes] == [True, True, True, False, False]
    for axes, name in zip(auc_axes, result.score_names, strict=False):
        expected = [auc.raw.value for auc in result.discriminants[name].auc_against_rest]
        assert_allclose(axes.containers[0].lines[0].get_ydata(), expected)


def test_auc_against_mass_draws_aucs_and_ratios_at_bin_centers(results, discriminant):
    auc_axes, ratio_axes = plot_figure("auc_against_mass", results).axes
    edges = results["flat"].mass.edges
    bin_aucs = discriminant.auc_against_mass["vb"]
    assert len(bin_aucs) > 3
    for axes, label, field in (
        (auc_axes, "raw", "raw"),
        (auc_axes, "flat", "flat"),
        (ratio_axes, "flat", "ratio"),
    ):
        expected = [(edges[auc.bin : auc.bin + 2].mean(), *getattr(auc, field)) for auc in bin_aucs]
        assert_allclose(get_errorbar_data(axes, LABELS[label]), expected)


@pytest.mark.parametrize(
    ("figure_name", "get_scan"),
    [
        ("spurious_signal", lambda search: search.spurious),
        ("injection", lambda search: search.injections["vb"]),
    ],
)
def test_scan_figures_draw_the_pulls(results, discriminant, figure_name, get_scan):
    (axes,) = plot_figure(figure_name, results).axes
    for version, metrics in discriminant.versions.items():
        scan = get_scan(metrics.search)
        assert_allclose(get_line_data(axes, LABELS[version]), [scan.mass, scan.pull])
        assert axes.get_ylim()[1] > scan.largest


def test_tradeoff_draws_both_conventions(results, discriminant):
    atlas_axes, paper_axes = plot_figure("tradeoff", results).axes
    for version, metrics in discriminant.versions.items():
        roc = metrics.signals["vb"]
        (cut,) = (cut for cut in metrics.cuts if cut.rejection == 0.95)
        assert_allclose(
            get_errorbar_data(atlas_axes, LABELS[version]),
            [(roc.atlas_rejection.value, *roc.atlas_inverse_jsd.estimate)],
        )
        assert_allclose(
            get_errorbar_data(paper_axes, LABELS[version]), [(cut.efficiency["vb"].value, *cut.inverse_jsd)]
        )


def test_tradeoff_joins_the_strengths_of_a_training_time_method(results):
    for strength in (10, 2):
        results[f"disco_{strength}"] = replace(
            get_raw_result(), in_training=TrainingPenalty("disco", strength)
        )
    for axes in plot_figure("tradeoff", results).axes:
        assert len(get_errorbar_data(axes, "DisCo, strength 2, 10")) == 2


def test_tradeoff_can_be_drawn_if_no_background_passes():
    # With the label as the score, no background jet passes any cut.
    result = evaluate_toy_jets(None, {"label": "label"}, {0: 1000, 1: 100})
    figure = plot_figure("tradeoff", {"raw": result})
    FigureCanvasAgg(figure).draw()
    assert all(axes.get_ylim()[0] > 0 for axes in figure.axes)


def test_curves_differ_in_color_marker_and_dash_pattern():
    result = get_one_score_result()
    variants = [("cnots", "source"), ("cflow", "source"), ("cnots", "source"), ("ddt", None)]
    variants += [("cnots", "dirichlet"), ("cnots", "normal")]
    results = {
        str(index): replace(result, method=method, target=target)
        for index, (method, target) in enumerate(variants)
    }
    curves = build_flat_curves(results)
    for key in ("color", "marker", "linestyle"):
        assert len({curve.style[key] for curve in curves}) == len(variants)
    (cflow_curve,) = build_flat_curves({"1": results["1"]})
    assert cflow_curve.style == curves[1].style


def test_long_labels_and_the_header_stay_inside_the_figure():
    result = get_one_score_result()
    result = replace(result, discriminants={"a_long_branch_name" * 4: result.discriminants[MARKUP_NAME]})
    with use_style(FigureOptions()):
        figure = plot_figure("efficiency", {"flat": result})
        add_header(figure, "Experiment")
        shrink_long_labels(figure)
        FigureCanvasAgg(figure).draw()
    (axes,), (header,) = figure.axes, figure.texts
    texts = (header, axes.title, axes.xaxis.label, axes.yaxis.label, *figure.legends)
    boxes = [text.get_window_extent() for text in texts]
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert all(box.count_overlaps([*boxes, axes.bbox]) == 1 for box in boxes)


@pytest.mark.parametrize(
    "name", [name for name, spec in FIGURES.items() if spec.compares in ("any", "signal")]
)
def test_legend_does_not_overlap_any_axes(name):
    with use_style(FigureOptions()):
        figure = plot_figure(
            name, {"a decorrelator with a long name": get_one_score_result(), "other": get_one_score_result()}
        )
        FigureCanvasAgg(figure).draw()
    (legend_box,) = (legend.get_window_extent() for legend in figure.legends)
    assert not any(axes.get_legend() or legend_box.overlaps(axes.bbox) for axes in figure.axes)
    assert 0 <= legend_box.x0 < legend_box.x1 <= figure.bbox.x1
