"""The samples of a dataset, and the normalization of their weights to the expected number of events."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from unsculpt.datasets.dataset_file import DatasetOptions, Role, SampleOptions
from unsculpt.errors import InputError
from unsculpt.io.files import list_trees, open_table
from unsculpt.io.formats.base import TableReader, translate_read_errors
from unsculpt.io.rows import iterate_rows, parse_expressions
from unsculpt.io.sources import TableSource

FEMTOBARNS_PER_PICOBARN = 1000
# NanoAOD keeps the totals before any skim in this tree; version 6 appends an underscore to the names.
RUNS_TREE = "Runs"
RUNS_WEIGHT_COLUMNS = ("genEventSumw", "genEventSumw_")
RUNS_COUNT_COLUMNS = ("genEventCount", "genEventCount_")


@dataclass(frozen=True, eq=False)
class Sample:
    """One sample of the dataset file at `dataset_path`, with all of its tables."""

    name: str
    dataset: DatasetOptions = field(repr=False)
    dataset_path: Path
    sources: tuple[TableSource, ...] = field(repr=False)
    _scale_by_tree: dict[str | None, float] = field(default_factory=dict, repr=False)

    @property
    def options(self) -> SampleOptions:
        return self.dataset.samples[self.name]

    @property
    def role(self) -> Role:
        return self.options.role

    @property
    def label(self) -> int:
        """The index of a signal in the dataset's `class_names`; 0 for background and data."""
        return self.dataset.class_names.index(self.name, 1) if self.role == "signal" else 0

    @property
    def weight(self) -> str | None:
        """The expression of the generator weight; None if it is 1."""
        return None if self.role == "data" else self.dataset.weight

    def compute_scale(self, tree: str | None = None) -> float:
        """Return the factor from generator weights to expected events; the files are read only once."""
        if self.options.cross_section is None:
            return 1.0
        if tree not in self._scale_by_tree:
            event_count = self.options.cross_section * FEMTOBARNS_PER_PICOBARN * self.dataset.luminosity
            total = self.options.sum_of_weights or self.sum_generated_weights(tree)
            if not 0 < total < np.inf and not (total == 0 and self._is_empty(tree)):
                raise InputError(f"sample {self.name!r}: the sum of weights must be positive, got {total:g}")
            self._scale_by_tree[tree] = event_count / total if total else 0.0
        return self._scale_by_tree[tree]

    def sum_entry_weights(self, reader: TableReader) -> float:
        """Return the sum of the generator weights over the entries of one table."""
        if self.weight is None or reader.entry_count == 0:
            with translate_read_errors(reader.path):
                return reader.count_entries()
        (weight,) = parse_expressions(reader, [self.weight])
        total = 0.0
        for chunk in iterate_rows(reader, [weight]):
            if chunk.counts is not None:
                raise InputError(
                    f"{reader.path}: the dataset's weight {self.weight!r} must have one value per entry, "
                    "got lists; pass a weight per jet as --weight"
                )
            total += weight(chunk.values, len(chunk)).sum(dtype=float)
        if not np.isfinite(total):
            raise InputError(
                f"{reader.path}: the weight {self.weight!r} must be finite, got a sum of {total}"
            )
        return total

    def sum_generated_weights(self, tree: str | None) -> float:
        """Return the sum over all generated events."""
        # By location, because the tables of one file share its Runs tree.
        runs_totals = {source.location: self._read_runs_total(source) for source in self.sources}
        total = sum(runs_total or 0.0 for runs_total in runs_totals.values())
        for source in self.sources:
            if runs_totals[source.location] is None:
                with open_table(source, tree) as reader:
                    total += self.sum_entry_weights(reader)
        return total

    def _is_empty(self, tree: str | None) -> bool:
        for source in self.sources:
            with open_table(source, tree) as reader:
                if reader.count_entries():
                    return False
        return True

    def _read_runs_total(self, source: TableSource) -> float | None:
        if RUNS_TREE not in list_trees(source.location):
            return None
        # Rows that weigh 1 must be divided by the number of events, not by their generator weights.
        candidates = RUNS_WEIGHT_COLUMNS if self.weight else RUNS_COUNT_COLUMNS
        with open_table(TableSource(source.location, RUNS_TREE)) as reader:
            column = next((name for name in candidates if name in reader.columns), None)
            if column is None:
                return None
            (total,) = parse_expressions(reader, [column])
            chunks = iterate_rows(reader, [total])
            return sum(float(total(chunk.values, len(chunk)).sum(dtype=float)) for chunk in chunks)
