"""HDF5 files: groups of datasets, compound datasets, and pandas frames."""

import pickletools
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import awkward as ak
import h5py
import hdf5plugin  # noqa: F401 (importing it registers LZ4, Blosc and Zstandard)
import numpy as np

from unsculpt.errors import InputError
from unsculpt.io.formats.base import AppendFunction, RawColumns, TableReader, iterate_slices, select_tree
from unsculpt.io.locations import Location, Url, open_binary

ROOT_GROUP = "/"
MAX_READ_BYTES = 2**26
STORAGE_CHUNK_BYTES = 2**17


@dataclass(frozen=True)
class Column:
    """The location of a column: a dataset, a field of it, or one column of a pandas block."""

    dataset: h5py.Dataset
    field: str | None = None
    index_in_block: int | None = None

    @property
    def type_name(self) -> str:
        dtype = self.dataset.dtype if self.field is None else self.dataset.dtype[self.field]
        item_dtype = h5py.check_vlen_dtype(dtype)
        if isinstance(item_dtype, np.dtype):
            return f"{item_dtype}[]"
        shape = self.dataset.shape[1:] + dtype.shape if self.index_in_block is None else ()
        return dtype.base.name + "".join(f"[{length}]" for length in shape)

    def extract_values(self, rows: np.ndarray) -> Any:
        """Return this column of `rows`, a slice of its dataset; variable-length data as an Awkward array."""
        values = rows if self.field is None else rows[self.field]
        if self.index_in_block is not None:
            block = values[:, None] if values.ndim == 1 else values
            return block[:, self.index_in_block]
        item_dtype = h5py.check_vlen_dtype(values.dtype)
        if isinstance(item_dtype, np.dtype):
            flat_values = np.concatenate([np.empty(0, item_dtype), *values])
            return ak.unflatten(flat_values, np.fromiter(map(len, values), int))
        return values


@contextmanager
def _open_file(location: Location) -> Iterator[h5py.File]:
    with ExitStack() as stack:
        source = stack.enter_context(open_binary(location)) if isinstance(location, Url) else location
        # Locks fail on many shared file systems, and a reader needs none.
        yield stack.enter_context(h5py.File(source, "r", locking=False))


def _find_compound_columns(dataset: h5py.Dataset, prefix: str = "") -> dict[str, Column]:
    return {prefix + field: Column(dataset, field) for field in dataset.dtype.names}


def _find_group_columns(group: h5py.Group) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    for name, member in group.items():
        if not isinstance(member, h5py.Dataset) or not member.ndim:
            continue
        if member.dtype.names:
            columns |= _find_compound_columns(member, prefix=f"{name}.")
        else:
            columns[name] = Column(member)
    return columns


def _parse_pickled_names(pickled_list: bytes) -> list[str]:
    """Return the strings and integers in a pickled list. Listing its opcodes executes no code."""
    return [
        str(argument)
        for opcode, argument, _ in pickletools.genops(pickled_list)
        if opcode.name.endswith(("UNICODE", "STRING", "INT"))
    ]


def _find_pandas_columns(frame: h5py.Group) -> dict[str, Column]:
    """Return the columns of a frame in pandas' "table" or "fixed" format."""
    columns: dict[str, Column] = {}
    if "table" in frame:
        table = frame["table"]
        for field in table.dtype.names[1:]:
            names = _parse_pickled_names(bytes(table.attrs[f"{field}_kind"]))
            columns |= {name: Column(table, field, index) for index, name in enumerate(names)}
    for block_index in range(frame.attrs.get("nblocks", 0)):
        block = frame[f"block{block_index}_values"]
        # Blocks of Python objects are pickles; an empty block is a placeholder with its shape pickled.
        if block.dtype.kind != "O" and "shape" not in block.attrs:
            names = frame[f"block{block_index}_items"][:].astype(str)
            columns |= {str(name): Column(block, None, index) for index, name in enumerate(names)}
    return columns


def _find_group_tables(group: h5py.Group) -> dict[str, dict[str, Column]]:
    """Return the group as a table if it has plain datasets, and each 1-D compound dataset as a table.

    The table of a compound dataset includes the sibling datasets of the same length.
    """
    columns = _find_group_columns(group)
    tables = {}
    if any(column.field is None for column in columns.values()):
        tables[group.name[1:] or ROOT_GROUP] = columns
    datasets = {column.dataset.name: column.dataset for column in columns.values()}
    for dataset in datasets.values():
        if dataset.dtype.names and dataset.ndim == 1:
            sibling_columns = {
                name: column
                for name, column in columns.items()
                if column.dataset.name != dataset.name and len(column.dataset) == len(dataset)
            }
            tables[dataset.name[1:]] = _find_compound_columns(dataset) | sibling_columns
    return tables


