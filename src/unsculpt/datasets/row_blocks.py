"""Blocks of rows from one file, on which expressions are evaluated with their sentinels masked.

Sentinels are looked for in the columns, because a formula hides them: two scores of -10 give
Xbb / (Xbb + QCD) = 0.5.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from unsculpt.core.sentinels import SENTINEL_CODES, add_codes_outside, find_sentinels
from unsculpt.errors import InputError
from unsculpt.io.expressions import ColumnReference, Expression
from unsculpt.io.formats.base import TableReader
from unsculpt.io.layouts import Layout, detect_layout
from unsculpt.io.locations import Location
from unsculpt.io.rows import iterate_rows, parse_expressions

# Keys are those of `format_column_key`.
Sentinels = Mapping[str, list[float]]
# For a formula's columns that the fit did not read; there a positive code could be a true value.
NEGATIVE_CODES = [float(code) for code in SENTINEL_CODES if code < 0]
# A positive code counts only beyond this multiple of the fitted values; 999 could be a true pT.
MIN_POSITIVE_CODE_RATIO = 10


def format_column_key(reference: ColumnReference) -> str:
    """Return the name of a column, with its list index if it has one."""
    column, item_index, _ = reference
    return column if item_index is None else f"{column}[{item_index}]"


def _get_codes(sentinels: Sentinels, reference: ColumnReference, default: list[float]) -> list[float]:
    """Return the codes of a column, whose key can be in the letter case of another file."""
    key = format_column_key(reference)
    if key in sentinels:
        return sentinels[key]
    matches = (name for name in sentinels if name.casefold() == key.casefold())
    return next((sentinels[name] for name in matches), default)


@dataclass(frozen=True)
class RowBlock:
    """Rows of one file, with that file's layout. Expressions are identified by their source text."""

    path: Location
    layout: Layout | None
    expressions: Mapping[str, Expression]
    values: Mapping[ColumnReference, np.ndarray]
    row_count: int
    entry_count: int
    jet_counts: np.ndarray | None  # rows in each entry, if the columns are jagged
    # Set by the loader: a row's weight is `weight_scale` times the product of these expressions.
    weight_factors: tuple[str, ...] = ()
    weight_scale: float = 1.0
    label: int = 0  # of the file's sample

    def get_references(self, expressions: Sequence[str]) -> list[ColumnReference]:
        """Return the distinct columns that `expressions` read."""
        references = (
            reference for source in expressions for reference in self.expressions[source].references
        )
        return list(dict.fromkeys(references))

    def get_unit(self, expression: str) -> str | None:
        """Return the unit of `expression`, if the layout defines it."""
        parsed = self.expressions.get(expression)
        if parsed and parsed.is_column:
            expression = parsed.references[0].column
        return self.layout.get_unit(expression) if self.layout else None

    def select_rows(self, mask: np.ndarray, expressions: Sequence[str]) -> Self:
        """Return the rows in `mask`, with only the columns that `expressions` read."""
        values = {reference: self.values[reference][mask] for reference in self.get_references(expressions)}
        return replace(self, values=values, row_count=int(mask.sum()), jet_counts=None)

    def evaluate_unmasked(self, expression: str) -> np.ndarray:
        """Evaluate `expression` on the stored values, sentinels included; shape (N,)."""
        return self.expressions[expression](self.values, self.row_count)

    def evaluate_weights(self) -> np.ndarray:
        """Return the weight of each row, normalized if the file is from a dataset; shape (N,)."""
        weights = np.full(self.row_count, self.weight_scale)
        for factor in self.weight_factors:
            weights *= self.evaluate_unmasked(factor)
        return weights

    def evaluate_labels(self, expression: str | None) -> np.ndarray:
        """Evaluate `expression`, or else return the label of the file's sample; shape (N,)."""
        if expression is None:
            return np.full(self.row_count, float(self.label))
        return np.asarray(self.evaluate_unmasked(expression), float)

    def evaluate_masked(self, expressions: Sequence[str], sentinels: Sentinels) -> np.ndarray:
        """Evaluate `expressions`, shape (expressions, N), with NaN where a column holds a sentinel.

        Those that read scores which the layout sets to 0 for untagged jets are NaN where all such scores are.
        """
        results = np.empty((len(expressions), self.row_count))
        for result, source in zip(results, expressions, strict=True):
            result[:] = self.evaluate_unmasked(source)
            default_codes = [] if self.expressions[source].is_column else NEGATIVE_CODES
            for reference in self.get_references([source]):
                layout_codes = self.layout.get_sentinels(reference.column) if self.layout else []
                for code in {*layout_codes, *_get_codes(sentinels, reference, default_codes)}:
                    result[self.values[reference] == np.float64(code)] = np.nan
        for pattern in self.layout.zero_when_missing if self.layout else ():
            references = {
                reference
                for reference in self.get_references(expressions)
                if re.fullmatch(pattern, reference.column)
            }
            zero_mask = np.all([self.values[reference] == 0 for reference in references], axis=0)
            for result, source in zip(results, expressions, strict=True):
                if references.intersection(self.get_references([source])):
                    result[zero_mask] = np.nan
        return results


def parse_block_expressions(reader: TableReader, expressions: Sequence[str]) -> dict[str, Expression] | None:
    """Parse `expressions`; return None if the table lacks their columns but has no entries either.

    A job that selects no event often writes a tree without branches.
    """
    try:
        return dict(zip(expressions, parse_expressions(reader, expressions), strict=True))
    except InputError:
        if reader.entry_count == 0:
            return None
        raise


def iterate_blocks(reader: TableReader, expressions: Sequence[str]) -> Iterator[RowBlock]:
    """Yield all rows of `reader`, with the columns that `expressions` read; at least one block."""
    layout = detect_layout(reader.columns)
    parsed = parse_block_expressions(reader, expressions)
    if parsed is None:
        constants = {source: Expression(source, (), lambda _: 0.0) for source in expressions}
        yield RowBlock(reader.path, layout, constants, {}, 0, 0, None)
        return
    for chunk in iterate_rows(reader, list(parsed.values())):
        yield RowBlock(reader.path, layout, parsed, chunk.values, len(chunk), chunk.entry_count, chunk.counts)


def detect_sentinels(blocks: Sequence[RowBlock], expressions: Sequence[str]) -> dict[str, list[float]]:
    """Find the sentinels of each column that `expressions` read.

    A formula's columns also get the known codes beyond their range, which a file that is scored later may
    hold. For a plain column the decorrelator excludes those itself.
    """
    formula_references = set()
    arrays: dict[ColumnReference, list[np.ndarray]] = {}
    for block in blocks:
        formulas = [source for source in expressions if not block.expressions[source].is_column]
        formula_references.update(block.get_references(formulas))
        for reference in block.get_references(expressions):
            arrays.setdefault(reference, []).append(block.values[reference])

    sentinels = {}
    for reference, block_values in arrays.items():
        column = np.concatenate(block_values)
        codes = find_sentinels(column, any_spike=False)
        if reference in formula_references:
            valid = column[np.isfinite(column) & ~np.isin(column, codes)]
            low = float(valid.min(initial=0))
            high = MIN_POSITIVE_CODE_RATIO * abs(float(valid.max())) if len(valid) else 0
            sentinels[format_column_key(reference)] = add_codes_outside(codes, low, high or np.inf)
        elif codes:
            sentinels[format_column_key(reference)] = codes
    return sentinels
