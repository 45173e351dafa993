"""The record of the complete outputs in a directory, from which an interrupted command resumes."""

import json
from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from unsculpt.io.locations import read_file_state
from unsculpt.io.sources import TableSource

JOURNAL_NAME = ".unsculpt-journal"


def describe_source(source: TableSource) -> list[Any]:
    """Return JSON values that change if `source` or a friend is another table, or has been modified."""
    states = [read_file_state(location) for location in source.list_files()]
    return [source.tree, source.default_tree, states, [describe_source(friend) for friend in source.friends]]


def compute_record_key(settings: Iterable[Any], written_path: Path, output_name: str) -> str:
    """Return the hash of the JSON values `settings` and of the state of the file at `written_path`."""
    status = written_path.stat()
    return sha256(
        json.dumps([*settings, output_name, status.st_size, status.st_mtime_ns]).encode()
    ).hexdigest()


def append_record(directory: Path, key: str, counts: dict[str, int]) -> None:
    """Add one line in one write, so that several processes can share the journal."""
    # The line break comes first, to end a line that a killed process left incomplete.
    with (directory / JOURNAL_NAME).open("ab", buffering=0) as stream:
        stream.write(f"\n{json.dumps([key, counts])}".encode())


def read_records(directory: Path) -> dict[str, dict[str, int]]:
    """Return the counts of each key. The output of a damaged line is merely written again."""
    path = directory / JOURNAL_NAME
    records = {}
    for line in path.read_bytes().splitlines() if path.is_file() else ():
        with suppress(ValueError, TypeError):
            key, counts = json.loads(line)
            records[key] = counts
    return records
