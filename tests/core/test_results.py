"""Result dataclasses to JSON and back."""

import json
from dataclasses import dataclass

import numpy as np
import pytest

from unsculpt.core.estimate import Estimate
from unsculpt.core.results import (
    BoolArray,
    Float,
    FloatArray,
    IntArray,
    JsonEstimate,
    Omittable,
    decode_result,
    encode_result,
)


@dataclass(frozen=True)
class Spectrum:
    counts: FloatArray
    indices: IntArray
    mask: BoolArray


@dataclass(frozen=True)
class Result:
    spectra: dict[str, Spectrum]
    estimates: list[JsonEstimate]
    chi2: Float
    row_count: int
    is_valid: bool
    unit: str | None
    ratio: Omittable[JsonEstimate] = None
    pulls: Omittable[FloatArray] = None


@pytest.fixture
def result():
    spectrum = Spectrum(np.array([[1.5, np.nan]]), np.arange(2), np.array([True, False]))
    estimates = [Estimate(np.float32(0.5), np.inf)]
    return Result({"raw": spectrum}, estimates, np.float32("nan"), np.int64(3), np.True_, None)


def test_encode_result_writes_strict_json_without_omittable_keys(result):
    assert json.loads(encode_result(result)) == {
        "spectra": {"raw": {"counts": [[1.5, None]], "indices": [0, 1], "mask": [True, False]}},
        "estimates": [{"value": 0.5, "error": None}],
        "chi2": None,
        "row_count": 3,
        "is_valid": True,
        "unit": None,
    }


def test_decode_result_restores_types_and_reads_null_as_nan(result):
    decoded = decode_result(Result, encode_result(result))
    spectrum = decoded.spectra["raw"]
    np.testing.assert_array_equal(spectrum.counts, np.array([[1.5, np.nan]]), strict=True)
    np.testing.assert_array_equal(spectrum.indices, np.arange(2), strict=True)
    np.testing.assert_array_equal(spectrum.mask, np.array([True, False]), strict=True)
    assert decoded.estimates[0].value == 0.5
    assert np.isnan(decoded.estimates[0].error)
    assert np.isnan(decoded.chi2)
    assert decoded.ratio is None
    assert encode_result(decoded) == encode_result(result)


def test_omittable_fields_are_encoded_when_set():
    result = Result({}, [], 1.0, 0, False, "GeV", Estimate(1.0, 0.1), np.zeros(2))
    decoded = decode_result(Result, encode_result(result))
    assert decoded.ratio == Estimate(1.0, 0.1)
    assert decoded.pulls.tolist() == [0, 0]
