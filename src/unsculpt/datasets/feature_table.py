"""Loading of a float32 feature matrix, with no more memory than the matrix and one block of rows.

The tables are read twice: to count their rows and find their sentinels, and then to fill the matrix.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from unsculpt.datasets.feature_schema import FeatureSchema
from unsculpt.datasets.loader import SelectedRows, load_rows
from unsculpt.datasets.row_blocks import RowBlock
from unsculpt.errors import InputError
from unsculpt.io.sources import Source

# The first pass keeps all rows up to this number, and then ever fewer.
SAMPLE_SIZE = 2**17


@dataclass(frozen=True)
class Query:
    """Some rows of some tables."""

    sources: Sequence[Source]
    where: str | None
    tree: str | None
    weight: str | None = None
    variables: Sequence[str] = ()  # expressions besides the features, such as sWeights
    has_folds: bool = True


@dataclass(frozen=True)
class TablePart:
    """The N selected rows of one query."""

    weights: np.ndarray  # (N,)
    variables: np.ndarray  # (N, V)
    fold_indices: np.ndarray  # (N,), -1 where the fold is undefined
    read_count: int  # rows before the selection


@dataclass(frozen=True)
class FeatureTable:
    """The rows of several queries in sequence; a sentinel is NaN."""

    features: np.ndarray  # (N, F)
    parts: list[TablePart]
    schema: FeatureSchema  # with the sentinels of all parts, and the ranges of the first


def _read_blocks(
    query: Query, schema: FeatureSchema, reduce_block: Callable[[RowBlock], RowBlock]
) -> SelectedRows:
    fold_expressions = [schema.fold_by] if schema.fold_by and query.has_folds else []
    return load_rows(
        query.sources,
        [*schema.expressions, *query.variables, *fold_expressions],
        query.where,
        query.tree,
        weight=query.weight,
        same_unit=schema.expressions,
        reduce_block=reduce_block,
    )


def _scan_rows(query: Query, schema: FeatureSchema) -> tuple[SelectedRows, int]:
    """Return a sample of the selected rows, which has the extremes of each column, and their full count."""
    row_count = 0

    def sample_block(block: RowBlock) -> RowBlock:
        nonlocal row_count
        row_count += block.row_count
        mask = np.zeros(block.row_count, bool)
        mask[:: 1 + row_count // SAMPLE_SIZE] = True
        for column in block.values.values():
            if (finite_mask := np.isfinite(column)).any():
                finite_values = column[finite_mask]
                mask[np.flatnonzero(finite_mask)[[finite_values.argmin(), finite_values.argmax()]]] = True
        return block.select_rows(mask, schema.expressions)

    return _read_blocks(query, schema, sample_block), row_count


def _fill_part(query: Query, schema: FeatureSchema, features: np.ndarray, read_count: int) -> TablePart:
    row_count = len(features)
    part = TablePart(
        weights=np.empty(row_count, np.float32),
        variables=np.empty((row_count, len(query.variables)), np.float32),
        fold_indices=np.zeros(row_count, np.int8),
        read_count=read_count,
    )
    stop = 0

    def copy_block(block: RowBlock) -> RowBlock:
        nonlocal stop
        rows = slice(stop, stop := stop + block.row_count)
        if stop <= row_count:
            features[rows] = schema.evaluate_features(block)
            part.weights[rows] = block.evaluate_weights()
            for column, expression in zip(part.variables.T, query.variables, strict=True):
                column[rows] = block.evaluate_unmasked(expression)
            if query.has_folds:
                part.fold_indices[rows] = schema.evaluate_folds(block)
        return block.select_rows(np.ones(block.row_count, bool), [])

    _read_blocks(query, schema, copy_block)
    if stop != row_count:
        raise InputError(f"the input files changed while they were read: {row_count} rows, then {stop}")
    return part


def load_features(queries: Sequence[Query], schema: FeatureSchema) -> FeatureTable:
    """Load the features of `schema`; raise `InputError` if the queries differ in their units."""
    samples, row_counts = zip(*(_scan_rows(query, schema) for query in queries), strict=True)
    schema = schema.detect_sentinels([block for sample in samples for block in sample.blocks])
    first, *others = (
        np.concatenate(list(map(schema.evaluate_features, sample.blocks))) for sample in samples
    )
    schema = schema.measure_ranges(first)
    for sample, other in zip(samples[1:], others, strict=True):
        schema.check_units(other, sample.sources[0], str(samples[0].sources[0]))
    read_counts = [sample.read_count for sample in samples]
    del samples, first, others
    features = np.empty((sum(row_counts), len(schema.features)), np.float32)
    views = np.split(features, np.cumsum(row_counts)[:-1])
    parts = [
        _fill_part(query, schema, view, count)
        for query, view, count in zip(queries, views, read_counts, strict=True)
    ]
    return FeatureTable(features, parts, schema)
