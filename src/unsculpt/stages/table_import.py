"""Read the user's score tables in groups of files, and merge the groups into the workflow's splits."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unsculpt.core.splits import hash_rows
from unsculpt.datasets.columns import STORED_CONDITIONS, Columns, format_check_column
from unsculpt.datasets.file_groups import FileGroup, Normalization
from unsculpt.datasets.input_schema import InputSchema
from unsculpt.datasets.inputs import SampleSource, list_sample_sources
from unsculpt.datasets.loader import (
    SelectedRows,
    build_score_table,
    list_score_expressions,
    make_empty_selection_error,
    stream_rows,
)
from unsculpt.datasets.samples import Sample
from unsculpt.datasets.tie_keys import TIE_KEY_COLUMN, find_default_tie_key
from unsculpt.datasets.units import ColumnScale, check_same_unit
from unsculpt.errors import InputError
from unsculpt.io.files import write_chunks
from unsculpt.io.hdf5_tables import Table, read_table, take_rows, write_table
from unsculpt.io.json_files import read_result, write_json

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class GroupSummary:
    """What the merge needs of a group besides its rows."""

    group: FileGroup
    schema: InputSchema
    column_names: list[str]
    read_count: int
    selected_count: int
    sum_of_weights: float  # over the generated events; 0 unless the normalization requires it
    scales: dict[str, list[ColumnScale]]  # of each file, by column of the conditions


def import_group(
    group: FileGroup,
    fit_path: Path,
    test_path: Path,
    summary_path: Path,
    *,
    columns: Columns,
    against: Sequence[str],
    needs_sum_of_weights: bool,
    fit_fraction: float,
    seed: int,
) -> None:
    """Split the selected rows into background to fit and all others to test, with their generator weights.

    `against` are the further variables of the flatness test.
    """
    sources = group.list_sources()
    tie_key = columns.tie_key or find_default_tie_key(sources, columns)
    columns = columns.model_copy(update={"tie_key": tie_key})
    scales: dict[str, list[ColumnScale]] = {}
    items = stream_rows(
        sources,
        list_score_expressions(columns, against),
        columns.where,
        columns.tree,
        weight=columns.weight,
        same_unit=columns.condition_expressions,
        unchecked_scales=scales,
    )
    blocks, read_counts = zip(*((item.block, item.read_count) for item in items), strict=True)
    # The first block supplies the parsed expressions, which a tree without branches lacks.
    rows = SelectedRows(
        [block for block in blocks if block.values] or list(blocks), sum(read_counts), list(sources)
    )
    loaded = build_score_table(rows, columns, None, detect_score_sentinels=False, against=against)

    table: Table = dict(zip(columns.score_names, loaded.scores.T, strict=True))
    table |= dict(zip(STORED_CONDITIONS, loaded.conditions.T, strict=False))
    table |= {"weight": loaded.weights, "label": loaded.labels}
    table |= {format_check_column(name): item.values for name, item in loaded.check_variables.items()}
    hashed_columns = [*loaded.conditions.T, *loaded.scores.T]
    if loaded.tie_keys is not None:
        table[TIE_KEY_COLUMN] = loaded.tie_keys
        hashed_columns.append(loaded.tie_keys)
    fit_mask = (loaded.labels == 0) & (hash_rows(hashed_columns, seed) < fit_fraction)
    write_table(fit_path, take_rows(table, fit_mask))
    write_table(test_path, take_rows(table, ~fit_mask))
    total = sources[0].sample.sum_generated_weights(columns.tree) if needs_sum_of_weights else 0.0
    summary = GroupSummary(
        group, loaded.schema, list(table), rows.read_count, len(fit_mask), float(total), scales
    )
    write_json(summary_path, summary)
    logger.info("%d of %d rows are selected", summary.selected_count, summary.read_count)


def _build_samples(summaries: Sequence[GroupSummary], normalization: Normalization) -> dict[str, Sample]:
    """Return the normalized samples that the groups of `summaries` form, by name; no table is opened."""
    summaries_by_sample = defaultdict(list)
    for summary in summaries:
        summaries_by_sample[summary.group.sample].append(summary)
    return {
        name: normalization.create_sample(
            [item.group for item in items], sum(item.sum_of_weights for item in items)
        )
        for name, items in summaries_by_sample.items()
    }


def load_sources(summary_paths: Sequence[Path], normalization: Normalization) -> list[SampleSource]:
    """Return the tables of some groups, whose samples need not read their sums of weights again."""
    samples = _build_samples([read_result(GroupSummary, path) for path in summary_paths], normalization)
    return [source for sample in samples.values() for source in list_sample_sources(sample)]


def merge_groups(
    table_paths: Sequence[Path],
    summary_paths: Sequence[Path],
    output_path: Path,
    schema_path: Path,
    normalization: Normalization,
    labels: dict[str, int],
) -> None:
    """Join one split of the groups with normalized weights, and write the schema of the user's files.

    `labels` replaces the label of some samples. Only one group is in memory at a time.
    """
    summaries = [read_result(GroupSummary, path) for path in summary_paths]
    filled_summaries = _check_groups(summaries)
    schema = _merge_schemas([summary.schema for summary in filled_summaries])
    column_names = [
        name
        for name in filled_summaries[0].column_names
        if all(name in item.column_names for item in filled_summaries)
    ]
    samples = _build_samples(summaries, normalization)
    background_count = 0
    with write_chunks(output_path) as append_rows:
        for path, summary in zip(table_paths, summaries, strict=True):
            if not summary.selected_count:
                continue
            table = read_table(path)
            table["weight"] *= samples[summary.group.sample].compute_scale(schema.columns.tree)
            if summary.group.sample in labels:
                table["label"][:] = labels[summary.group.sample]
            background_count += int(np.count_nonzero(table["label"] == 0))
            append_rows({name: table[name] for name in column_names}, None)
        if schema.columns.label and not background_count:
            raise InputError(f"tables.label, {schema.columns.label!r}, is never 0, so there is no background")
    write_json(schema_path, schema)


def _check_groups(summaries: Sequence[GroupSummary]) -> list[GroupSummary]:
    """Raise `InputError` for mixed units or an empty selection; return the groups that have rows."""
    for column in {column for summary in summaries for column in summary.scales}:
        check_same_unit(column, [scale for summary in summaries for scale in summary.scales.get(column, ())])
    filled_summaries = [summary for summary in summaries if summary.selected_count]
    if not filled_summaries:
        sources = [source for summary in summaries for source in summary.group.list_tables()]
        read_count = sum(summary.read_count for summary in summaries)
        raise make_empty_selection_error(sources, summaries[0].schema.columns.where, read_count)
    return filled_summaries


def _merge_schemas(schemas: Sequence[InputSchema]) -> InputSchema:
    """Return the first schema, with the sentinels of all, and a tie key only if all have the same one."""
    sentinels: dict[str, list[float]] = {}
    for schema in schemas:
        for column, codes in schema.sentinels.items():
            sentinels[column] = sorted({*sentinels.get(column, ()), *codes})
    columns = schemas[0].columns
    if any(schema.columns.tie_key != columns.tie_key for schema in schemas):
        columns = columns.model_copy(update={"tie_key": None})
    return schemas[0].model_copy(update={"columns": columns, "sentinels": sentinels})
