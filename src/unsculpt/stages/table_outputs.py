"""Write a model's results for every row of many tables: in parallel, and resuming after an interruption."""

import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch

import unsculpt
from unsculpt.datasets.inputs import get_file_identity
from unsculpt.datasets.output_paths import is_output_directory, plan_output_paths
from unsculpt.datasets.row_blocks import RowBlock
from unsculpt.errors import InputError
from unsculpt.io import outputs
from unsculpt.io.files import write_chunks
from unsculpt.io.formats.base import TableReader
from unsculpt.io.output_journal import append_record, compute_record_key, describe_source, read_records
from unsculpt.io.sources import Source, TableSource, to_table_source
from unsculpt.utils.atomic_write import remove_temporary_files
from unsculpt.utils.process_pool import run_in_processes
from unsculpt.utils.progress import create_progress_bar


class RowModel(Protocol):
    """A loaded model with its options, which computes some columns for each row of a table."""

    column_names: list[str]
    output_kind: outputs.OutputKind
    settings: Any  # JSON values that change whenever the results for a given table could

    def open_table(self, source: Source) -> closing[TableReader]:
        """Open the tree that the model reads."""

    def iterate_results(self, reader: TableReader) -> Iterator[tuple[list[np.ndarray], int, RowBlock]]:
        """Yield for each block the values of `column_names`, and the number of rows that got NaN."""


@dataclass(frozen=True)
class RowCounts:
    row_count: int
    nan_count: int


@dataclass(frozen=True)
class ApplySummary:
    """The totals over all outputs, including those that were complete already."""

    column_names: list[str]
    row_count: int
    nan_count: int
    file_count: int | None = None  # None if the output is one file rather than a directory
    skipped_count: int = 0


@dataclass(frozen=True)
class _Task:
    """One output of a directory."""

    source: TableSource
    source_state: Any  # from before it is read
    directory: Path
    output_path: Path

    def compute_key(self, model: RowModel, written_path: Path) -> str:
        settings = [unsculpt.__version__, model.settings, self.source_state]
        return compute_record_key(settings, written_path, str(self.output_path.relative_to(self.directory)))


def write_results(
    load_model: Callable[[], RowModel],
    model_path: Path,
    sources: Sequence[Source],
    output: Path,
    *,
    input_root: str | None = None,
    process_count: int = 1,
    force: bool = False,
) -> ApplySummary:
    """Write the results to the file `output`, or one file per table into that directory.

    Each of `process_count` processes calls `load_model`, which must be picklable.
    """
    if process_count < 1:
        raise InputError(f"--jobs must be at least 1, got {process_count}")
    model = load_model()
    if not is_output_directory(sources, output, input_root):
        outputs.check_output(output, model.output_kind, [model_path, *sources], force)
        counts = _write_table(model, sources[0], output, show_progress=True)
        return ApplySummary(model.column_names, counts.row_count, counts.nan_count)

    tasks, all_counts = _plan_tasks(model, model_path, sources, output, input_root, force)
    skipped_count = len(all_counts)
    process_count = min(process_count, len(tasks))
    results: Generator[RowCounts, None, None]
    if process_count > 1:
        # A forked process need not import PyTorch again, but it cannot use its parent's GPU.
        start_method = "fork" if sys.platform == "linux" and not torch.cuda.is_initialized() else "spawn"
        results = run_in_processes(
            partial(_create_worker, load_model),
            tasks,
            process_count,
            start_method,
            lambda task: remove_temporary_files(task.output_path),
        )
    else:
        results = (_run_task(model, task) for task in tasks)
    with closing(results), create_progress_bar("apply", len(tasks), "files") as progress_bar:
        for counts in results:
            all_counts.append(counts)
            progress_bar.update()
    row_count = sum(counts.row_count for counts in all_counts)
    nan_count = sum(counts.nan_count for counts in all_counts)
    return ApplySummary(model.column_names, row_count, nan_count, len(sources), skipped_count)


def _plan_tasks(
    model: RowModel,
    model_path: Path,
    sources: Sequence[Source],
    directory: Path,
    input_root: str | None,
    force: bool,
) -> tuple[list[_Task], list[RowCounts]]:
    """Check every output; return the tasks that remain, and the counts of the complete outputs."""
    tables = list(map(to_table_source, sources))
    input_paths = {model_path, *(path for table in tables for path in table.list_local_paths())}
    input_by_identity = {get_file_identity(path): path for path in input_paths}
    # The suffixes are those of the inputs, which include .root.1.
    kind = outputs.OutputKind(model.output_kind.description, (), model.output_kind.matches)
    records = read_records(directory)
    tasks, complete_counts = [], []
    for table, path in zip(tables, plan_output_paths(sources, directory, input_root), strict=True):
        # A plain source, because a sample would be pickled with all of its files for each task.
        table = TableSource(table.location, table.tree, table.default_tree, table.friends)
        task = _Task(table, describe_source(table), directory, path)
        same_input = input_by_identity.get(get_file_identity(path)) if path.exists() else None
        if path.is_file() and not same_input and (record := records.get(task.compute_key(model, path))):
            complete_counts.append(RowCounts(**record))
        else:
            outputs.check_output(path, kind, [same_input] if same_input else [], force)
            tasks.append(task)
    return tasks, complete_counts


def _create_worker(load_model: Callable[[], RowModel]) -> Callable[[_Task], RowCounts]:
    # The processes share the cores, and OpenMP's threads do not survive a fork.
    torch.set_num_threads(1)
    return partial(_run_task, load_model())


def _run_task(model: RowModel, task: _Task) -> RowCounts:
    def record_output(written_path: Path, counts: RowCounts) -> None:
        append_record(task.directory, task.compute_key(model, written_path), asdict(counts))

    return _write_table(model, task.source, task.output_path, before_rename=record_output)


def _write_table(
    model: RowModel,
    source: Source,
    output_path: Path,
    show_progress: bool = False,
    before_rename: Callable[[Path, RowCounts], None] = lambda path, counts: None,
) -> RowCounts:
    """Stream one table to `output_path`, which appears only after `before_rename` has been called."""
    row_count = nan_count = 0
    with (
        model.open_table(source) as reader,
        write_chunks(
            output_path, reader.tree, lambda path: before_rename(path, RowCounts(row_count, nan_count))
        ) as append_rows,
        create_progress_bar("apply", reader.entry_count, "entries")
        if show_progress
        else nullcontext() as progress_bar,
    ):
        for columns, block_nan_count, block in model.iterate_results(reader):
            append_rows(
                dict(zip(model.column_names, map(np.ascontiguousarray, columns), strict=True)),
                block.jet_counts,
            )
            row_count += block.row_count
            nan_count += block_nan_count
            if progress_bar is not None:
                progress_bar.update(block.entry_count)
    return RowCounts(row_count, nan_count)
