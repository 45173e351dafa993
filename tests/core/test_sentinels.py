import numpy as np
import pytest

from unsculpt.core.sentinels import add_codes_outside, find_sentinels

CONTINUOUS = np.random.default_rng(0).random(1000)


@pytest.mark.parametrize(
    ("column", "any_spike", "expected"),
    [
        pytest.param(CONTINUOUS, True, [], id="clean"),
        pytest.param([*CONTINUOUS, -999, 9999, np.nan], False, [-999, 9999], id="single codes"),
        pytest.param([*CONTINUOUS, *[-7] * 10], False, [], id="unknown spike"),
        pytest.param([*CONTINUOUS, *[-7] * 10], True, [-7], id="any spike"),
        pytest.param([*CONTINUOUS, -7], True, [], id="outlier"),
        pytest.param([*(2 * CONTINUOUS - 1), *[-1] * 50], False, [], id="saturated cosine"),
        pytest.param([-1, 1] * 50, True, [], id="charge"),
        pytest.param([-1, 0, 1] * 50, True, [], id="sign"),
        pytest.param([-999, 0, 1] * 50, False, [-999], id="flag with code"),
        pytest.param(list(range(100)) * 10, True, [], id="count up to 99"),
    ],
)
def test_find_sentinels_returns_isolated_values(column, any_spike, expected):
    assert find_sentinels(np.array(column, float), any_spike) == expected


def test_find_sentinels_accepts_unsigned_integers():
    assert find_sentinels(np.array([*range(20), 999] * 5, np.uint32), any_spike=False) == [999]


def test_add_codes_outside_keeps_codes_inside_range_valid():
    assert add_codes_outside([-7.0], -9999, 999) == [-99999, -99968, -7, 9999, 99999]
