"""Detection of GeV mixed with MeV, between files or between a file and a model."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from unsculpt.core.sentinels import SENTINEL_CODES
from unsculpt.errors import InputError

# GeV and MeV differ by a factor of 1000; two samples of jets in one unit differ by far less than this.
MAX_RATIO = 100
# Fewer jets than this can all be nearly massless, so their small values imply no unit.
MIN_ROW_COUNT = 5
# Where two layouts declare the same unit, it takes stronger evidence to contradict them.
MAX_RATIO_IF_DECLARED = 300
MIN_ROW_COUNT_IF_DECLARED = 50
MAX_SAMPLE_SIZE = 10_000


def sample_magnitudes(column: np.ndarray) -> np.ndarray:
    """Return the absolute values of a subsample of `column`, without zeros, NaN and sentinel codes."""
    column = column[:: 1 + len(column) // MAX_SAMPLE_SIZE].astype(float)
    return np.abs(column[np.isfinite(column) & (column != 0) & ~np.isin(column, SENTINEL_CODES)])


@dataclass(frozen=True)
class ColumnScale:
    """The evidence of a column's unit in one file or model."""

    source: str
    unit: str | None  # as the layout declares it
    typical_value: float  # 0 if unknown
    row_count: float = np.inf

    @classmethod
    def from_magnitudes(cls, source: str, unit: str | None, magnitudes: np.ndarray) -> Self:
        """Take the upper quartile as typical, because a peak near zero does not move it."""
        typical_value = float(np.quantile(magnitudes, 0.75)) if len(magnitudes) else 0.0
        return cls(source, unit, typical_value, len(magnitudes))

    def is_lower_reference(self, other: "ColumnScale") -> bool:
        """Return whether this has smaller values than `other`, and enough rows to rely on."""
        is_declared = self.unit and other.unit
        min_row_count = MIN_ROW_COUNT_IF_DECLARED if is_declared else MIN_ROW_COUNT
        return 0 < self.typical_value < other.typical_value and self.row_count >= min_row_count


@dataclass(frozen=True)
class UnitMismatch:
    """Two scales of one column, of which the first is in GeV and the second in MeV."""

    in_gev: ColumnScale
    in_mev: ColumnScale

    def describe_scales(self) -> str:
        """Return a predicate for an error message whose subject is the column."""
        gev, mev = self.in_gev, self.in_mev
        if (gev.unit, mev.unit) == ("GeV", "MeV"):
            return f"is in GeV in {gev.source}, but in MeV in {mev.source}"
        return (
            f"is around {gev.typical_value:.4g} in {gev.source}, but around {mev.typical_value:.4g} in "
            f"{mev.source}, so one is in GeV and the other in MeV"
        )


def find_unit_mismatch(scales: Iterable[ColumnScale]) -> UnitMismatch | None:
    """Compare the declared units, and then each typical value with the next smaller one.

    Only a gap counts, so that a series of pT slices may span any range.
    """
    ordered = sorted(scales, key=lambda scale: scale.typical_value)
    by_unit = {scale.unit: scale for scale in ordered}
    if "GeV" in by_unit and "MeV" in by_unit:
        return UnitMismatch(by_unit["GeV"], by_unit["MeV"])
    for index, scale in enumerate(ordered):
        references = (ordered[lower] for lower in reversed(range(index)))
        reference = next((other for other in references if other.is_lower_reference(scale)), None)
        if reference is not None:
            max_ratio = MAX_RATIO_IF_DECLARED if reference.unit and scale.unit else MAX_RATIO
            if scale.typical_value > max_ratio * reference.typical_value:
                return UnitMismatch(reference, scale)
    return None


def check_same_unit(column: str, scales: Iterable[ColumnScale]) -> None:
    """Raise `InputError` if `column` is in GeV in one file and in MeV in another."""
    if mismatch := find_unit_mismatch(scales):
        raise InputError(f"{column!r} {mismatch.describe_scales()}; all files must use one unit")
