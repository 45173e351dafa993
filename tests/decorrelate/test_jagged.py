"""`transform` and `inverse_transform` on awkward arrays, against the same rows as NumPy arrays."""

import sys
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
from helpers import make_toy_jets

import unsculpt
from unsculpt import InputError

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"
COUNTS = [2, 0, 1, 3]
CLASS_SCORES, CONDITIONS = make_toy_jets(sum(COUNTS), seed=1, with_pt=True)
SCORES, MASS, PT = CLASS_SCORES[:, 2].round(1), *CONDITIONS.T


def to_jagged(rows):
    return ak.unflatten(rows, COUNTS)


def assert_rows_equal(actual, expected):
    assert ak.num(actual).tolist() == COUNTS
    assert np.isfinite(expected).any()
    np.testing.assert_array_equal(ak.to_numpy(ak.flatten(actual)), expected)


@pytest.fixture(scope="module")
def model():
    scores, mass = make_toy_jets(3000, one_score=True)
    return unsculpt.DDT(replica_count=2).fit(scores.round(1), mass)


@pytest.fixture(scope="module")
def two_condition_model():
    return unsculpt.load(STORED_DIRECTORY / "format1/ddt_mass_pt.safetensors")


@pytest.fixture(scope="module")
def class_model():
    return unsculpt.load(STORED_DIRECTORY / "format1/cnots.safetensors")


def test_one_score_keeps_its_structure_with_every_keyword(model):
    actual = model.transform(to_jagged(SCORES), to_jagged(MASS), tie_key=to_jagged(PT), replica_index=1)
    assert str(actual.type) == "4 * var * float64"
    assert_rows_equal(actual, model.transform(SCORES, MASS, tie_key=PT, replica_index=1))
    raw = model.inverse_transform(to_jagged(np.full(6, 0.5)), to_jagged(MASS), replica_index=1)
    assert_rows_equal(raw, model.inverse_transform(np.full(6, 0.5), MASS, replica_index=1))


def test_selected_nested_and_empty_arrays(model):
    scores, mass = to_jagged(SCORES), to_jagged(MASS)
    expected = model.transform(scores, mass)
    for selection in ([3, 0], np.s_[1:], np.s_[:, ::-1], np.s_[:0], np.s_[1:2], np.s_[:, :1], mass > 60):
        assert model.transform(scores[selection], mass[selection]).tolist() == expected[selection].tolist()
    nested = model.transform(ak.unflatten(scores, [1, 3]), ak.unflatten(mass, [1, 3]))
    assert nested.tolist() == ak.unflatten(expected, [1, 3]).tolist()
    assert model.transform(ak.Array([[], []]), ak.Array([[], []])).tolist() == [[], []]


def test_missing_entries_stay_missing(model):
    scores, mass = to_jagged(SCORES), to_jagged(MASS)
    expected = model.transform(scores, mass)
    for select in (
        ak.firsts,
        lambda array: ak.pad_none(array, 2, clip=True),
        lambda array: ak.pad_none(array, 1, clip=True),
        lambda array: array.mask[[True, True, False, True]],
    ):
        assert model.transform(select(scores), select(mass)).tolist() == select(expected).tolist()
    assert model.transform(scores, mass.mask[mass > 60]).tolist() == expected.mask[mass > 60].tolist()


def test_values_per_event_are_broadcast_to_the_jets(model, two_condition_model):
    expected = two_condition_model.transform(SCORES, np.column_stack([MASS, np.repeat(PT[:4], COUNTS)]))
    assert_rows_equal(two_condition_model.transform(to_jagged(SCORES), (to_jagged(MASS), PT[:4])), expected)
    # With as many jets in each event as there are events, NumPy's rule would broadcast the other way.
    actual = model.transform(ak.from_numpy(SCORES[:4].reshape(2, 2)), MASS[:2])
    assert ak.ravel(actual).tolist() == model.transform(SCORES[:4], MASS[:2].repeat(2)).tolist()


def test_conditions_as_list_records_or_innermost_axis(two_condition_model):
    mass, pt = to_jagged(MASS), to_jagged(PT)
    stacked = to_jagged(CONDITIONS)
    for conditions in ([mass, pt], ak.zip({"mass": mass, "pt": pt}), stacked, ak.Array(stacked.tolist())):
        actual = two_condition_model.transform(to_jagged(SCORES), conditions)
        assert_rows_equal(actual, two_condition_model.transform(SCORES, CONDITIONS))


def test_class_scores_return_in_the_form_that_they_have(class_model):
    expected = class_model.transform(CLASS_SCORES, MASS)
    columns, mass = tuple(map(to_jagged, CLASS_SCORES.T)), to_jagged(MASS)
    assert_rows_equal(class_model.transform(to_jagged(CLASS_SCORES), mass), expected)
    as_tuple = class_model.transform(columns, mass)
    as_records = class_model.transform(ak.zip(dict(zip("qtv", columns, strict=True))), mass)
    assert isinstance(as_tuple, tuple)
    for index, field in enumerate("qtv"):
        assert_rows_equal(as_tuple[index], expected[:, index])
        assert_rows_equal(as_records[field], expected[:, index])


def test_rectangular_awkward_arrays_give_numpy(model, class_model):
    for fitted, scores in ((model, SCORES), (model, SCORES[:, None]), (class_model, CLASS_SCORES)):
        actual = fitted.transform(ak.Array(scores), ak.Array(MASS))
        assert isinstance(actual, np.ndarray)
        np.testing.assert_array_equal(actual, fitted.transform(scores, MASS), strict=True)


def test_invalid_arrays_raise_input_error(model, two_condition_model):
    scores, mass = to_jagged(SCORES), to_jagged(MASS)
    pairs = ak.unflatten(MASS, 2 * np.ones(3, int))
    for fitted, arguments, message in (
        (model, (scores, mass[::-1]), "same events and jets"),
        (model, (scores, MASS), "same events and jets"),
        (model, ((scores, scores), mass), "scores has 2 columns"),
        (model, (ak.Array([["a"]]), [80.0]), "real numbers"),
        (two_condition_model, (scores, mass), "conditions has 1 columns"),
        (two_condition_model, (pairs / 1000, pairs), "conditions has 1 columns"),
    ):
        with pytest.raises(InputError, match=message):
            fitted.transform(*arguments)


def test_numpy_arrays_do_not_import_awkward(model, monkeypatch):
    monkeypatch.delitem(sys.modules, "awkward")
    model.transform(SCORES.tolist(), MASS)
    assert "awkward" not in sys.modules
