"""Inspection of a file's trees, columns, sentinels and units, or of a dataset's samples; a suggested fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

from unsculpt.datasets.column_profile import ColumnProfile, TableProfiler
from unsculpt.datasets.fit_suggestion import FitSuggestion, suggest_fit
from unsculpt.datasets.inputs import get_sample
from unsculpt.datasets.samples import Sample
from unsculpt.io.files import list_trees, open_table
from unsculpt.io.formats.base import TableReader, find_default_tree, translate_read_errors
from unsculpt.io.layouts import Layout, match_columns
from unsculpt.io.sources import Source, TableSource, to_table_source

MAX_PROFILED_COLUMN_COUNT = 200


@dataclass(frozen=True)
class ColumnSummary:
    """One listed column."""

    name: str
    type_name: str
    unit: str | None
    profile: ColumnProfile | None  # None if not numeric, or beyond MAX_PROFILED_COLUMN_COUNT


@dataclass(frozen=True)
class TableSummary:
    """One tree or table of a file."""

    tree: str | None
    tree_argument: str | None  # the value of --tree that selects it; None if it is the default
    entry_count: int | None
    layout: Layout | None
    has_constituents: bool
    is_complete: bool  # whether the profiles are known to cover every entry
    listed_columns: list[ColumnSummary]
    unlisted_names: list[str]
    suggestion: FitSuggestion | None

    @property
    def column_count(self) -> int:
        return len(self.listed_columns) + len(self.unlisted_names)


@dataclass(frozen=True)
class FileSummary:
    """The names of all trees of a file, and the summaries of the inspected ones."""

    source: TableSource
    trees: list[str]
    tables: list[TableSummary]


@dataclass(frozen=True)
class SampleSummary:
    """One sample of a dataset, before any selection."""

    name: str
    role: str
    file_count: int
    entry_count: int
    event_yield: float  # the sum of the normalized weights of its entries
    is_normalized: bool


@dataclass(frozen=True)
class DatasetSummary:
    """The samples of a dataset, and its first file with entries, preferably of the background."""

    path: Path
    luminosity: float
    samples: list[SampleSummary]
    example_file: FileSummary | None


def inspect_dataset(
    sources: Sequence[Source], tree: str | None = None, name_filter: str | None = None
) -> DatasetSummary:
    """Open every file of the dataset that `sources` are from, and sum the weights of each sample."""
    samples = list(dict.fromkeys(filter(None, map(get_sample, sources))))
    results = {sample: _summarize_sample(sample, tree) for sample in samples}
    example_file = None
    for sample in sorted(samples, key=lambda sample: sample.role != "background"):
        if example_source := results[sample][1]:
            example_file = inspect_file(example_source, tree, name_filter)
            tables = [_adapt_suggestion(table, sample) for table in example_file.tables]
            example_file = replace(example_file, tables=tables)
            break
    summaries = [summary for summary, _ in results.values()]
    return DatasetSummary(samples[0].dataset_path, samples[0].dataset.luminosity, summaries, example_file)


def _summarize_sample(sample: Sample, tree: str | None) -> tuple[SampleSummary, TableSource | None]:
    """Return the summary, and the first table that has entries."""
    entry_counts = []
    weight_sum = 0.0
    for source in sample.sources:
        with open_table(source, tree) as reader, translate_read_errors(reader.path):
            entry_counts.append(reader.count_entries())
            weight_sum += sample.sum_entry_weights(reader)
    summary = SampleSummary(
        name=sample.name,
        role=sample.role,
        file_count=sum(len(source.list_files()) for source in sample.sources),
        entry_count=sum(entry_counts),
        event_yield=weight_sum * sample.compute_scale(tree),
        is_normalized=sample.role == "data" or sample.options.cross_section is not None,
    )
    return summary, next(compress(sample.sources, entry_counts), None)


def _adapt_suggestion(table: TableSummary, sample: Sample) -> TableSummary:
    """Remove from the suggested fit what the dataset defines: the background rows and their weight."""
    if table.suggestion is None:
        return table
    columns = table.suggestion.columns
    weight = None if sample.weight or sample.options.cross_section else columns.weight
    columns = columns.model_copy(update={"where": None, "weight": weight})
    return replace(table, suggestion=FitSuggestion(columns, table.suggestion.score_kind, None))


def inspect_file(source: Source, tree: str | None = None, name_filter: str | None = None) -> FileSummary:
    """Summarize `tree`, or else the default tree, or else every tree of the file.

    List the columns whose names contain `name_filter`; by default a known layout's jet columns, or all.
    """
    source = to_table_source(source)
    trees = list_trees(source.location)
    default_tree = source.select_tree(None) or find_default_tree(trees)
    # Where the other commands would require --tree, this one summarizes every tree.
    is_ambiguous = bool(trees) and not tree and default_tree is None
    tables = []
    for tree_name in trees if is_ambiguous else [tree]:
        tree_argument = None if tree_name == default_tree else tree_name
        with open_table(source, tree_name) as reader:
            tables.append(_summarize_table(reader, name_filter, tree_argument))
    return FileSummary(source, trees, tables)


def _summarize_table(reader: TableReader, name_filter: str | None, tree_argument: str | None) -> TableSummary:
    profiler = TableProfiler(reader)
    layout = profiler.layout
    if name_filter is None:
        listed_names = match_columns(layout.shown if layout else ".*", reader.columns)
    else:
        listed_names = [name for name in reader.columns if name_filter.lower() in name.lower()]
    listed_columns = [
        ColumnSummary(
            name=name,
            type_name=reader.columns[name],
            unit=layout.get_unit(name) if layout else None,
            profile=profiler.profile_column(name) if index < MAX_PROFILED_COLUMN_COUNT else None,
        )
        for index, name in enumerate(listed_names)
    ]
    return TableSummary(
        tree=reader.tree,
        tree_argument=tree_argument,
        entry_count=reader.entry_count,
        layout=layout,
        has_constituents=layout is not None and layout.has_constituents(reader.columns),
        is_complete=profiler.is_complete,
        listed_columns=listed_columns,
        unlisted_names=[name for name in reader.columns if name not in listed_names],
        suggestion=suggest_fit(profiler),
    )
