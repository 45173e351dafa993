"""Score tables of any size, as a subsample in memory and as a stream of all rows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from unsculpt.datasets.blinding import Blinding
from unsculpt.datasets.check_variables import evaluate_check_variables
from unsculpt.datasets.columns import Columns
from unsculpt.datasets.input_schema import InputSchema
from unsculpt.datasets.loader import (
    ScoreTable,
    SelectedBlock,
    SelectedRows,
    build_score_table,
    evaluate_inputs,
    list_score_expressions,
    stream_rows,
)
from unsculpt.datasets.row_blocks import detect_sentinels
from unsculpt.datasets.subsample import Subsampler, compute_row_keys
from unsculpt.io.expressions import split_name
from unsculpt.io.sources import Source


class ScoreStream:
    """The tables `sources`, which the constructor reads once; see also `build_score_table`.

    `subsample` holds a bounded number of rows of each class, and all rows if `is_complete`. It determines
    the sentinels, unless `schema` does. `row_counts` holds the number of selected rows of each label.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        columns: Columns,
        schema: InputSchema | None,
        against: Sequence[str],
        blinding: Blinding | None,
        *,
        max_background_count: int | None = None,
        detect_score_sentinels: bool = True,
        fitted_tree: str | None = None,
    ) -> None:
        self._sources = sources
        self._columns = columns
        self._against = against
        self._blinding = blinding
        self._fitted_tree = schema.fitted_tree if schema else fitted_tree
        self._expressions = list_score_expressions(columns, against)

        subsampler = Subsampler(self._expressions, max_background_count)
        selected_counts: Counter[int] = Counter()
        read_count = 0
        for item in self.iterate_blocks():
            block = item.block
            first_conditions = block.evaluate_unmasked(columns.condition_expressions[0])
            keys = compute_row_keys(selected_counts[id(item.source)], first_conditions)
            subsampler.add_block(block, block.evaluate_labels(columns.label), keys)
            selected_counts[id(item.source)] += block.row_count
            read_count += item.read_count
        self.subsample_rows = rows = SelectedRows(subsampler.list_blocks(), read_count, list(sources))
        self.subsample = build_score_table(rows, columns, schema, detect_score_sentinels, against)
        self.row_counts = dict(subsampler.row_counts)
        self.is_complete = subsampler.is_complete
        self._against_sentinels = detect_sentinels(rows.blocks, [split_name(entry)[1] for entry in against])

    def iterate_tables(self) -> Iterator[ScoreTable]:
        """Read the files again, and yield all selected rows, block by block."""
        columns = self._columns
        for block, _, _, read_count in self.iterate_blocks():
            if not block.row_count:
                continue
            scores, conditions = evaluate_inputs(block, self.subsample.schema)
            yield replace(
                self.subsample,
                scores=scores,
                conditions=conditions,
                weights=block.evaluate_weights(),
                labels=block.evaluate_labels(columns.label),
                read_count=read_count,
                tie_keys=np.asarray(block.evaluate_unmasked(columns.tie_key), float)
                if columns.tie_key
                else None,
                check_variables=evaluate_check_variables(
                    [block], columns, self._against, self._against_sentinels
                ),
            )

    def iterate_blocks(self) -> Iterator[SelectedBlock]:
        """Read the files again, and yield the selected rows before they are evaluated."""
        columns = self._columns
        return stream_rows(
            self._sources,
            self._expressions,
            columns.where,
            columns.tree,
            weight=columns.weight,
            fitted_tree=self._fitted_tree,
            same_unit=columns.condition_expressions,
            find_excluded_rows=self._blinding.find_blinded_rows if self._blinding else None,
        )
