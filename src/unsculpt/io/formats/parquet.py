"""Parquet files, flat or with lists and nested records."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from unsculpt.errors import InputError
from unsculpt.io.formats.base import (
    AppendFunction,
    RawColumns,
    TableReader,
    read_chunks,
    translate_read_errors,
)
from unsculpt.io.locations import Location, Url, open_binary

BUFFER_BYTES = 2**20
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"

# The field names that lead to a column inside nested records.
FieldPath = tuple[str, ...]


def _is_list_type(data_type: pa.DataType) -> bool:
    return (
        pa.types.is_list(data_type)
        or pa.types.is_large_list(data_type)
        or pa.types.is_fixed_size_list(data_type)
    )


def _iterate_leaf_fields(
    field_path: FieldPath, data_type: pa.DataType, type_suffix: str = ""
) -> Iterator[tuple[FieldPath, str]]:
    """Yield the path and the type name of each column in a field; each list level adds "[]"."""
    if pa.types.is_struct(data_type):
        for field in data_type:
            yield from _iterate_leaf_fields((*field_path, field.name), field.type, type_suffix)
    elif _is_list_type(data_type):
        yield from _iterate_leaf_fields(field_path, data_type.value_type, f"{type_suffix}[]")
    else:
        yield field_path, f"{data_type}{type_suffix}"


def _extract_column(batch: Any, field_path: FieldPath) -> ak.Array:
    column = batch[field_path[0]]
    # pandas stores a categorical column with 8-bit indices, which Awkward cannot convert.
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    array = ak.from_arrow(column)
    return array[field_path[1:]] if len(field_path) > 1 else array


class Reader(TableReader):
    """A Parquet file, in which a nested field is a column with a dotted name."""

    def __init__(self, path: Location) -> None:
        self.path = path
        # PyArrow would parse the name scope:file.parquet as a URI.
        stream = open_binary(path) if isinstance(path, Url) else pa.OSFile(str(path))
        self._file = pq.ParquetFile(stream, pre_buffer=False, buffer_size=BUFFER_BYTES)
        self.entry_count = self._file.metadata.num_rows
        self.columns = {}
        self._field_paths: dict[str, FieldPath] = {}
        for field in self._file.schema_arrow:
            for field_path, type_name in _iterate_leaf_fields((field.name,), field.type):
                name = ".".join(field_path)
                self.columns[name] = type_name
                self._field_paths[name] = field_path

    def iterate_chunks(
        self, names: Sequence[str], chunk_size: int, text_names: Collection[str] = ()
    ) -> Iterator[RawColumns]:
        if self.entry_count:
            top_level_fields = {self._field_paths[name][0] for name in names}
            batches = self._file.iter_batches(chunk_size, columns=list(top_level_fields))
        else:
            batches = [self._file.schema_arrow.empty_table()]
        for batch in batches:
            yield {name: _extract_column(batch, self._field_paths[name]) for name in names}

    def close(self) -> None:
        self._file.close(force=True)


class DirectoryReader(TableReader):
    """The Parquet files of a directory, in sequence. A subdirectory named KEY=VALUE adds the column KEY."""

    def __init__(self, path: Path, part_paths: Sequence[Path]) -> None:
        self.path = path
        self._partitions = {
            part_path: _parse_partition(part_path.relative_to(path)) for part_path in part_paths
        }
        self.entry_count = 0
        for part_path, partition in self._partitions.items():
            with _open_part(part_path) as part:
                if not self.entry_count:
                    self._first_path = part_path
                    self.columns = dict.fromkeys(partition, "partition") | part.columns
                self.entry_count += part.count_entries()

    def iterate_chunks(
        self, names: Sequence[str], chunk_size: int, text_names: Collection[str] = ()
    ) -> Iterator[RawColumns]:
        for part_path, partition in self._partitions.items():
            with _open_part(part_path) as part:
                if not part.entry_count and part_path != self._first_path:
                    continue
                stored_names = [name for name in names if name in part.columns]
                constants = {
                    name: _get_partition_value(part_path, partition, name, name in text_names)
                    for name in names
                    if name not in part.columns
                }
                # One stored column gives the length of each chunk.
                for chunk in read_chunks(part, stored_names or list(part.columns)[:1], chunk_size):
                    length = len(next(iter(chunk.values())))
                    yield chunk | {name: np.full(length, value) for name, value in constants.items()}

    def close(self) -> None:
        """Do nothing: each file is open only while it is read."""


def _open_part(path: Path) -> closing[Reader]:
    with translate_read_errors(path):
        return closing(Reader(path))


def _parse_partition(relative_path: Path) -> dict[str, str]:
    pairs = (name.split("=", 1) for name in relative_path.parent.parts if "=" in name)
    return {unquote(key): unquote(value) for key, value in pairs}


def _get_partition_value(path: Path, partition: dict[str, str], name: str, is_text: bool) -> str | float:
    if name not in partition:
        raise InputError(f"{path} has no column {name!r}")
    value = partition[name]
    if is_text:
        return value
    try:
        return float({NULL_PARTITION.lower(): "nan", "true": "1", "false": "0"}.get(value.lower(), value))
    except ValueError:
        raise InputError(f"{path}: column {name!r} must be numeric, got {value!r}") from None


@contextmanager
def open_writer(path: Path) -> Iterator[AppendFunction]:
    """Yield a function that appends one row group per call; jagged columns become lists."""
    with ExitStack() as stack:
        stream = stack.enter_context(pa.OSFile(str(path), "wb"))
        writer: pq.ParquetWriter | None = None

        def append_rows(columns: dict[str, np.ndarray], counts: np.ndarray | None) -> None:
            nonlocal writer
            if counts is not None:
                offsets = np.concatenate([[0], np.cumsum(counts)])
                columns = {
                    name: pa.ListArray.from_arrays(offsets, values) for name, values in columns.items()
                }
            table = pa.table(columns)
            if writer is None:
                writer = stack.enter_context(pq.ParquetWriter(stream, table.schema, use_dictionary=False))
            writer.write_table(table)

        yield append_rows
