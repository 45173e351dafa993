"""The loader of users' tables, which every command and rule reads through.

Each file is read with its own layout, sentinels become NaN, and files in different units are an error.
A source is a `Path`, or one of the tables that `resolve_inputs` returns for a command's arguments.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from unsculpt.datasets.check_variables import CheckVariable, evaluate_check_variables
from unsculpt.datasets.columns import Columns
from unsculpt.datasets.dataset_file import Role
from unsculpt.datasets.input_schema import InputSchema
from unsculpt.datasets.inputs import (
    check_distinct_files,
    get_file_identity,
    get_sample,
    select_samples,
)
from unsculpt.datasets.row_blocks import (
    RowBlock,
    Sentinels,
    detect_sentinels,
    format_column_key,
    iterate_blocks,
    parse_block_expressions,
)
from unsculpt.datasets.samples import Sample
from unsculpt.datasets.units import ColumnScale, check_same_unit, sample_magnitudes
from unsculpt.errors import InputError
from unsculpt.io.expressions import Expression, split_name, to_boolean
from unsculpt.io.files import open_table
from unsculpt.io.formats.base import TableReader
from unsculpt.io.layouts import detect_layout
from unsculpt.io.sources import Source, to_table_source

MAX_LISTED_PATH_COUNT = 3


def check_tables(
    sources: Sequence[Source],
    expressions: Sequence[str | None],
    tree: str | None,
    fitted_tree: str | None = None,
    weight: str | None = None,
) -> None:
    """Raise `InputError` unless the tables are distinct, open, and have the columns that will be read."""
    check_distinct_files(sources)
    opened_trees: set[Hashable] = set()
    for source, weight_factors in zip(sources, _list_weight_factors(sources, weight), strict=True):
        with open_table(source, tree, fitted_tree) as reader:
            parsed = parse_block_expressions(reader, [*filter(None, expressions), *weight_factors])
            # Only now is it known whether file.root and file.root:Events are the same tree.
            trees = {(get_file_identity(reader.path), tree_path) for tree_path in reader.tree_paths or [""]}
        if trees & opened_trees:
            raise InputError(f"{source} is listed twice")
        opened_trees |= trees
        sample = get_sample(source)
        if parsed and sample and weight and weight in weight_factors:
            _check_further_weight(sample, weight, parsed, reader)


def _check_further_weight(
    sample: Sample, weight: str, parsed: dict[str, Expression], reader: TableReader
) -> None:
    """Raise `InputError` if `weight` holds the generator weight, which only the dataset can normalize."""
    references = set(parsed[weight].references)
    if sample.weight:
        if references & set(parsed[sample.weight].references):
            raise InputError(
                f"the weight {weight!r} multiplies the dataset's weight {sample.weight!r}, "
                "so it must not contain it again"
            )
    elif sample.options.cross_section:
        layout = detect_layout(reader.columns)
        if names := set(map(format_column_key, references)).intersection(layout.weight if layout else ()):
            raise InputError(
                f"the generator weight {names.pop()!r} must be the `weight` of {sample.dataset_path}, "
                "so that it enters the sum of weights"
            )


def _list_weight_factors(sources: Sequence[Source], weight: str | None) -> list[tuple[str, ...]]:
    """Return the expressions whose product is the weight in each table, before its normalization."""
    samples = [get_sample(source) for source in sources]
    has_simulation = any(sample and sample.role != "data" for sample in samples)
    return [
        ()
        if sample and sample.role == "data" and has_simulation
        else tuple(filter(None, [sample.weight if sample else None, weight]))
        for sample in samples
    ]


@dataclass(frozen=True)
class Alignment:
    """Where the selected rows lie in their file, so that results can be written row for row."""

    selection_mask: np.ndarray
    jet_counts: np.ndarray | None
    tree: str | None

    def expand_to_all_rows(self, values: np.ndarray) -> np.ndarray:
        """Return `values` at the selected rows, and NaN at the others."""
        expanded = np.full(len(self.selection_mask), np.nan)
        expanded[self.selection_mask] = values
        return expanded


@dataclass(frozen=True)
class SelectedRows:
    """The rows of some files that pass a selection."""

    blocks: list[RowBlock]
    read_count: int
    sources: list[Source]  # the tables that were read

    def evaluate_unmasked(self, expression: str) -> np.ndarray:
        """Evaluate a weight or a label, for which -1 is a true value; shape (N,)."""
        return np.concatenate([block.evaluate_unmasked(expression) for block in self.blocks], dtype=float)

    def evaluate_weights(self) -> np.ndarray:
        """Return the `weight` of `load_rows` times the dataset's normalized weight; shape (N,)."""
        return np.concatenate([block.evaluate_weights() for block in self.blocks])

    def evaluate_labels(self, expression: str | None) -> np.ndarray:
        """Evaluate `expression`; by default 1, 2, ... for a dataset's signal samples, else 0. Shape (N,)."""
        return np.concatenate([block.evaluate_labels(expression) for block in self.blocks])

    def evaluate_masked(self, expressions: Sequence[str], sentinels: Sentinels) -> np.ndarray:
        """Evaluate `expressions`, shape (expressions, N), with NaN where a column holds a sentinel."""
        results = np.empty((len(expressions), sum(block.row_count for block in self.blocks)))
        start = 0
        for block in self.blocks:
            results[:, start : start + block.row_count] = block.evaluate_masked(expressions, sentinels)
            start += block.row_count
        return results

    def evaluate_variable(self, expression: str) -> np.ndarray:
        """Evaluate one expression, shape (N,), with NaN for the sentinels that these rows hold."""
        return self.evaluate_masked([expression], detect_sentinels(self.blocks, [expression]))[0]


