"""The rows that a blind analysis must not see."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from unsculpt.datasets.columns import Columns
from unsculpt.datasets.inputs import get_sample
from unsculpt.datasets.row_blocks import RowBlock, iterate_blocks
from unsculpt.io.files import open_table
from unsculpt.io.sources import Source


@dataclass(frozen=True)
class Blinding:
    """The exclusion of the rows with `low` <= `expression` <= `high`, unless they are known to be simulated.

    Simulated are a dataset's samples other than its data, and the signal rows of `signal_sources`.
    """

    expression: str
    low: float
    high: float
    label: str | None = None
    signal_sources: tuple[Source, ...] = ()

    @classmethod
    def from_sources(
        cls,
        sources: Sequence[Source],
        expression: str,
        blind_range: tuple[float, float],
        columns: Columns,
        fitted_tree: str | None,
        has_merged_signal: bool,
    ) -> Self | None:
        """Find the signal files among `sources`; return None if all sources are simulated samples.

        `has_merged_signal` declares that their rows with a signal's label were copied from signal files.
        """
        if all(map(_is_simulated_sample, sources)):
            return None
        blinding = cls(expression, *blind_range, columns.label)
        signal_sources = tuple(
            source
            for source in sources
            if has_merged_signal or blinding._is_signal_file(source, columns.tree, fitted_tree)
        )
        return cls(expression, *blind_range, columns.label, signal_sources)

    def find_blinded_rows(self, block: RowBlock, source: Source) -> np.ndarray:
        """Return the mask of the rows of `block`, from `source`, that must have no effect on any output."""
        if _is_simulated_sample(source):
            return np.zeros(block.row_count, bool)
        window_mask = self._find_window_rows(block)
        return window_mask & ~self._find_signal_rows(block) if source in self.signal_sources else window_mask

    def _is_signal_file(self, source: Source, tree: str | None, fitted_tree: str | None) -> bool:
        """Return whether all rows outside the window are signal; those inside must not decide that."""
        if self.label is None or get_sample(source):
            return False
        with open_table(source, tree, fitted_tree) as reader:
            return all(
                (self._find_window_rows(block) | self._find_signal_rows(block)).all()
                for block in iterate_blocks(reader, [self.expression, self.label])
            )

    def _find_window_rows(self, block: RowBlock) -> np.ndarray:
        # As in the fit: in double precision, and a NaN could be inside.
        values = block.evaluate_unmasked(self.expression).astype(float)
        return ~np.isfinite(values) | ((self.low <= values) & (values <= self.high))

    def _find_signal_rows(self, block: RowBlock) -> np.ndarray:
        labels = block.evaluate_labels(self.label)
        return np.isfinite(labels) & (labels != 0)


def _is_simulated_sample(source: Source) -> bool:
    sample = get_sample(source)
    return sample is not None and sample.role != "data"
