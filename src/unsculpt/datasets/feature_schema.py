"""What a classifier or a reweighter stores about its input columns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from pydantic import Field

from unsculpt.datasets.row_blocks import RowBlock, detect_sentinels
from unsculpt.datasets.units import MAX_RATIO, MIN_ROW_COUNT_IF_DECLARED, sample_magnitudes
from unsculpt.errors import InputError
from unsculpt.io.expressions import split_name
from unsculpt.utils.options import Options

QUANTILE_LEVELS = (0.001, 0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99, 0.999)
MAGNITUDE_LEVELS = (0.01, 0.5, 0.99)
# Beyond this value, double precision no longer tells an even number from an odd one.
MAX_FLOAT_FOLD_KEY = 2.0**53


class FeatureSchema(Options):
    """A model's features and folds. The aliases are stored keys, which never change."""

    features: tuple[str, ...] = Field(alias="features", min_length=1)  # EXPR or NAME=EXPR
    fold_by: str | None = Field(alias="fold_by", default=None)
    fold_count: int = Field(alias="folds", default=1)
    fitted_tree: str | None = Field(alias="fitted_tree", default=None)
    sentinels: dict[str, list[float]] = Field(alias="sentinels", default_factory=dict)
    # For each feature: its quantiles at QUANTILE_LEVELS, and those of its absolute value at MAGNITUDE_LEVELS.
    quantiles: tuple[tuple[float, ...], ...] = Field(alias="quantiles", default=())
    magnitudes: tuple[tuple[float, ...], ...] = Field(alias="magnitudes", default=())

    @property
    def names(self) -> list[str]:
        return [split_name(entry)[0] for entry in self.features]

    @property
    def expressions(self) -> list[str]:
        return [split_name(entry)[1] for entry in self.features]

    def detect_sentinels(self, blocks: Sequence[RowBlock]) -> Self:
        """Return a copy with the sentinels in `blocks`, and the known codes beyond each column's range."""
        # A learned model has no range check of its own, so every column is treated like one in a formula.
        formula_blocks = [
            replace(
                block,
                expressions={
                    key: replace(value, is_column=False) for key, value in block.expressions.items()
                },
            )
            for block in blocks
        ]
        return self.model_copy(update={"sentinels": detect_sentinels(formula_blocks, self.expressions)})

    def measure_ranges(self, features: np.ndarray) -> Self:
        """Return a copy with the quantiles of `features`, a sample of shape (N, F)."""
        quantiles, magnitudes = [], []
        for name, column in zip(self.names, features.T, strict=True):
            if not np.isfinite(column).any():
                raise InputError(f"the feature {name!r} is a sentinel, NaN or infinite in every row")
            quantiles.append(tuple(np.quantile(column[np.isfinite(column)], QUANTILE_LEVELS).tolist()))
            sample = sample_magnitudes(column)
            magnitudes.append(tuple(np.quantile(sample, MAGNITUDE_LEVELS).tolist()) if len(sample) else ())
        return self.model_copy(update={"quantiles": tuple(quantiles), "magnitudes": tuple(magnitudes)})

    def evaluate_features(self, block: RowBlock) -> np.ndarray:
        """Return the float32 features, shape (N, F), with NaN for a sentinel."""
        features = np.empty((block.row_count, len(self.features)), np.float32)
        with np.errstate(over="ignore"):
            for column, expression in zip(features.T, self.expressions, strict=True):
                column[:] = block.evaluate_masked([expression], self.sentinels)[0]
        return features

    def evaluate_folds(self, block: RowBlock) -> np.ndarray:
        """Return the fold of each row, shape (N,); -1 where `fold_by` is NaN."""
        if self.fold_by is None:
            return np.zeros(block.row_count, np.int8)
        keys = block.evaluate_unmasked(self.fold_by)
        if keys.dtype.kind != "f":
            return (keys % self.fold_count).astype(np.int8)
        invalid_keys = keys[~np.isnan(keys) & ((keys != keys.round()) | (np.abs(keys) > MAX_FLOAT_FOLD_KEY))]
        if len(invalid_keys):
            raise InputError(
                f"--fold-by must be an exact integer, such as the event number, but {self.fold_by!r} is "
                f"{invalid_keys[0]:g} in {block.path}"
            )
        return np.nan_to_num(keys % self.fold_count, nan=-1).astype(np.int8)

    def check_units(self, features: np.ndarray, source: object, reference: str) -> None:
        """Raise `InputError` if a column of `features`, shape (N, F), has another scale than `reference`.

        Signal and background can differ by a large factor, so the median must also be outside the range.
        """
        for name, column, magnitudes in zip(self.names, features.T, self.magnitudes, strict=True):
            sample = sample_magnitudes(column)
            if not magnitudes or len(sample) < MIN_ROW_COUNT_IF_DECLARED:
                continue
            low, median, high = magnitudes
            if not min(low, median / MAX_RATIO) <= np.median(sample) <= max(high, median * MAX_RATIO):
                raise InputError(
                    f"the feature {name!r} is around {np.median(sample):.4g} in {source}, but around "
                    f"{median:.4g} in {reference}; convert it to the same unit"
                )