class SelectedBlock(NamedTuple):
    """The selected rows of one block of a table."""

    block: RowBlock
    source: Source
    alignment: Alignment  # with the block as it was read
    read_count: int  # rows before the selection, without the excluded ones


def stream_rows(
    sources: Sequence[Source],
    expressions: Sequence[str],
    where: str | None = None,
    tree: str | None = None,
    *,
    weight: str | None = None,
    fitted_tree: str | None = None,
    same_unit: Sequence[str] = (),
    find_excluded_rows: Callable[[RowBlock, Source], np.ndarray] | None = None,
    unchecked_scales: dict[str, list[ColumnScale]] | None = None,
) -> Iterator[SelectedBlock]:
    """Yield the rows that pass `where`, block by block; the arguments are those of `load_rows`.

    The rows in the mask from `find_excluded_rows` are treated as if the table did not hold them.
    Mixed units and an empty selection raise `InputError` only after the last block. A caller that reads part
    of the files checks both itself, and passes `unchecked_scales` to receive each column's scale by file.
    """
    check_tables(sources, [*expressions, where], tree, fitted_tree, weight)
    selection = where or "1"
    read_count = selected_count = 0
    path_by_jaggedness: dict[bool, Source] = {}
    scales: dict[str, list[ColumnScale]] = defaultdict(list)
    for path, weight_factors in zip(sources, _list_weight_factors(sources, weight), strict=True):
        magnitudes: dict[str, list[np.ndarray]] = defaultdict(list)
        sample = get_sample(path)
        weight_scale = sample.compute_scale(tree) if sample else 1.0
        stored_expressions = [*expressions, *weight_factors]
        with open_table(path, tree, fitted_tree) as reader:
            for block in iterate_blocks(reader, [*stored_expressions, selection]):
                included_mask = np.ones(block.row_count, bool)
                if find_excluded_rows:
                    included_mask &= ~find_excluded_rows(block, path)
                selection_mask = included_mask & to_boolean(block.evaluate_unmasked(selection))
                selected = replace(
                    block.select_rows(selection_mask, stored_expressions),
                    weight_factors=weight_factors,
                    weight_scale=weight_scale,
                    label=sample.label if sample else 0,
                )
                included_count = int(np.count_nonzero(included_mask))
                read_count += included_count
                selected_count += selected.row_count
                if block.entry_count:
                    path_by_jaggedness[block.jet_counts is not None] = path
                # Before the selection, because a mass window in GeV removes the rows that are in MeV.
                for reference in block.get_references(same_unit):
                    magnitudes[format_column_key(reference)].append(
                        sample_magnitudes(block.values[reference][included_mask])
                    )
                alignment = Alignment(selection_mask, block.jet_counts, reader.tree)
                yield SelectedBlock(selected, path, alignment, included_count)
        if len(path_by_jaggedness) > 1:
            raise InputError(
                f"the columns are lists in {path_by_jaggedness[True]} "
                f"but single values in {path_by_jaggedness[False]}"
            )
        for column, samples in magnitudes.items():
            unit = selected.get_unit(column)
            scales[column].append(ColumnScale.from_magnitudes(str(path), unit, np.concatenate(samples)))

    if unchecked_scales is not None:
        unchecked_scales.update(scales)
        return
    for column, column_scales in scales.items():
        check_same_unit(column, column_scales)
    if not selected_count:
        raise make_empty_selection_error(sources, where, read_count)


