import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from unsculpt.core.scores import Discriminant
from unsculpt.evaluation.cut_values import find_short_cut, round_cut


@given(
    st.sampled_from([np.float32, np.float64]),
    st.floats(-1e6, 1e6),
    st.integers(1, 2**40),
    st.sampled_from([-1, 1]),
)
def test_printed_cut_separates_two_values_in_their_own_precision(dtype, value, step_count, direction):
    failing = dtype(value)
    passing = dtype(failing + direction * step_count * abs(np.spacing(failing)))
    assume(failing != passing)
    cut = float(str(find_short_cut(float(failing), float(passing))))
    assert (direction * np.array([failing, passing]) > direction * cut).tolist() == [False, True]


def test_cut_has_few_digits():
    assert find_short_cut(0.91230001, 0.91270001) == 0.9124


def test_cut_on_odds_is_given_only_if_the_fractions_round_to_one():
    ratio = Discriminant(1, "vs_background")
    assert round_cut(ratio, 3, 4) == (0.76, None)
    cut, odds_cut = round_cut(ratio, 1e20, 5e20)
    assert cut == 1
    assert odds_cut == pytest.approx(2e20)
