"""The paths of outputs that correspond to the input tables one to one."""

import re
from collections.abc import Sequence
from pathlib import Path

from unsculpt.datasets.inputs import get_relative_paths
from unsculpt.errors import InputError
from unsculpt.io.formats import find_format
from unsculpt.io.sources import Source


def is_directory_path(path: Path) -> bool:
    """Return whether `path` is a directory, or a new path without a suffix."""
    return path.is_dir() or not (path.suffix or path.exists())


def is_output_directory(sources: Sequence[Source], output: Path, input_root: str | None = None) -> bool:
    """Return whether `output` names a directory for one file per table, rather than the only output file."""
    if output.is_dir() or (len(sources) == 1 and input_root is None):
        return is_directory_path(output)
    if find_format(output.name):
        raise InputError(f"the output must be a directory, for one file per input, got {output}")
    return True


def plan_output_paths(
    sources: Sequence[Source], directory: Path, input_root: str | None = None
) -> list[Path]:
    """Return the path in `directory` for each table: its own, relative to `input_root`."""
    source_by_path: dict[Path, Source] = {}
    for source, relative_path in zip(sources, get_relative_paths(sources, input_root), strict=True):
        # Text is always written with commas, and a Parquet directory as one file.
        name = re.sub(r"(?i)\.(tsv|txt)(?=(\.gz)?$)", ".csv", relative_path.name)
        path = directory / relative_path.with_name(name if find_format(name) else f"{name}.parquet")
        if path in source_by_path:
            raise InputError(f"{source_by_path[path]} and {source} would both be written to {path}")
        source_by_path[path] = source
    return list(source_by_path)
