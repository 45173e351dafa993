"""The workflow's intermediate tables: HDF5 files with one top-level dataset per column."""

from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np

from unsculpt.io.files import write_chunks

Table = dict[str, np.ndarray]


def count_rows(path: Path) -> int:
    """Return the number of rows, without reading them."""
    with h5py.File(path, locking=False) as file:
        return len(next(iter(file.values())))


def read_table(path: Path, row_slice: slice = slice(None)) -> Table:
    """Read the rows `row_slice` of every column."""
    with h5py.File(path, locking=False) as file:
        return {name: dataset[row_slice] for name, dataset in file.items()}


def read_columns(path: Path, *names: str) -> list[np.ndarray]:
    """Read every row of the columns `names`."""
    with h5py.File(path, locking=False) as file:
        return [file[name][:] for name in names]


def read_blocks(path: Path, blocks: Sequence[slice]) -> Table:
    """Read the row slices `blocks` of every column, concatenated."""
    with h5py.File(path, locking=False) as file:
        return {name: np.concatenate([dataset[block] for block in blocks]) for name, dataset in file.items()}


def take_rows(table: Table, index: np.ndarray) -> Table:
    """Return the rows that `index`, an array of integers or a boolean mask, selects."""
    return {name: column[index] for name, column in table.items()}


def write_table(path: Path, table: Table) -> None:
    """Write `table` atomically."""
    with write_chunks(path) as append_rows:
        append_rows(table, None)
