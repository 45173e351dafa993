"""Consistency of a format-1 decorrelator's header with its arrays; its checksum covers the arrays only.

A network's sizes are checked when its weights are loaded.
"""

from collections.abc import Iterator
from typing import Any

from unsculpt.serialization.format1 import TABLE_SIZES
from unsculpt.serialization.header import Arrays, Header

# By stored type: the array that has one row per grid node, and the axis of those rows.
NODE_AXES = {
    "Shift": ("cut", 0),
    "MonotoneMap": ("mean", 1),
    "GaussianMap": ("table", 0),
    "PaperInputs": ("context", 0),
}


def _iterate_modules(tree: Header, prefix: str = "") -> Iterator[tuple[str, Header]]:
    yield prefix, tree
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _iterate_modules(value, f"{prefix}{key}.")


def _check_value(name: str, value: Any, expected: Any) -> None:
    if value != expected or type(value) is not type(expected):
        raise ValueError(f"{name} is {value!r}, but the rest of the file requires {expected!r}")


def validate_decorrelator(header: Header, arrays: Arrays) -> None:
    """Raise `ValueError` if a header value that affects the scores contradicts the rest of the file."""
    tree = header["map"]
    score_count = len(arrays["ties.starts"])
    condition_count = len(arrays["grid.low"])
    score_kind = header["options"]["score_kind"]
    is_multiclass = score_count > 1 and score_kind != "real"
    has_class_logits = is_multiclass and score_count > 2 and tree["transport"]["part"] == "PaperTransport"

    _check_value("map.score_columns", tree["score_columns"], score_count)
    _check_value("map.encoder.kind", tree["encoder"]["kind"], score_kind)
    _check_value("map.decoder.classes", tree["decoder"]["classes"], is_multiclass)
    _check_value("map.decoder.softmax", tree["decoder"]["softmax"], has_class_logits)
    if tree["decoder"]["kind"] != "probability":
        _check_value("map.decoder.kind", tree["decoder"]["kind"], score_kind)
    for prefix, module in _iterate_modules(tree):
        if module["part"] in NODE_AXES:
            key, axis = NODE_AXES[module["part"]]
            node_count = arrays[prefix + key].shape[axis]
            _check_value("map.grid.size", tree["grid"]["size"], round(node_count ** (1 / condition_count)))
        if module["part"] == "MonotoneMap":
            _check_value(f"map.{prefix}points", module["points"], TABLE_SIZES[condition_count])
        if module["part"] == "PaperInputs":
            _check_value(f"map.{prefix}per_class", module["per_class"], has_class_logits)