def load_rows(
    sources: Sequence[Source],
    expressions: Sequence[str],
    where: str | None = None,
    tree: str | None = None,
    *,
    weight: str | None = None,
    roles: Collection[Role] | None = None,
    fitted_tree: str | None = None,
    same_unit: Sequence[str] = (),
    reduce_block: Callable[[RowBlock], RowBlock] | None = None,
) -> SelectedRows:
    """Read the columns of `expressions`, and keep only the rows that pass `where` in memory.

    Every file is opened before any is read. `fitted_tree` is the default of `tree` in files that have it.
    The columns of the expressions in `same_unit` must have one unit in all files. Of a dataset, only the
    samples that `select_samples` returns for `roles` are read; `evaluate_weights` of the result multiplies
    their weights by `weight`. `reduce_block` replaces each block of selected rows as soon as it is read.
    """
    sources = select_samples(sources, roles)
    blocks = []
    read_count = 0
    for item in stream_rows(
        sources, expressions, where, tree, weight=weight, fitted_tree=fitted_tree, same_unit=same_unit
    ):
        blocks.append(reduce_block(item.block) if reduce_block else item.block)
        read_count += item.read_count
    return SelectedRows(blocks, read_count, list(sources))


def make_empty_selection_error(paths: Sequence[Source], where: str | None, read_count: int) -> InputError:
    if read_count:
        return InputError(f"the selection {where!r} keeps none of {read_count} rows")
    listed = ", ".join(map(str, paths[:MAX_LISTED_PATH_COUNT]))
    return InputError(f"no rows in {listed}{' and the others' if len(paths) > MAX_LISTED_PATH_COUNT else ''}")


@dataclass(frozen=True)
class ScoreTable:
    """The selected rows as a decorrelator takes them; a sentinel is NaN."""

    scores: np.ndarray  # (N, K)
    conditions: np.ndarray  # (N, C)
    weights: np.ndarray  # (N,); 1 without a weight column or a dataset
    labels: np.ndarray  # (N,); without a label column, those of the dataset's samples or else 0
    schema: InputSchema
    read_count: int  # rows before the selection
    class_names: tuple[str, ...] = ()  # by label, if the labels are from a dataset's samples
    tie_keys: np.ndarray | None = None  # (N,)
    check_variables: dict[str, CheckVariable] = field(default_factory=dict)


def list_score_expressions(columns: Columns, against: Sequence[str]) -> list[str]:
    """Return the expressions that `build_score_table` evaluates."""
    return [
        *columns.inputs,
        *filter(None, [columns.label, columns.tie_key]),
        *(split_name(entry)[1] for entry in against),
    ]


