"""Write sWeights, with copies of input columns, row for row: into one file, or one file per input."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np

from unsculpt.datasets.inputs import select_samples
from unsculpt.datasets.loader import check_tables
from unsculpt.datasets.output_paths import is_directory_path, plan_output_paths
from unsculpt.datasets.spooled_rows import SpooledBlock
from unsculpt.io import outputs
from unsculpt.io.expressions import split_name
from unsculpt.io.files import write_chunks
from unsculpt.io.sources import Source
from unsculpt.utils.options import OptionError

COLUMN_PREFIX = "sweight_"
Columns = dict[str, np.ndarray]


class SWeightTables:
    """The output tables of `sources`. The constructor checks them, so create it before any work."""

    def __init__(
        self,
        sources: Sequence[Source],
        output: Path,
        copied_columns: Sequence[str],
        tree: str | None,
        other_inputs: Sequence[Source],
        force: bool,
    ) -> None:
        self.copied_expressions = dict(map(split_name, copied_columns))
        if len(self.copied_expressions) < len(set(copied_columns)):
            raise OptionError("keep", f"two columns have the same name in {list(copied_columns)}")
        for name in self.copied_expressions:
            if name.startswith(COLUMN_PREFIX):
                raise OptionError("keep", f"{name} has the prefix of the output; rename it, as old={name}")
        selected_sources = select_samples(sources)
        self.is_directory = is_directory_path(output)
        self.paths = [output]
        kind = outputs.build_sweights_kind(list(self.copied_expressions))
        if self.is_directory:
            pairs = zip(sources, plan_output_paths(sources, output), strict=True)
            self.paths = [path for source, path in pairs if source in selected_sources]
        for path in self.paths:
            # An output in a directory has its input's suffix, which can be .root.1.
            path_kind = replace(kind, suffixes=()) if self.is_directory else kind
            outputs.check_output(path, path_kind, [*sources, *other_inputs], force)
        if self.copied_expressions:
            check_tables(selected_sources, list(self.copied_expressions.values()), tree)

    def write_tables(
        self, blocks: Sequence[SpooledBlock], compute_sweights: Callable[[SpooledBlock], Columns]
    ) -> None:
        """Write all rows of `blocks`; `compute_sweights` returns those of the selected rows, by component."""
        groups = [blocks]
        if self.is_directory:
            groups = [list(group) for _, group in groupby(blocks, key=lambda block: id(block.source))]
        for path, group in zip(self.paths, groups, strict=True):
            # The types of an empty block are arbitrary, and must not convert integers to floats.
            filled_blocks = [block for block in group if block.selection_mask.length] or group
            dtypes = {
                name: np.result_type(*{block.copied_columns.arrays[name].dtype for block in filled_blocks})
                for name in self.copied_expressions
            }
            with write_chunks(path, group[0].tree) as append_rows:
                for block in [block for block in group if block.selected.entry_count] or group[:1]:
                    alignment = block.read_alignment()
                    columns = {
                        COLUMN_PREFIX + name: alignment.expand_to_all_rows(values)
                        for name, values in compute_sweights(block).items()
                    }
                    for name, values in block.copied_columns.items():
                        columns[name] = values.astype(dtypes[name], copy=False)
                    append_rows(columns, alignment.jet_counts)
