import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unsculpt import InputError
from unsculpt.io.expressions import parse_expression

COLUMNS = {
    "a": np.array([1.0, 2, 3, np.nan]),
    "n": np.array([0, 200, 6, 255], np.uint8),
    "Jet.pt": np.array([10.0, 20, 30, 40]),
    "m (GeV)": np.array([5.0, 6, 7, 8]),
    "class": np.array([True, False, True, False]),
}


def evaluate_expression(source):
    expression = parse_expression(source, COLUMNS, "the table")
    return expression({reference: COLUMNS[reference.column] for reference in expression.references}, 4)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("a > 1 & Jet.pt < 30", [0, 1, 0, 0]),
        ("a > 2 || !class && a != 7", [0, 1, 1, 0]),
        ("(a > 1) and not (a > 2)", [0, 1, 0, 0]),
        ("1 < a <= 2", [0, 1, 0, 0]),
        ("m (GeV)", [5, 6, 7, 8]),
        ("2 * `m (GeV)` - 1e1", [0, 2, 4, 6]),
        ("n + n - 1", [-1, 399, 11, 509]),
        ("bit(n, 1)", [0, 0, 1, 1]),
        ("max(np.sqrt(Jet.pt * 10), 15)", [15, 15, 300**0.5, 20]),
        ("where(class == true, 1, -pi)", [1, -np.pi, 1, -np.pi]),
        ("delta_phi(3, -Jet.pt / 10)", np.arange(4, 8) - 2 * np.pi),
        ("JET.PT + A", [11, 22, 33, np.nan]),
        ("M (gev)", [5, 6, 7, 8]),
        ("100 - a - 1 - 8 / 2 / 2", [96, 95, 94, np.nan]),
        pytest.param(" + ".join(["Jet.pt"] * 400), [4000, 8000, 12000, 16000], id="long_sum"),
        ("9**9**9**9", [np.inf] * 4),
    ],
)
def test_parse_expression_evaluates_operators(source, expected):
    np.testing.assert_allclose(evaluate_expression(source), expected)


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        ("Jet.ptt > 1", "no column 'Jet.ptt'; did you mean 'Jet.pt'"),
        ("a = 1", "compare with =="),
        ("a^2", r"x\*\*2"),
        ("n & 2 > 0", "bit"),
        ("a > 1 # and more", "backticks"),
        ("print(a)", "no function 'print'"),
        ("hypot(a)", r"takes 2 argument\(s\), got 1"),
        ("a.__class__", "no column"),
        ("(a).real", "cannot use"),
        ("[a for a in a]", "cannot use"),
        ("a < 'text'", "only be compared with a column, by == or !="),
        ("a == 'text", "unmatched quote"),
        ("a + 1 == 'text'", "cannot use"),
        pytest.param("a + " * 6000 + "a", "limit is 20000", id="too_long"),
        ("(" * 900 + "a" + ")" * 900, "deeper than 50"),
        ("-" * 100 + "a", "deeper than 50"),
    ],
)
def test_parse_expression_rejects_invalid_source(source, expected_message):
    with pytest.raises(InputError, match=expected_message):
        evaluate_expression(source)


def test_parse_expression_resolves_letter_case_only_if_unambiguous():
    columns = ["mass", "Mass", "PI"]
    assert parse_expression("Mass", columns, "t").references[0].column == "Mass"
    assert parse_expression("pi", columns, "t").references == ()
    with pytest.raises(InputError, match="'MASS' is ambiguous in t; write 'mass' or 'Mass'"):
        parse_expression("2 * MASS", columns, "t")


@given(
    st.lists(st.sampled_from([*"an1.e()[]+-*/<>=!&|~`'\", \0", "class", "sqrt", "not", "Jet.pt"]), max_size=8)
)
def test_parse_expression_raises_only_input_error(tokens):
    try:
        values = evaluate_expression("".join(tokens))
    except InputError:
        return
    assert values.shape == (4,)
