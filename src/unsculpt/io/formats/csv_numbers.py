"""Parsing of CSV cells with a decimal point or comma, thousands separators and missing-value markers."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unsculpt.errors import InputError

MISSING_MARKERS = ("", "na", "n/a", "#n/a", "null", "none", "-")
CELL_REPLACEMENTS = dict.fromkeys(MISSING_MARKERS, "nan") | {"true": "1", "false": "0"}
# Decimal mark -> pattern of a thousands separator: the other mark, a space or an apostrophe.
_THOUSANDS_SEPARATORS = {".": "[, '\u00a0\u202f\u2019]", ",": "[. '\u00a0\u202f\u2019]"}
_NUMBER_PATTERNS = {
    mark: re.compile(rf"[+-]?(\d*|[1-9]\d{{0,2}}(?:{separator}\d{{3}})+)([{mark}]\d*)?(e[+-]?\d+)?")
    for mark, separator in _THOUSANDS_SEPARATORS.items()
}


def _normalize_cell(cell: str) -> str:
    cell = cell.strip().lower().replace("\u2212", "-")
    return CELL_REPLACEMENTS.get(cell, cell)


def _find_decimal_marks(cell: str) -> set[str]:
    """Return the decimal marks with which the normalized `cell` is a valid number."""
    if cell.lstrip("+-") in ("nan", "inf", "infinity"):
        return set(_NUMBER_PATTERNS)
    mantissa = cell.partition("e")[0]
    if not any(map(str.isdigit, mantissa)):
        return set()
    return {mark for mark, pattern in _NUMBER_PATTERNS.items() if pattern.fullmatch(cell)}


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number or a boolean; a missing-value marker is neither."""
    return cell.lower() not in MISSING_MARKERS and bool(_find_decimal_marks(_normalize_cell(cell)))


def has_decimal_commas(cells: Iterable[str]) -> bool:
    """Return whether some of `cells` require a decimal comma, and none a decimal point."""
    mark_sets = [_find_decimal_marks(_normalize_cell(cell)) for cell in cells]
    return {","} in mark_sets and {"."} not in mark_sets


class NumberParser:
    """A parser of one column, which requires the same decimal mark in all of its batches."""

    def __init__(self, column_description: str, file_has_decimal_commas: bool) -> None:
        self._file_has_decimal_commas = file_has_decimal_commas
        self._column_description = column_description
        self._row_count = 0
        self._decimal_marks = set(_NUMBER_PATTERNS)  # those consistent with the rows parsed so far

    def parse_cells(self, cells: pa.Array) -> np.ndarray:
        """Convert the column's next batch of strings to floats; missing values become NaN."""
        values = self._parse_standard_cells(cells)
        if values is None:
            encoded_cells = cells.cast(pa.binary()).to_pylist()
            values = self._parse_localized_cells(
                [_normalize_cell(cell.decode(errors="replace")) for cell in encoded_cells]
            )
        self._row_count += len(cells)
        return values

    def _parse_standard_cells(self, cells: pa.Array) -> np.ndarray | None:
        """Convert `cells` with PyArrow's fast parser; return None if they need the localized one."""
        if self._file_has_decimal_commas or "." not in self._decimal_marks:
            return None
        try:
            values = pc.cast(cells, pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            return None
        if (values[np.isfinite(values)] % 1).any():
            self._decimal_marks = {"."}
        return values

    def _parse_localized_cells(self, cells: list[str]) -> np.ndarray:
        for row_number, cell in enumerate(cells, self._row_count + 1):
            marks = _find_decimal_marks(cell)
            if not marks & self._decimal_marks:
                reason = "has a different decimal mark than the rows above" if marks else "is not a number"
                raise InputError(f"{self._column_description}, data row {row_number}: {cell[:40]!r} {reason}")
            self._decimal_marks &= marks
        if len(self._decimal_marks) > 1:
            # 1.200 is 1.2 in an ordinary file, but may be 1200 beside columns with decimal commas.
            pattern = "[,.]" if self._file_has_decimal_commas else ","
            ambiguous_cell = next((cell for cell in cells if re.search(pattern, cell)), None)
            if ambiguous_cell:
                raise InputError(
                    f"{self._column_description}: in {ambiguous_cell!r} the separator may mark decimals or "
                    "thousands; save the file with decimal points and no thousands separators"
                )
        mark = "." if "." in self._decimal_marks else ","
        separator = _THOUSANDS_SEPARATORS[mark]
        return np.array([re.sub(separator, "", cell).replace(mark, ".") for cell in cells], float)
