"""Conversion between result dataclasses and strict JSON, in which null stands for NaN and infinity.

A result is a frozen dataclass, and its field names are its JSON keys. Its fields can be nested
dataclasses, lists, tuples, dictionaries, built-in scalars and the types defined here.
"""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import BeforeValidator, Field, GetPydanticSchema, TypeAdapter
from pydantic_core import core_schema, to_json

from unsculpt.core.estimate import Estimate

T = TypeVar("T")


def _define_json_conversion(decode: Callable[[Any], Any], encode: Callable[[Any], Any]) -> GetPydanticSchema:
    """Return the annotation that converts a field from JSON with `decode`, and to JSON with `encode`."""
    serialization = core_schema.plain_serializer_function_ser_schema(encode)
    schema = core_schema.no_info_plain_validator_function(decode, serialization=serialization)
    return GetPydanticSchema(lambda _source, _handler: schema)


def _convert_to_builtin(values: Any) -> Any:
    """Convert an array to nested lists, and a NumPy scalar to a Python scalar."""
    return np.asarray(values).tolist()


def _define_array_conversion(dtype: type) -> GetPydanticSchema:
    return _define_json_conversion(lambda values: np.array(values, dtype), _convert_to_builtin)


def _decode_float(value: Any) -> Any:
    return np.nan if value is None else value


def _decode_estimate(fields: dict[str, float | None]) -> Estimate:
    return Estimate(_decode_float(fields["value"]), _decode_float(fields["error"]))


FloatArray = Annotated[np.ndarray, _define_array_conversion(float)]
IntArray = Annotated[np.ndarray, _define_array_conversion(int)]
BoolArray = Annotated[np.ndarray, _define_array_conversion(bool)]
# A float that can be NaN or infinite; null is decoded as NaN.
Float = Annotated[float, BeforeValidator(_decode_float)]
# An `Estimate` that is {"value": ..., "error": ...} in JSON instead of a list.
JsonEstimate = Annotated[Estimate, _define_json_conversion(_decode_estimate, Estimate._asdict)]
# `name: Omittable[T] = None` has no JSON key while it is None, whereas `T | None` is encoded as null.
Omittable = Annotated[T | None, Field(exclude_if=lambda value: value is None)]


# Building an adapter takes longer than converting a result.
_get_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def encode_result(result: Any) -> bytes:
    """Encode `result`, a dataclass or a dictionary, as indented JSON."""
    # Pydantic would warn about NumPy scalars in `int`, `float` and `bool` fields; `fallback` converts them.
    fields = _get_adapter(type(result)).dump_python(result, warnings=False)
    return to_json(fields, indent=1, inf_nan_mode="null", fallback=_convert_to_builtin)


def decode_result(result_class: type[T], data: bytes | str) -> T:
    """Decode the JSON `data` as an instance of `result_class`; unknown keys are ignored."""
    result: T = _get_adapter(result_class).validate_json(data)
    return result
