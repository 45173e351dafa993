import numpy as np
import pytest

from unsculpt.metrics.displacement import (
    RELATIVE_PERTURBATION,
    build_triangle_grid,
    compute_displacement_change,
    find_crossing_arrows,
)


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [
        pytest.param([[0, 0], [1, -0.1]], [[1, 0], [0, 0.1]], True, id="obtuse"),
        pytest.param([[0, 0], [0, -0.1]], [[1, 0], [1, 0.1]], False, id="acute"),
        pytest.param([[0, 0], [1, 0.2]], [[1, 0], [0, 0.1]], False, id="disjoint"),
    ],
)
def test_find_crossing_arrows_requires_an_obtuse_intersection(start, end, expected):
    assert find_crossing_arrows(np.array(start, float), np.array(end, float)).tolist() == [expected] * 2


def test_displacement_change_detects_a_discontinuity():
    def apply_step(probabilities):
        return probabilities + np.outer(probabilities[:, 1] > 0.5, [-0.1, 0, 0.1])

    points = np.array([[0.5 - RELATIVE_PERTURBATION / 10, 0.2], [0.3, 0.2]])
    assert compute_displacement_change(apply_step, points) == pytest.approx([0.1, 0])


def test_displacement_change_of_the_identity_is_zero():
    changes = compute_displacement_change(lambda probabilities: probabilities, build_triangle_grid(64))
    assert changes.max() < 1e-12
