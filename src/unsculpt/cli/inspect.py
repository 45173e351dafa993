"""List a file's trees, columns, sentinels and units, or a dataset's samples, and suggest a fit."""

import re
import shlex
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from unsculpt.cli.arguments import add_tables, add_tree, resolve_tables

if TYPE_CHECKING:
    from unsculpt.datasets.fit_suggestion import FitSuggestion
    from unsculpt.stages.inspection import ColumnSummary, DatasetSummary, FileSummary, TableSummary

MAX_PREFIX_COUNT = 30
CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def add_arguments(parser: ArgumentParser) -> None:
    add_tables(parser, "ROOT, HDF5, Parquet or CSV tables")
    add_tree(parser)
    parser.add_argument(
        "--columns",
        metavar="TEXT",
        help="list the columns whose names contain TEXT, ignoring case (default: the layout's jet columns)",
    )


def run_command(arguments: Namespace) -> str:
    from unsculpt.datasets.inputs import get_sample
    from unsculpt.stages.inspection import inspect_dataset, inspect_file

    sources = resolve_tables(arguments)
    lines = []
    if get_sample(sources[0]):
        dataset = inspect_dataset(sources, arguments.tree, arguments.columns)
        lines += _format_samples(dataset)
        if dataset.example_file:
            inputs = [
                str(dataset.path),
                *(word for names in arguments.friend for word in ("--friend", *names)),
            ]
            lines += ["", *_format_file(dataset.example_file, inputs)]
    else:
        for source in sources:
            summary = inspect_file(source, arguments.tree, arguments.columns)
            friends = (word for friend in summary.source.friends for word in ("--friend", str(friend)))
            lines += [""] * bool(lines) + _format_file(summary, [str(source), *friends])
    # Column names come from the file, and must not send escape sequences to the terminal.
    return "\n".join(CONTROL_CHARACTERS.sub("?", line) for line in lines)


def _format_samples(dataset: "DatasetSummary") -> list[str]:
    from tabulate import tabulate

    rows = [
        (
            sample.name,
            sample.role,
            sample.file_count,
            sample.entry_count,
            f"{sample.event_yield:.10g}" if sample.role == "data" else f"{sample.event_yield:.7g}",
            "" if sample.is_normalized else "not normalized: no cross_section",
        )
        for sample in dataset.samples
    ]
    table = tabulate(
        rows,
        headers=("sample", "role", "files", "entries", "yield", ""),
        tablefmt="plain",
        colalign=("left", "left", "right", "right", "right", "left"),
        disable_numparse=True,
    )
    heading = (
        f"dataset: {dataset.path}; yields in events for {dataset.luminosity:g} /fb, before any selection"
    )
    return [heading, *(f"  {line}".rstrip() for line in table.splitlines())]


def _format_file(summary: "FileSummary", inputs: Sequence[str]) -> list[str]:
    """Return the lines of one file; `inputs` are the first arguments of the suggested command."""
    lines = [f"file: {summary.source}", *(f"friend: {friend}" for friend in summary.source.friends)]
    if summary.trees:
        lines.append(f"trees: {', '.join(summary.trees)}")
    for table in summary.tables:
        lines += ["", *_format_heading(table), *_format_columns(table)]
        lines += ["", *_format_suggestion(table, inputs)]
    return lines


def _format_heading(table: "TableSummary") -> list[str]:
    entries = "" if table.entry_count is None else f"{table.entry_count} entries, "
    lines = [f"{table.tree or 'table'}: {entries}{table.column_count} columns"]
    if table.layout:
        lines.append(f"layout: {table.layout.title}; masses and momenta in {table.layout.unit}")
    else:
        lines.append("layout: none known; units unknown")
    if table.has_constituents:
        lines.append("has constituents, so the workflow's tagger can train on it")
    return lines


def _format_columns(table: "TableSummary") -> list[str]:
    scope = "" if table.is_complete else " in the first entries"
    lines = [f"columns, with their ranges{scope}:"]
    name_width = max((len(column.name) for column in table.listed_columns), default=0)
    type_width = max((len(column.type_name) for column in table.listed_columns), default=0)
    for column in table.listed_columns:
        line = f"  {column.name:<{name_width}}  {column.type_name:<{type_width}}  {_format_profile(column)}"
        lines.append(line.rstrip())
    if table.unlisted_names:
        prefix_counts = Counter(re.split(r"[_.]", name)[0] for name in table.unlisted_names)
        groups = [f"{prefix} ({count})" for prefix, count in prefix_counts.most_common(MAX_PREFIX_COUNT)]
        if len(prefix_counts) > MAX_PREFIX_COUNT:
            groups.append("...")
        lines.append(f"{len(table.unlisted_names)} more, which --columns TEXT shows: {', '.join(groups)}")
    return lines


def _format_profile(column: "ColumnSummary") -> str:
    profile = column.profile
    if profile is None:
        return ""
    details = []
    if len(profile.valid_values):
        value_range = f"{profile.valid_values.min():.4g} to {profile.valid_values.max():.4g}"
        details.append(f"{value_range} {column.unit}" if column.unit else value_range)
    for sentinel, count in profile.sentinel_counts.items():
        details.append(f"sentinel {sentinel:g} in {count} of {profile.row_count}")
    if profile.non_finite_count:
        details.append(f"{profile.non_finite_count} not finite")
    return "; ".join(details)


def _format_suggestion(table: "TableSummary", inputs: Sequence[str]) -> list[str]:
    suggestion = table.suggestion
    if suggestion is None:
        return ["no mass with a corresponding score was found, so there is no fit to suggest"]
    lines = [
        "to fit it (check the score, and that the rows are background):",
        f"  {_format_fit_command(suggestion, inputs, table.tree_argument)}",
    ]
    if suggestion.needs_selection:
        lines.append("no class is named like a background, so add --where with the background's label column")
    row_count = suggestion.selected_row_count
    if row_count is not None and row_count < suggestion.min_row_count:
        lines.append(
            f"this file has {row_count} such rows and a fit needs {suggestion.min_row_count}, "
            "so list more files after it"
        )
    return lines


def _format_fit_command(suggestion: "FitSuggestion", inputs: Sequence[str], tree: str | None) -> str:
    columns = suggestion.columns
    command = ["unsculpt", "fit", *inputs, "--scores", *columns.scores, "--conditions", *columns.conditions]
    for flag, value in (("--weight", columns.weight), ("--where", columns.where), ("--tree", tree)):
        if value:
            command += [flag, value]
    if suggestion.score_kind != "probability":
        command += ["--score-kind", suggestion.score_kind]
    return shlex.join([*command, "-o", "model.safetensors"])
