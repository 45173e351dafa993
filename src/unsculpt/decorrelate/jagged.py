"""Row-wise maps of awkward arrays, which keep their structure. Other inputs never import awkward."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from unsculpt.decorrelate.transforms.separate import FittedMap
from unsculpt.errors import InputError
from unsculpt.utils.validation import as_numbers


class _Columns(NamedTuple):
    """One argument as an awkward array per column."""

    arrays: list[Any]
    is_stacked: bool = False  # whether the columns were the argument's innermost axis


def contains_awkward(*arguments: Any) -> bool:
    """Return whether an argument is an awkward array, or a list or tuple that holds one."""
    return any(_is_awkward(argument) or _is_column_list(argument) for argument in arguments)


def map_awkward(
    function: Callable[..., np.ndarray], fitted_map: FittedMap, scores: Any, conditions: Any, **keys: Any
) -> Any:
    """Call `function(scores, conditions, **keys)` on the rows of the broadcast arguments.

    `fitted_map` gives the numbers of columns; each key has one column, or is None. The result is
    structured like `scores`, with None where any argument has it. Rectangular numbers give a NumPy array.
    """
    import awkward as ak

    keys = {name: value for name, value in keys.items() if value is not None}
    arguments = {"scores": scores, "conditions": conditions} | keys
    counts = dict(
        zip(arguments, (fitted_map.score_count, fitted_map.condition_count, *[1] * len(keys)), strict=True)
    )
    columns = {name: _split_columns(value, name, counts[name]) for name, value in arguments.items()}
    arrays = [array for item in columns.values() for array in item.arrays]
    is_stacked = columns["scores"].is_stacked
    for name, value in arguments.items():
        # Two jets in every event must not pass for two columns.
        is_jagged = _is_awkward(value) and isinstance(value.type.content, ak.types.ListType)
        if (
            columns[name].is_stacked
            and is_jagged
            and value.ndim == 2
            and any(item.ndim > 1 for item in arrays)
        ):
            raise _create_column_count_error(name, 1, counts[name])

    def map_leaves(layouts: list[Any], **_: Any) -> Any:
        if any(layout.parameter("__array__") in ("string", "bytestring") for layout in layouts):
            raise InputError("the arrays must hold real numbers, got text")
        if not all(layout.is_numpy or layout.is_unknown for layout in layouts):
            return None
        vectors = map(ak.to_numpy, layouts)
        rows = {
            name: np.column_stack([next(vectors) for _ in range(count)]) for name, count in counts.items()
        }
        results = function(rows.pop("scores"), rows.pop("conditions"), **rows)
        return tuple(
            map(ak.contents.NumpyArray, [results] if is_stacked else np.ascontiguousarray(results.T))
        )

    try:
        # Without right_broadcast a value per event goes to its jets, also if their number is fixed.
        outputs = ak.transform(map_leaves, *arrays, right_broadcast=False, numpy_to_regular=True)
    except InputError:
        raise
    except ValueError as error:
        types = "; ".join(f"{name}: {item.arrays[0].type}" for name, item in columns.items())
        reason = str(error).splitlines()[0]
        raise InputError(f"the arrays must have the same events and jets ({types}): {reason}") from None
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    if _is_column_list(scores):
        return list(outputs) if isinstance(scores, list) else outputs
    if _is_awkward(scores) and scores.fields:
        return ak.zip(outputs if scores.is_tuple else dict(zip(scores.fields, outputs, strict=True)))
    is_rectangular = all(isinstance(array.type.content, ak.types.NumpyType) for array in arrays)
    return ak.to_numpy(outputs[0]) if is_rectangular else outputs[0]


def _is_awkward(value: Any) -> bool:
    return "awkward" in sys.modules and isinstance(value, sys.modules["awkward"].Array)


def _is_column_list(value: Any) -> bool:
    return isinstance(value, list | tuple) and any(map(_is_awkward, value))


def _split_columns(value: Any, name: str, column_count: int) -> _Columns:
    """Return the items of a list, the fields of a record, or the slices of the innermost axis."""
    import awkward as ak

    def convert_array(item: Any) -> Any:
        return item if _is_awkward(item) else ak.from_numpy(np.atleast_1d(as_numbers(item, name)))

    if _is_column_list(value):
        arrays = list(map(convert_array, value))
    else:
        array = convert_array(value)
        arrays = list(ak.unzip(array))
        if not array.fields and array.ndim > 1 and _has_column_axis(array, column_count):
            return _Columns([array[..., index] for index in range(column_count)], is_stacked=True)
    if any(array.fields for array in arrays):
        raise InputError(f"each column of {name} must hold numbers, got records")
    if len(arrays) != column_count:
        raise _create_column_count_error(name, len(arrays), column_count)
    return _Columns(arrays)


def _has_column_axis(array: Any, column_count: int) -> bool:
    import awkward as ak

    if column_count > 1:
        return bool(ak.all(ak.num(array, axis=-1) == column_count))
    # One column has an axis only if that is regular and never None, unlike that of one jet in each event.
    axis_type = array.type
    while hasattr(axis_type.content, "content"):
        axis_type = axis_type.content
    return isinstance(axis_type, ak.types.RegularType) and axis_type.size == 1


def _create_column_count_error(name: str, count: int, expected_count: int) -> InputError:
    return InputError(
        f"{name} has {count} columns, but the model was fitted on {expected_count}; pass several as a "
        "tuple of arrays, as records, or along an innermost axis"
    )
