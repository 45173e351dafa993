"""The base class and the field types of every package's options."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from unsculpt.errors import InputError
from unsculpt.utils.suggestions import format_name_suggestions


def _coerce_yaml_number(value: Any) -> Any:
    # YAML reads "yes" and "on" as True, which would otherwise count as 1.
    if isinstance(value, bool):
        raise ValueError(f"expected a number, got {value}")
    # It also reads 1e5 as a string.
    return float(value) if isinstance(value, str) and re.fullmatch(r"[\d.]+[eE][+-]?\d+", value) else value


def _check_interval(limits: tuple[float, float]) -> tuple[float, float]:
    if limits[0] >= limits[1]:
        raise ValueError(f"the lower limit must be below the upper one, got {limits[0]:g} to {limits[1]:g}")
    return limits


Count = Annotated[int, Field(gt=0), BeforeValidator(_coerce_yaml_number)]
WholeNumber = Annotated[int, Field(ge=0), BeforeValidator(_coerce_yaml_number)]
Seed = Annotated[int, Field(ge=0, lt=2**32), BeforeValidator(_coerce_yaml_number)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(_coerce_yaml_number)]
Fraction = Annotated[float, Field(gt=0, lt=1)]
Interval = Annotated[tuple[float, float], AfterValidator(_check_interval)]
Device = Literal["auto", "cpu", "cuda"]


class OptionError(InputError):
    """An option is invalid. The key is kept apart, so that a command can name its flag instead."""

    def __init__(self, key: str, reason: str) -> None:
        super().__init__(key, reason)
        self.key = key
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.key}: {self.reason}" if self.key else self.reason


class Options(BaseModel):
    """Immutable settings; an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, values: Any) -> Any:
        valid_keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in values if isinstance(values, Mapping) else ():
            if key not in valid_keys and key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}; {format_name_suggestions(str(key), valid_keys)}")
        return values

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        """Validate `values`; raise an `OptionError` for the first invalid one."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            details = error.errors()[0]
            reason = details["msg"].removeprefix("Value error, ")
            if details["type"] not in ("value_error", "missing"):
                reason += f", got {details['input']!r}"
            raise OptionError(".".join(map(str, details["loc"])), reason) from None
