"""Tie breaking for rounded, saturated and discrete scores.

No map can split a tie, so jets with an equal score would all pass or all fail a cut, and their fraction
depends on the conditions. Each tied score is therefore dithered over the interval that rounds to it, by an
amount that is a hash of the row's scores, conditions and optional tie key.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor

from unsculpt.core.sentinels import ValueCounts
from unsculpt.decorrelate.preprocessing.hashing import hash_to_unit_interval
from unsculpt.decorrelate.preprocessing.rounding import RoundingGrid
from unsculpt.decorrelate.preprocessing.tie_detection import ColumnTies, detect_ties
from unsculpt.decorrelate.stored_module import StoredModule


class TieBreaker(StoredModule):
    """Each column's rounding grid, and a table of intervals for the ties that the grid does not cover."""

    stored_type = "GridTieBreaker"

    grid: RoundingGrid
    starts: Tensor  # (columns, ties), padded with infinity, as is `stops`
    stops: Tensor
    tail_scales: Tensor
    is_probability: bool
    uses_tie_key: bool  # whether the fit had ties and a key, which an export then takes as an input

    def __post_init__(self) -> None:
        self.has_intervals = self.starts.shape[1] > 0
        self.has_tails = bool(self.tail_scales.any())
        self.is_active = self.has_intervals or not self.grid.is_empty

    @classmethod
    def fit(cls, columns: Sequence[ValueCounts], is_probability: bool, has_tie_key: bool) -> Self:
        """Find the ties among the valid values of each score column."""
        is_class = is_probability and len(columns) > 1
        ties = [detect_ties(column, is_probability, is_class) for column in columns]
        tie_breaker = cls._from_ties(ties, is_probability)
        tie_breaker.uses_tie_key = has_tie_key and tie_breaker.is_active
        return tie_breaker

    @classmethod
    def _from_ties(cls, ties: list[ColumnTies], is_probability: bool) -> Self:
        table = np.zeros((3, len(ties), max(len(column.intervals) for column in ties)))
        table[:2] = np.inf
        for column_index, column in enumerate(ties):
            table[:, column_index, : len(column.intervals)] = column.intervals.T
        starts, stops, tail_scales = map(torch.tensor, table)
        grid = RoundingGrid.from_parameters([column.grid for column in ties])
        return cls(grid, starts, stops, tail_scales, is_probability, uses_tie_key=False)

    def forward(self, scores: Tensor, conditions: Tensor, tie_keys: Tensor | None = None) -> Tensor:
        """Dither the tied `scores`, shape (K, N); `tie_keys` has shape (1, N)."""
        if not self.is_active:
            return scores
        keys = torch.cat([scores, conditions] if tie_keys is None else [scores, conditions, tie_keys])
        return self.dither_scores(scores, hash_to_unit_interval(keys, len(scores)))

    def dither_randomly(self, scores: Tensor, rng: np.random.Generator) -> Tensor:
        """Dither for a fit, which needs only the distribution; this also separates rows that hash equally."""
        if not self.is_active:
            return scores
        return self.dither_scores(scores, torch.from_numpy(rng.uniform(np.finfo(float).eps, 1, scores.shape)))

    def dither_scores(self, scores: Tensor, fractions: Tensor) -> Tensor:
        """Move each tied score to the quantile `fractions`, in (0, 1), of its interval."""
        if self.is_probability:
            scores = scores.clamp(0, 1)
        dithered = scores
        if not self.grid.is_empty:
            values, starts, stops = self.grid(scores)
            if self.is_probability:
                starts, stops = starts.clamp(min=0), stops.clamp(max=1)
            # A score off the grid was stored with more precision than the fitted ones, and is not tied.
            untied_mask = (scores - values).abs() > self.grid.tolerance
            dithered = scores.where(untied_mask, starts + (stops - starts) * fractions)
        if self.has_intervals:
            indices = (torch.searchsorted(self.starts, scores.contiguous(), right=True) - 1).clamp(min=0)
            starts = self.starts.gather(1, indices)
            stops = self.stops.gather(1, indices)
            spread = starts + (stops - starts) * fractions
            if self.has_tails:
                scales = self.tail_scales.gather(1, indices)
                spread = spread - scales * fractions.where(scales < 0, 1 - fractions).log()
            dithered = dithered.where((scores < starts) | (scores > stops), spread)
        return dithered

    def round_scores(self, scores: Tensor) -> Tensor:
        """Round `scores`, shape (K, N), as the fitted ones were."""
        return scores.where(self.grid.tolerance < 0, self.grid(scores).values)
