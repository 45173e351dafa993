import numpy as np
import pytest

from unsculpt.core.estimate import Estimate
from unsculpt.report.formatting import MISSING, Table, format_estimate, format_number


def test_table_keeps_numeric_looking_text_and_omits_empty_columns():
    rows = [{"score": "1e3", "empty": MISSING, "value": "0.500"}, {"score": "007", "empty": ""}]
    lines = str(Table.from_rows("title", "note", rows)).splitlines()
    assert [line.split() for line in lines] == [["score", "value"], ["1e3", "0.500"], ["007", MISSING]]


@pytest.mark.parametrize("value", [None, np.nan, np.inf, -1e16])
def test_format_number_shows_undefined_values_as_missing(value):
    assert format_number(value, ".2f") == MISSING


def test_format_estimate_requires_finite_numbers():
    assert format_estimate(Estimate(1.2345, 0.0123)) == "1.234 \u00b1 0.012"
    assert format_estimate(Estimate(1, np.nan)) == format_estimate(None) == MISSING