def build_score_table(
    rows: SelectedRows,
    columns: Columns,
    schema: InputSchema | None,
    detect_score_sentinels: bool,
    against: Sequence[str],
) -> ScoreTable:
    """Evaluate `columns` on `rows`, with the sentinels and units of a model's `schema` or else of the data.

    Without `detect_score_sentinels`, a score that is a plain column is masked only as its layout declares,
    which leaves the rest to a decorrelator. The result has the `evaluate_check_variables` of `against`.
    """
    screened_inputs = [
        source
        for index, source in enumerate(columns.inputs)
        if detect_score_sentinels
        or index >= len(columns.scores)
        or not rows.blocks[0].expressions[source].is_column
    ]
    sentinels = schema.sentinels if schema else detect_sentinels(rows.blocks, screened_inputs)
    scores, conditions = np.hsplit(rows.evaluate_masked(columns.inputs, sentinels).T, [len(columns.scores)])
    if schema:
        _check_units_of_each_file(schema, conditions, rows.blocks)
    else:
        fitted_tree = to_table_source(rows.sources[0]).select_tree(columns.tree)
        schema = _infer_schema(columns, sentinels, conditions, rows.blocks, fitted_tree)
    labels = rows.evaluate_labels(columns.label)
    sample = get_sample(rows.sources[0])
    class_names = sample.dataset.class_names if sample and not columns.label else ()
    tie_keys = rows.evaluate_unmasked(columns.tie_key) if columns.tie_key else None
    return ScoreTable(
        scores,
        conditions,
        rows.evaluate_weights(),
        labels,
        schema,
        rows.read_count,
        class_names,
        tie_keys,
        evaluate_check_variables(rows.blocks, columns, against),
    )


def _check_units_of_each_file(schema: InputSchema, conditions: np.ndarray, blocks: list[RowBlock]) -> None:
    start = 0
    for _, group in groupby(blocks, key=lambda block: block.path):
        file_blocks = list(group)
        stop = start + sum(block.row_count for block in file_blocks)
        schema.check_units(conditions[start:stop], file_blocks[0])
        start = stop


def _infer_schema(
    columns: Columns, sentinels: Sentinels, conditions: np.ndarray, blocks: list[RowBlock], tree: str | None
) -> InputSchema:
    scales = []
    for expression, column in zip(columns.condition_expressions, conditions.T, strict=True):
        unit = next(filter(None, (block.get_unit(expression) for block in blocks)), None)
        scales.append(ColumnScale.from_magnitudes(expression, unit, sample_magnitudes(column)))
    return InputSchema(
        columns=columns,
        sentinels=dict(sentinels),
        typical_conditions=tuple(scale.typical_value for scale in scales),
        units=tuple(scale.unit for scale in scales),
        fitted_tree=tree,
    )


def evaluate_inputs(block: RowBlock, schema: InputSchema) -> tuple[np.ndarray, np.ndarray]:
    """Return the scores (N, K) and conditions (N, C) of `block`, with NaN for the sentinels of `schema`."""
    inputs = block.evaluate_masked(schema.columns.inputs, schema.sentinels)
    scores, conditions = np.hsplit(inputs.T, [len(schema.columns.scores)])
    return scores, conditions


def stream_scores(
    reader: TableReader, schema: InputSchema, other_expressions: Sequence[str] = ()
) -> Iterator[tuple[np.ndarray, np.ndarray, RowBlock]]:
    """Yield the scores (N, K) and conditions (N, C) of every row of `reader`, block by block."""
    columns = schema.columns
    is_unit_checked = False
    for block in iterate_blocks(
        reader, [*columns.inputs, *filter(None, [columns.tie_key]), *other_expressions]
    ):
        scores, conditions = evaluate_inputs(block, schema)
        if not is_unit_checked:
            schema.check_units(conditions, block)
            is_unit_checked = block.row_count > 0
        yield scores, conditions, block
