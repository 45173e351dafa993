"""A table of strings, and the formats of the numbers in it."""

import math
from dataclasses import dataclass
from typing import Self

from tabulate import tabulate

from unsculpt.core.estimate import Estimate

MISSING = "-"
# Larger values stand for infinity, such as 1/JSD of identical spectra.
MAX_FORMATTED_VALUE = 1e15


@dataclass(frozen=True)
class Table:
    """Formatted cells, with a title and an explanatory note."""

    title: str
    note: str
    header: list[str]
    rows: list[list[str]]

    @classmethod
    def from_rows(cls, title: str, note: str, rows: list[dict[str, str]]) -> Self:
        """Build a table from rows that map column names to cells; columns without a value are omitted."""
        names = dict.fromkeys(name for row in rows for name in row)
        header = [name for name in names if any(row.get(name, MISSING) not in ("", MISSING) for row in rows)]
        return cls(title, note, header, [[row.get(name, MISSING) for name in header] for row in rows])

    def __str__(self) -> str:
        # Parsing would reformat the cells, and a score that is named "1e3" too.
        return tabulate(self.rows, self.header, tablefmt="plain", disable_numparse=True)


def format_number(value: float | None, format_spec: str) -> str:
    """Format `value`, or return `MISSING` if it is None, NaN or effectively infinite."""
    if value is None or math.isnan(value) or abs(value) > MAX_FORMATTED_VALUE:
        return MISSING
    return format(value, format_spec)


def format_estimate(estimate: Estimate | None) -> str:
    """Format `estimate` with two digits of its error, or return `MISSING` unless both are finite."""
    if estimate is None or not all(map(math.isfinite, estimate)):
        return MISSING
    return estimate.format_with_error(2, "\u00b1")


def format_percentage(fraction: float) -> str:
    return f"{100 * fraction:g} %"
