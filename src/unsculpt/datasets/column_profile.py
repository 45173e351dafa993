"""The value ranges and sentinels of a table's columns, computed from its first entries."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from unsculpt.core.sentinels import find_sentinels
from unsculpt.errors import InputError
from unsculpt.io.expressions import split_name
from unsculpt.io.formats.base import TableReader
from unsculpt.io.layouts import detect_layout
from unsculpt.io.rows import iterate_rows, parse_expressions

PROFILED_ENTRY_COUNT = 50_000


@dataclass(frozen=True)
class ColumnProfile:
    """The valid values of a column, and the counts of the invalid ones."""

    row_count: int
    valid_values: np.ndarray  # finite, and not sentinels
    sentinel_counts: dict[float, int]

    @classmethod
    def from_values(cls, values: np.ndarray, layout_sentinels: list[float]) -> Self:
        """Profile `values`, shape (N,), with the sentinel rule that the loader applies."""
        sentinels = sorted({*layout_sentinels, *find_sentinels(values, any_spike=False)})
        values = values.astype(float)
        counts = {sentinel: int((values == sentinel).sum()) for sentinel in sentinels}
        return cls(
            row_count=len(values),
            valid_values=values[np.isfinite(values) & ~np.isin(values, sentinels)],
            sentinel_counts={sentinel: count for sentinel, count in counts.items() if count},
        )

    @property
    def non_finite_count(self) -> int:
        return self.row_count - len(self.valid_values) - sum(self.sentinel_counts.values())

    @property
    def is_continuous(self) -> bool:
        return bool((self.valid_values % 1).any()) and np.ptp(self.valid_values) > 0

    @property
    def is_probability(self) -> bool:
        return self.is_continuous and self.valid_values.min() >= 0 and self.valid_values.max() <= 1


class TableProfiler:
    """A cache of expressions evaluated on the first `PROFILED_ENTRY_COUNT` entries of a table."""

    def __init__(self, reader: TableReader) -> None:
        self.reader = reader
        self.layout = detect_layout(reader.columns)
        self.read_columns = cache(self._read_columns)

    @property
    def is_complete(self) -> bool:
        """Whether the profiled entries are known to be the whole table."""
        entry_count = self.reader.entry_count
        return entry_count is not None and entry_count <= PROFILED_ENTRY_COUNT

    def can_read(self, *expressions: str) -> bool:
        """Return whether `expressions` are numeric and describe the same rows."""
        return self.read_columns(*expressions) is not None

    def profile_column(self, expression: str) -> ColumnProfile | None:
        """Return the profile of a column or an expression, or None if it is not numeric."""
        columns = self.read_columns(expression)
        if columns is None:
            return None
        layout_sentinels = self.layout.get_sentinels(expression) if self.layout else []
        return ColumnProfile.from_values(columns[0], layout_sentinels)

    def _read_columns(self, *expressions: str) -> list[np.ndarray] | None:
        """Evaluate `expressions`; return None if one is not numeric, or if their rows do not correspond."""
        try:
            parsed = parse_expressions(self.reader, [split_name(expression)[1] for expression in expressions])
            chunk = next(iterate_rows(self.reader, parsed, PROFILED_ENTRY_COUNT))
        except InputError:
            return None
        return [expression(chunk.values, len(chunk)) for expression in parsed]