def _find_tables(file: h5py.File) -> dict[str, dict[str, Column]]:
    """Return the columns of each non-empty table, by the table's path in the file."""
    groups = [file]
    frames: list[h5py.Group] = []

    def visit_member(_name: str, member: Any) -> None:
        if not isinstance(member, h5py.Group):
            return
        if any(member.name.startswith(f"{frame.name}/") for frame in frames):
            return
        if "pandas_type" in member.attrs:
            frames.append(member)
        else:
            groups.append(member)

    file.visititems(visit_member)
    tables = {frame.name[1:]: _find_pandas_columns(frame) for frame in frames}
    for group in groups:
        tables |= _find_group_tables(group)
    return {name: columns for name, columns in tables.items() if columns}


def list_trees(path: Location) -> list[str]:
    """Return the paths of the file's tables."""
    with _open_file(path) as file:
        return list(_find_tables(file))


class Reader(TableReader):
    """One table of an HDF5 file."""

    def __init__(self, path: Location, tree: str | None) -> None:
        self.path = path
        self._exit_stack = ExitStack()
        self._file = self._exit_stack.enter_context(_open_file(path))
        if tree:
            tree = tree.strip("/") or ROOT_GROUP
        try:
            tables = _find_tables(self._file)
            tree = select_tree(path, list(tables), tree)
        except BaseException:
            self.close()
            raise
        self.tree = None if tree == ROOT_GROUP else tree
        self.tree_paths = [tree]
        self._columns = tables[tree]
        self.columns = {name: column.type_name for name, column in self._columns.items()}
        self.entry_count = max(len(column.dataset) for column in self._columns.values())

    def iterate_chunks(
        self, names: Sequence[str], chunk_size: int, text_names: Collection[str] = ()
    ) -> Iterator[RawColumns]:
        columns = {name: self._columns[name] for name in names}
        row_counts = {name: len(column.dataset) for name, column in columns.items()}
        if len(set(row_counts.values())) > 1:
            details = ", ".join(f"{name!r} has {row_count}" for name, row_count in row_counts.items())
            raise InputError(f"{self.path}: the columns must have the same number of rows, but {details}")
        datasets = {column.dataset.name: column.dataset for column in columns.values()}
        # A dataset is read in whole rows, and some have rows of several kilobytes.
        row_bytes = max(
            dataset.dtype.itemsize * int(np.prod(dataset.shape[1:])) for dataset in datasets.values()
        )
        chunk_size = max(min(chunk_size, MAX_READ_BYTES // max(row_bytes, 1)), 1)
        for row_slice in iterate_slices(max(row_counts.values()), chunk_size):
            rows = {name: dataset[row_slice] for name, dataset in datasets.items()}
            yield {name: column.extract_values(rows[column.dataset.name]) for name, column in columns.items()}

    def has_other_objects(self) -> bool:
        items = list(self._file.values())
        return len(items) != len(self.columns) or any(item.attrs for item in (self._file, *items))

    def close(self) -> None:
        self._exit_stack.close()


def create_file(path: Path) -> h5py.File:
    """Create an HDF5 file without a lock or a chunk cache."""
    # With a chunk cache, a full disk is detected only when a dataset is closed, and HDF5 then crashes.
    return h5py.File(path, "w", locking=False, rdcc_nbytes=0)


@contextmanager
def open_writer(path: Path) -> Iterator[AppendFunction]:
    """Yield a function that appends to one top-level dataset per column, of variable length if jagged."""
    with create_file(path) as file:

        def append_rows(columns: dict[str, np.ndarray], counts: np.ndarray | None) -> None:
            for name, column in columns.items():
                values = column if counts is None else _to_variable_length(column, counts)
                _append_to_dataset(file, name, values)

        yield append_rows


def _append_to_dataset(file: h5py.File, name: str, values: np.ndarray) -> None:
    if name not in file:
        row_shape = values.shape[1:]
        row_bytes = values.itemsize * int(np.prod(row_shape))
        chunk_shape = (max(STORAGE_CHUNK_BYTES // row_bytes, 1), *row_shape)
        file.create_dataset(
            name, (0, *row_shape), values.dtype, maxshape=(None, *row_shape), chunks=chunk_shape
        )
    if len(values):
        dataset = file[name]
        start = len(dataset)
        dataset.resize(start + len(values), axis=0)
        # Assignment would convert lists that all have the same length to a matrix.
        dataset.write_direct(np.ascontiguousarray(values), dest_sel=np.s_[start:])


def _to_variable_length(flat_values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    offsets = [0, *np.cumsum(counts).tolist()]
    lists = np.empty(len(counts), h5py.vlen_dtype(flat_values.dtype))
    for entry_index, (start, stop) in enumerate(pairwise(offsets)):
        lists[entry_index] = flat_values[start:stop]
    return lists
