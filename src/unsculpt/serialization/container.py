"""Model files: safetensors files whose metadata holds a versioned JSON header."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from unsculpt.errors import InputError
from unsculpt.serialization.header import (
    Arrays,
    Header,
    check_checksum,
    check_header,
    compute_checksum,
    encode_header,
)
from unsculpt.utils.atomic_write import write_atomically

FORMAT_VERSION = 4
HEADER_KEY = "unsculpt"


def _compute_format1_checksum(arrays: Arrays) -> str:
    digest = sha256()
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()


def write_model(path: Path, kind: str, values: Header, arrays: Arrays) -> None:
    """Write `arrays` and the JSON `values` atomically, in the latest format."""
    # safetensors writes an array's memory as it is, whatever the strides.
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    header = encode_header(kind, FORMAT_VERSION, values, arrays)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(save(arrays, {HEADER_KEY: header}))


def read_model_kind(path: Path) -> str | None:
    """Return the kind that the header of `path` declares, or None if it is not a model file."""
    try:
        with safe_open(path, framework="numpy") as file:
            return str(json.loads(file.metadata()[HEADER_KEY])["kind"])
    except (SafetensorError, KeyError, TypeError, ValueError):
        return None


@contextmanager
def open_model(path: Path, kind: str) -> Iterator[tuple[Header, dict[str, np.ndarray]]]:
    """Yield the verified header and arrays; an error in the block becomes an `InputError` naming `path`."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        with safe_open(path, framework="numpy") as file:
            header = json.loads((file.metadata() or {})[HEADER_KEY])
            # Copies, because the file is memory-mapped and may be replaced later.
            arrays = {name: file.get_tensor(name).copy() for name in file.keys()}  # noqa: SIM118
        check_header(path, header, kind, FORMAT_VERSION)
        is_format1 = header["format_version"] == 1
        checksum = _compute_format1_checksum(arrays) if is_format1 else compute_checksum(header, arrays)
        check_checksum(path, header, checksum)
        yield header, arrays
    except InputError:
        raise
    except (SafetensorError, AttributeError, LookupError, TypeError, ValueError, RuntimeError) as error:
        detail = " ".join(str(error).split())[:300]
        raise InputError(f"{path} is corrupted or is not an unsculpt model: {detail}") from error
