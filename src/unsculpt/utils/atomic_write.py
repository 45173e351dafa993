"""Atomic file writes: an output is either complete or absent."""

from collections.abc import Iterator
from contextlib import contextmanager
from glob import escape
from pathlib import Path
from uuid import uuid4

TOKEN_LENGTH = 8


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a hidden temporary path beside `path`, which replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{uuid4().hex[:TOKEN_LENGTH]}.partial")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def remove_temporary_files(path: Path) -> None:
    """Delete the temporary files of killed writers of `path`. The caller must be its only writer."""
    for temporary_path in path.parent.glob(f".{escape(path.name)}.{'[0-9a-f]' * TOKEN_LENGTH}.partial"):
        temporary_path.unlink(missing_ok=True)
