"""Temporary storage of arrays outside the process's memory."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import Generic, TypeVar

import numpy as np

# A smaller spool creates no file.
MAX_MEMORY_BYTES = 2**23

Key = TypeVar("Key")


@dataclass(frozen=True)
class SpooledArray:
    """A one-dimensional array in a spool."""

    file: SpooledTemporaryFile[bytes]
    offset: int
    dtype: np.dtype
    length: int

    def read(self) -> np.ndarray:
        array = np.empty(self.length, self.dtype)
        self.file.seek(self.offset)
        self.file.readinto(array.data)
        return array


@dataclass(frozen=True)
class SpooledColumns(Mapping[Key, np.ndarray], Generic[Key]):
    """Arrays by key, each of which is read from the spool whenever it is accessed."""

    arrays: Mapping[Key, SpooledArray]

    def __getitem__(self, key: Key) -> np.ndarray:
        return self.arrays[key].read()

    def __iter__(self) -> Iterator[Key]:
        return iter(self.arrays)

    def __len__(self) -> int:
        return len(self.arrays)


@dataclass(frozen=True)
class ArraySpool:
    """An anonymous temporary file to which arrays are appended."""

    file: SpooledTemporaryFile[bytes]

    def store_array(self, array: np.ndarray) -> SpooledArray:
        offset = self.file.seek(0, os.SEEK_END)
        self.file.write(np.ascontiguousarray(array).data)
        return SpooledArray(self.file, offset, array.dtype, len(array))

    def store_columns(self, columns: Mapping[Key, np.ndarray]) -> SpooledColumns[Key]:
        return SpooledColumns({key: self.store_array(array) for key, array in columns.items()})


@contextmanager
def open_spool() -> Iterator[ArraySpool]:
    """Yield an empty spool in the directory that TMPDIR names; it is deleted when the block ends."""
    with SpooledTemporaryFile(MAX_MEMORY_BYTES) as file:
        yield ArraySpool(file)
