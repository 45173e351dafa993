"""Fit and export a decorrelator."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from unsculpt.datasets.columns import Columns
from unsculpt.datasets.fit_table import FitTable
from unsculpt.datasets.input_schema import METADATA_KEY, InputSchema
from unsculpt.datasets.tie_keys import find_default_tie_key
from unsculpt.decorrelate.base import Decorrelator
from unsculpt.decorrelate.diagnostics import FitReport
from unsculpt.decorrelate.loading import load
from unsculpt.decorrelate.registry import METHODS
from unsculpt.io import outputs
from unsculpt.io.sources import Source
from unsculpt.utils.options import OptionError


@dataclass(frozen=True)
class FitSummary:
    read_count: int
    selected_count: int
    units: dict[str, str]  # of the conditions whose layout declares one
    report: FitReport
    tie_key: str | None  # the expression, if the model takes one


def fit_decorrelator(
    table_paths: Sequence[Source],
    model_path: Path,
    columns: Columns,
    method: str,
    options: dict[str, Any],
    force: bool = False,
    base_model_path: Path | None = None,
    blind_on: str | None = None,
) -> FitSummary:
    """Fit the registered `method` on the selected rows, and store it with its columns.

    Of a dataset it fits the background samples, or the data if `options` has a `blind_range`. That applies
    to the expression `blind_on`, or else to the first condition.
    """
    outputs.check_output(model_path, outputs.MODEL, [*table_paths, *filter(None, [base_model_path])], force)
    decorrelator = METHODS[method].import_class()(**options)
    decorrelator.options.check_applicable(len(columns.scores))
    if blind_on and not decorrelator.options.blind_range:
        raise OptionError("blind_on", "requires a range to blind")
    base_model = load(base_model_path, "cpu") if base_model_path else None
    rows = _load_fit_table(table_paths, columns, decorrelator, base_model, blind_on)
    table = rows.table
    # It is not an output of a rule, because Snakemake deletes the outputs of a failed job.
    decorrelator.checkpoint_directory = model_path.with_name(f".{model_path.name}.checkpoints")
    decorrelator.fit(
        table.scores,
        table.conditions,
        table.weights,
        tie_key=table.tie_keys,
        base_model=base_model,
        blind_values=rows.blind_values,
        chunks=None if rows.is_complete else rows.iterate_chunks,
    )
    # Without ties the key has no effect, so the files that are scored later need not have it.
    tie_key = table.schema.columns.tie_key if decorrelator.pipeline.uses_tie_key else None
    columns = columns.model_copy(update={"tie_key": tie_key})
    schema = table.schema.model_copy(update={"columns": columns, "blind_on": blind_on})
    decorrelator.metadata.update(schema.to_metadata())
    decorrelator.save(model_path)
    shutil.rmtree(decorrelator.checkpoint_directory, ignore_errors=True)
    units = zip(columns.condition_names, table.schema.units, strict=True)
    return FitSummary(
        table.read_count,
        rows.selected_count,
        {name: unit for name, unit in units if unit},
        decorrelator.report,
        tie_key,
    )


def _load_fit_table(
    sources: Sequence[Source],
    columns: Columns,
    decorrelator: Decorrelator[Any],
    base_model: Decorrelator[Any] | None,
    blind_on: str | None,
) -> FitTable:
    """Load `columns`, and also the default tie key if they have none and ties limit a working point."""
    base_schema = None
    if base_model and METADATA_KEY in base_model.metadata:
        base_schema = InputSchema.from_metadata(base_model.metadata, {})
    load_table = partial(
        FitTable,
        blind_range=decorrelator.options.blind_range,
        blind_on=blind_on,
        base_schema=base_schema,
        can_stream=decorrelator.options.can_stream(len(columns.scores)),
    )
    rows = load_table(sources, columns)
    arrays = rows.table.scores, rows.table.conditions
    if columns.tie_key or decorrelator.find_tie_limit(*arrays, blind_values=rows.blind_values) is None:
        return rows
    if (tie_key := find_default_tie_key(rows.sources, columns)) is None:
        return rows
    del rows, arrays
    return load_table(sources, columns.model_copy(update={"tie_key": tie_key}))
