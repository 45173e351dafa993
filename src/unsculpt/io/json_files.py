"""Strict JSON files, in which NaN and infinity are written as null."""

import json
from pathlib import Path
from typing import Any, TypeVar

from unsculpt.core.results import decode_result, encode_result
from unsculpt.utils.atomic_write import write_atomically

T = TypeVar("T")


def write_json(path: Path, value: object) -> None:
    """Write a result dataclass or a dictionary atomically."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(encode_result(value) + b"\n")


def read_json(path: Path) -> dict[str, Any]:
    """Read a file that contains one JSON object."""
    values: dict[str, Any] = json.loads(path.read_bytes())
    return values


def read_result(result_class: type[T], path: Path) -> T:
    """Read a file that `write_json` wrote from an instance of `result_class`."""
    return decode_result(result_class, path.read_bytes())
