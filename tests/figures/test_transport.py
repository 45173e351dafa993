"""The data that the transport figures draw."""

from dataclasses import replace

import numpy as np
import pytest
from evaluation_helpers import get_one_score_result, get_three_class_result
from matplotlib.tri import Triangulation
from numpy.testing import assert_allclose, assert_array_equal

from unsculpt import InputError
from unsculpt.figures.registry import plot_figure
from unsculpt.simulate.toy import toy_jets


@pytest.fixture
def result():
    return get_three_class_result()


def get_circled_mask(axes, result):
    circles = axes.lines[-1].get_xydata()
    return (result.transport.start[:, None] == circles).all(axis=2).any(axis=1)


def test_quiver_colors_each_arrow_by_its_displacement_over_the_density(result):
    (axes,) = plot_figure("quiver", {"cnots": result}).axes
    mesh, arrows = axes.collections
    assert_allclose(np.column_stack([arrows.X, arrows.Y]), result.transport.start)
    assert_allclose(np.column_stack([arrows.X + arrows.U, arrows.Y + arrows.V]), result.transport.end)
    assert_allclose(arrows.get_array(), np.hypot(arrows.U, arrows.V))
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("p_top", "p_vb")
    fractions = mesh.get_array().filled(0)
    assert fractions.sum() == pytest.approx(1, abs=1e-3)
    jets = toy_jets(40_000, 0, seed=2)
    jet_mask = np.abs(jets["mass"] - result.transport.conditions[0]) < 12
    centers = (np.arange(len(fractions)) + 0.5) / len(fractions)
    assert fractions.sum(axis=0) @ centers == pytest.approx(jets["p_top"][jet_mask].mean(), abs=0.03)
    assert fractions.sum(axis=1) @ centers == pytest.approx(jets["p_vb"][jet_mask].mean(), abs=0.03)


def test_quiver_marks_arrows_that_change_more_than_the_cnots_map(result):
    expected_mask = np.arange(len(result.transport.change)) % 7 == 0
    changes = result.transport.largest_change * np.where(expected_mask, 1.01, 0.99)
    cflow_result = replace(result, method="cflow", transport=replace(result.transport, change=changes))
    cflow_axes, cnots_axes = plot_figure("quiver", {"cflow": cflow_result, "cnots": result}).axes
    assert_array_equal(get_circled_mask(cflow_axes, result), expected_mask)
    assert not get_circled_mask(cnots_axes, result).any()


def test_quiver_crossing_marks_the_crossing_arrows(result):
    expected_mask = np.arange(len(result.transport.crossing)) % 5 == 0
    result = replace(result, transport=replace(result.transport, crossing=expected_mask))
    (axes,) = plot_figure("quiver_crossing", {"cnots": result}).axes
    assert_array_equal(get_circled_mask(axes, result), expected_mask)


def test_displacement_histogram_draws_the_counts(result):
    (axes,) = plot_figure("displacement_histogram", {"cnots": result}).axes
    (steps,) = axes.patches
    assert_array_equal(steps.get_data().values, result.transport.histogram.counts)
    assert_allclose(steps.get_data().edges, result.transport.histogram.edges)


def test_displacement_map_colors_each_triangle_by_its_mean_change(result):
    (mesh,) = plot_figure("displacement_map", {"cnots": result}).axes[0].collections
    grid = result.transport.fine
    assert_allclose(mesh.get_array(), grid.change[Triangulation(*grid.points).triangles].mean(axis=1))


def test_transport_figure_requires_three_probabilities():
    with pytest.raises(InputError, match="requires three probabilities"):
        plot_figure("quiver", {"quantile": get_one_score_result()})
