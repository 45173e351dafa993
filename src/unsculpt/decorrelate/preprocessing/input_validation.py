"""Detection of invalid inputs: values out of range, and sentinels that mean "not computed"."""

from typing import Self

import numpy as np
import torch
from torch import Tensor

from unsculpt.core.sentinels import add_codes_outside, find_sentinels
from unsculpt.decorrelate.stored_module import StoredModule

PROBABILITY_LIMITS = (-1e-6, 1 + 1e-6)
FINITE_LIMITS = (float(np.finfo(np.float32).min), float(np.finfo(np.float32).max))
# By default, values are valid up to this many lengths of the fitted range beyond either end of it.
RANGE_MARGIN = 10


def add_float32_copies(sentinels: list[float]) -> list[float]:
    """Return `sentinels` and their float32 values, which is how a file or an export may hold them."""
    return sorted({*sentinels, *np.clip(sentinels, *FINITE_LIMITS).astype(np.float32).tolist()})


def compute_nonzero_mask(probabilities: Tensor) -> Tensor:
    """Return False for rows whose `probabilities`, shape (K, N), are all zero, which means "not computed"."""
    return (probabilities > 0).any(dim=0)


def compute_probability_mask(scores: Tensor) -> Tensor:
    """Return True for rows of `scores`, shape (K, N), that are valid probabilities."""
    valid_mask = InputValidator.create_for_probabilities()(scores)
    return valid_mask & compute_nonzero_mask(scores) if len(scores) > 1 else valid_mask


class InputValidator(StoredModule):
    """A test that all values of a row lie in [low, high] and equal no sentinel."""

    stored_type = "Screen"

    low: Tensor  # (columns, 1)
    high: Tensor
    sentinels: Tensor  # (sentinels, columns, 1), padded with NaN

    @classmethod
    def create_for_probabilities(cls) -> Self:
        """Return a validator that accepts [0, 1], up to rounding, in any number of columns."""
        low, high = (torch.tensor([[limit]], dtype=torch.float64) for limit in PROBABILITY_LIMITS)
        return cls(low, high, torch.empty(0, 1, 1, dtype=torch.float64))

    @classmethod
    def from_sentinels(cls, sentinels: list[list[float]], low: np.ndarray, high: np.ndarray) -> Self:
        """Return a validator from each column's sentinels and limits."""
        padded = np.full((max(map(len, sentinels)), len(sentinels), 1), np.nan)
        for column_index, values in enumerate(sentinels):
            padded[: len(values), column_index, 0] = values
        return cls(torch.tensor(low)[:, None], torch.tensor(high)[:, None], torch.tensor(padded))

    @classmethod
    def fit(cls, conditions: Tensor) -> Self:
        """Return a validator that rejects non-finite values, and the isolated spikes of `conditions`."""
        low, high = (np.full(len(conditions), limit) for limit in FINITE_LIMITS)
        sentinels = [find_sentinels(column, any_spike=True) for column in conditions.numpy()]
        return cls.from_sentinels(sentinels, low, high)

    def restrict_to_range(
        self, columns: Tensor, limits: tuple[np.ndarray, np.ndarray] | None = None, add_codes: bool = True
    ) -> Self:
        """Return a copy that also rejects values beyond `limits`, and known codes beyond those of `columns`.

        A file that is scored later can hold sentinels that the selection of the fit had removed.
        """
        minimum = columns.amin(dim=1).numpy()
        maximum = columns.amax(dim=1).numpy()
        margin = RANGE_MARGIN * (maximum - minimum)
        low, high = limits or (minimum - margin, maximum + margin)
        sentinels = []
        for index, padded in enumerate(self.sentinels[..., 0].T):
            values = padded[~padded.isnan()].tolist()
            if add_codes:
                values = add_codes_outside(values, minimum[index], maximum[index])
            sentinels.append([value for value in values if low[index] <= value <= high[index]])
        return self.from_sentinels(sentinels, low, high)

    def forward(self, columns: Tensor) -> Tensor:
        """Return the mask of valid rows, shape (N,), for `columns` of shape (columns, N)."""
        valid_mask = columns.clamp(self.low, self.high) == columns
        for sentinel in self.sentinels:
            valid_mask = valid_mask & (columns != sentinel)
        return valid_mask.all(dim=0)
