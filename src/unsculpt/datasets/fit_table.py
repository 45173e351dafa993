"""The rows that a decorrelator is fitted on: simulated background, or the sidebands of data."""

import sys
from collections.abc import Iterator, Sequence

import numpy as np

from unsculpt.datasets.blinding import Blinding
from unsculpt.datasets.columns import Columns
from unsculpt.datasets.input_schema import InputSchema
from unsculpt.datasets.inputs import select_samples
from unsculpt.datasets.loader import evaluate_inputs
from unsculpt.datasets.score_stream import ScoreStream
from unsculpt.io.sources import Source

# A fit holds about 130 bytes per row. Larger tables are subsampled, and streamed for the refit.
MAX_ROW_COUNT = 2_000_000


class FitTable:
    """The selected rows, as if the tables had none with `blind_on`, or the first condition, in `blind_range`.

    Of a dataset these are the background samples, or the data if there is a `blind_range`. The conditions
    must be in the units of `base_schema`, that of the fit's base model. `table` and `blind_values` hold all
    rows if `is_complete`, which they do without `can_stream`, and else a subsample.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        columns: Columns,
        blind_range: tuple[float, float] | None,
        blind_on: str | None,
        base_schema: InputSchema | None,
        can_stream: bool,
    ) -> None:
        self.sources = select_samples(sources, ["data" if blind_range else "background"])
        self._blind_on = blind_on
        self._stream = ScoreStream(
            self.sources,
            columns.model_copy(update={"label": None}),
            schema=None,
            against=[blind_on] if blind_on else [],
            blinding=Blinding(blind_on or columns.condition_expressions[0], *blind_range)
            if blind_range
            else None,
            max_background_count=MAX_ROW_COUNT if can_stream else sys.maxsize,
            detect_score_sentinels=False,
            fitted_tree=base_schema.fitted_tree if base_schema else None,
        )
        rows = self._stream.subsample_rows
        self.table = self._stream.subsample
        self.blind_values = rows.evaluate_unmasked(blind_on) if blind_on else None
        self.is_complete = self._stream.is_complete
        self.selected_count = sum(self._stream.row_counts.values())
        if base_schema:
            schema = base_schema.model_copy(update={"columns": columns})
            schema.check_units(self.table.conditions, rows.blocks[0])

    def iterate_chunks(self) -> Iterator[dict[str, np.ndarray | None]]:
        """Read the files again, and yield all rows as the `chunks` of a decorrelator's `fit`."""
        for block, *_ in self._stream.iterate_blocks():
            scores, conditions = evaluate_inputs(block, self.table.schema)
            yield {
                "scores": scores,
                "conditions": conditions,
                "sample_weight": block.evaluate_weights(),
                "blind_values": block.evaluate_unmasked(self._blind_on) if self._blind_on else None,
            }
