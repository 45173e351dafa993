"""The JSON header that every stored file has: its format version, kind and checksum."""

import json
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from unsculpt.errors import InputError

Header = dict[str, Any]
Arrays = Mapping[str, np.ndarray]


def compute_checksum(header: Header, arrays: Arrays) -> str:
    """Hash every header value except `sha256`, and the name, type, shape and bytes of every array."""
    values = {key: value for key, value in header.items() if key != "sha256"}
    layout = [(name, arrays[name].dtype.name, arrays[name].shape) for name in sorted(arrays)]
    digest = sha256(json.dumps([values, layout]).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()


def encode_header(kind: str, format_version: int, values: Header, arrays: Arrays) -> str:
    """Return the JSON text of `values`, preceded by the format version, the kind and the checksum."""
    # The checksum is that of the values as a reader parses them: with string keys, and lists for tuples.
    header = json.loads(json.dumps(values, allow_nan=False))
    prefix = {"format_version": format_version, "kind": kind}
    return json.dumps(prefix | {"sha256": compute_checksum(prefix | header, arrays)} | header)


def check_header(path: Path, header: Header, kind: str, latest_version: int) -> None:
    """Raise `InputError` unless this release reads the version of `header` and its kind is `kind`."""
    if header["format_version"] > latest_version:
        raise InputError(
            f"{path} has format {header['format_version']}, but this release reads "
            f"formats up to {latest_version}; upgrade unsculpt"
        )
    if header["kind"] != kind:
        raise InputError(f"{path} contains a {header['kind']}, expected a {kind}")


def check_checksum(path: Path, header: Header, checksum: str | None) -> None:
    """Raise `InputError` unless `header` records `checksum`; None stands for no checksum."""
    if header.get("sha256") != checksum:
        raise InputError(f"{path} is corrupted: its checksum does not match")
