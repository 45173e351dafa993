"""The tie breaker of formats 1 and 2, which is only applied: its hash depends on the conditions alone."""

from typing import ClassVar

import torch
from torch import Tensor

from unsculpt.decorrelate.stored_module import StoredModule

# Part of the stored format: the outputs of stored models depend on these, so they must never change.
HASH_MODULUS = 1_000_003.0
HASH_KEY_SCALE = 2.0**24
HASH_LINEAR_COEFFICIENT = 7919
HASH_INCREMENT = 104_729


def _hash_to_unit_interval(keys: Tensor, stream_count: int) -> Tensor:
    """Hash `keys` (K, rows) to values in (0, 1), shape (stream_count, rows), with exact float64 integers."""
    state = torch.arange(1, stream_count + 1, dtype=torch.float64, device=keys.device)[:, None]
    # Rounding to single precision makes a file's float32 values and their float64 copy agree.
    for key in keys.float().double():
        state = (state + (key.abs() * HASH_KEY_SCALE).floor().fmod(HASH_MODULUS)).fmod(HASH_MODULUS)
        for _ in range(2):
            state = (state * (state + HASH_LINEAR_COEFFICIENT) + HASH_INCREMENT).fmod(HASH_MODULUS)
    return (state + 0.5) / HASH_MODULUS


class Format1TieBreaker(StoredModule):
    """The intervals around each column's tied values, padded with infinity."""

    stored_type = "TieBreaker"
    uses_tie_key: ClassVar[bool] = False

    starts: Tensor  # (columns, ties)
    stops: Tensor

    def round_scores(self, scores: Tensor) -> Tensor:
        """Return `scores` unchanged, since every value inside an interval counts as tied."""
        return scores

    def forward(self, scores: Tensor, conditions: Tensor, tie_keys: Tensor | None = None) -> Tensor:
        if self.starts.shape[1] == 0:
            return scores
        tie_indices = (torch.searchsorted(self.starts, scores.contiguous(), right=True) - 1).clamp(min=0)
        start = self.starts.gather(1, tie_indices)
        stop = self.stops.gather(1, tie_indices)
        dithered = start + (stop - start) * _hash_to_unit_interval(conditions, len(scores))
        return torch.where((scores >= start) & (scores <= stop), dithered, scores)
