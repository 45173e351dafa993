"""What a model stores about the tables that it was fitted on."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from pydantic import Field

from unsculpt.datasets.columns import Columns
from unsculpt.datasets.row_blocks import RowBlock
from unsculpt.datasets.units import ColumnScale, find_unit_mismatch, sample_magnitudes
from unsculpt.errors import InputError
from unsculpt.utils.options import Options

METADATA_KEY = "inputs"
MODEL_INPUT_KEYS = ("scores", "conditions", "tie_key")


class InputSchema(Options):
    """A model's columns, with their sentinels and units. The aliases are stored keys, which never change."""

    columns: Columns = Field(alias="columns")
    sentinels: dict[str, list[float]] = Field(alias="sentinels", default_factory=dict)
    typical_conditions: tuple[float, ...] = Field(alias="typical_conditions", default=())
    units: tuple[str | None, ...] = Field(alias="units", default=())
    fitted_tree: str | None = Field(alias="fitted_tree", default=None)
    # The expression that the model's `blind_range` applies to; None for the first condition.
    blind_on: str | None = Field(alias="blind_on", default=None)

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any], overrides: Mapping[str, Any]) -> Self:
        """Read a model's schema; `overrides` holds fields of `Columns`.

        The stored `MODEL_INPUT_KEYS` are the defaults. The weight and selection of the fit are not.
        """
        overrides = {key: value for key, value in overrides.items() if value}
        if METADATA_KEY not in metadata and not {"scores", "conditions"} <= set(overrides):
            raise InputError(
                "this model was fitted on arrays and stores no columns; pass --scores and --conditions"
            )
        stored = metadata.get(METADATA_KEY, {"columns": {}})
        defaults = {key: value for key, value in stored["columns"].items() if key in MODEL_INPUT_KEYS}
        return cls.from_mapping(stored | {"columns": defaults | overrides})

    def to_metadata(self) -> dict[str, Any]:
        """Return the entry of a decorrelator's `metadata` that `from_metadata` reads."""
        return {METADATA_KEY: self.model_dump(mode="json", by_alias=True)}

    def check_units(self, conditions: np.ndarray, block: RowBlock) -> None:
        """Raise `InputError` if `conditions`, shape (N, C), from the file of `block` are in another unit."""
        for expression, column, typical_value, unit in zip(
            self.columns.condition_expressions,
            conditions.T,
            self.typical_conditions,
            self.units,
            strict=False,
        ):
            file_scale = ColumnScale.from_magnitudes(
                str(block.path), block.get_unit(expression), sample_magnitudes(column)
            )
            if mismatch := find_unit_mismatch([ColumnScale("the model", unit, typical_value), file_scale]):
                operator = "/" if mismatch.in_mev is file_scale else "*"
                raise InputError(
                    f"{expression!r} {mismatch.describe_scales()}; "
                    f"convert it in --conditions with {operator} 1000"
                )
