"""A table with the columns of its friends: other tables that correspond to it entry for entry."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from unsculpt.errors import InputError
from unsculpt.io.formats.base import RawColumns, TableReader, read_chunks, translate_read_errors

# The index of a reader, and the name of a column in it.
Origin = tuple[int, str]


class FriendReader(TableReader):
    """The columns of `main` and of `friends`; closing it closes them all.

    A name that several of them have must hold equal values. Each copy is also a column of its own:
    `main.NAME`, `friend.NAME`, `friend2.NAME` and so on.
    """

    def __init__(self, main: TableReader, friends: Sequence[TableReader]) -> None:
        self.path = main.path
        self.tree = main.tree
        self.tree_paths = main.tree_paths
        self._readers = [main, *friends]
        self.entry_count = _count_entries(main)
        for friend in friends:
            if (friend_count := _count_entries(friend)) != self.entry_count:
                raise InputError(
                    f"the friend {friend.path} has {friend_count} entries, but {main.path} has "
                    f"{self.entry_count}; a friend must have the same length"
                )
        origins: dict[str, list[Origin]] = defaultdict(list)
        aliases: dict[str, list[str]] = defaultdict(list)
        for reader_index, reader in enumerate(self._readers):
            for name in reader.columns:
                origins[name].append((reader_index, name))
            for alias, names in reader.aliases.items():
                aliases[alias] += [name for name in names if name not in aliases[alias]]
        copies = [origin for shared in origins.values() if len(shared) > 1 for origin in shared]
        self._origins = {_qualify_name(origin): [origin] for origin in copies} | origins
        self.aliases = dict(aliases)
        self.columns = {}
        for name in (*origins, *map(_qualify_name, copies)):
            reader_index, stored_name = self._origins[name][0]
            self.columns[name] = self._readers[reader_index].columns[stored_name]

    def iterate_chunks(
        self, names: Sequence[str], chunk_size: int, text_names: Collection[str] = ()
    ) -> Iterator[RawColumns]:
        is_text: dict[int, dict[str, bool]] = defaultdict(dict)
        for name in names:
            for reader_index, stored_name in self._origins[name]:
                is_text[reader_index][stored_name] = name in text_names
        streams = {
            index: read_chunks(self._readers[index], list(flags), chunk_size, list(filter(flags.get, flags)))
            for index, flags in is_text.items()
        }
        for chunks in self._align_chunks(streams):
            yield {name: self._merge_copies(name, chunks) for name in names}

    def close(self) -> None:
        for reader in self._readers:
            reader.close()

    def _align_chunks(self, streams: dict[int, Iterator[RawColumns]]) -> Iterator[dict[int, RawColumns]]:
        """Yield chunks of one length from `streams`, each of which has its own chunk boundaries."""
        pending = {index: next(stream) for index, stream in streams.items()}
        is_first = True
        while True:
            for index, stream in streams.items():
                while not _get_length(pending[index]) and (chunk := next(stream, None)):
                    pending[index] = chunk
            length = min(map(_get_length, pending.values()))
            if length or is_first:
                yield {index: _slice_chunk(chunk, slice(length)) for index, chunk in pending.items()}
            if not length:
                break
            pending = {index: _slice_chunk(chunk, slice(length, None)) for index, chunk in pending.items()}
            is_first = False
        # The datasets of an HDF5 group can be shorter than the table.
        if any(map(_get_length, pending.values())):
            paths = " and ".join(str(self._readers[index].path) for index in streams)
            raise InputError(f"the columns read from {paths} have different numbers of entries")

    def _merge_copies(self, name: str, chunks: dict[int, RawColumns]) -> Any:
        first, *others = self._origins[name]
        values = chunks[first[0]][first[1]]
        for other in others:
            if not _are_equal(values, chunks[other[0]][other[1]]):
                raise InputError(
                    f"column {name!r} differs between {self._readers[first[0]].path} and "
                    f"{self._readers[other[0]].path}; if their entries do correspond, select "
                    f"{_qualify_name(first)} or {_qualify_name(other)}"
                )
        return values


def _count_entries(reader: TableReader) -> int:
    with translate_read_errors(reader.path):
        return reader.count_entries()


def _qualify_name(origin: Origin) -> str:
    reader_index, name = origin
    prefix = {0: "main", 1: "friend"}.get(reader_index, f"friend{reader_index}")
    return f"{prefix}.{name}"


def _get_length(chunk: RawColumns) -> int:
    return len(next(iter(chunk.values())))


def _slice_chunk(chunk: RawColumns, entries: slice) -> RawColumns:
    return {name: values[entries] for name, values in chunk.items()}


def _are_equal(left: Any, right: Any) -> bool:
    """Compare the shapes and values of two columns, whose types may differ; NaN equals NaN."""
    left_parts, right_parts = _decompose_column(left), _decompose_column(right)
    return len(left_parts) == len(right_parts) and all(
        np.array_equal(*parts, equal_nan=all(part.dtype.kind == "f" for part in parts))
        for parts in zip(left_parts, right_parts, strict=True)
    )


def _decompose_column(array: Any) -> list[np.ndarray]:
    """Return the lengths of the lists at each depth, and then the flat values."""
    if isinstance(array, np.ndarray):
        lengths = [np.full(math.prod(array.shape[:axis]), array.shape[axis]) for axis in range(1, array.ndim)]
        return [*lengths, array.ravel()]
    import awkward as ak  # already loaded by the reader that created the array

    parts = [*(ak.num(array, axis) for axis in range(1, array.ndim)), array]
    flat_parts = (ak.to_numpy(ak.ravel(part)) for part in parts)
    return [
        part.astype(float).filled(np.nan)
        if np.ma.is_masked(part) and part.dtype.kind in "fiub"
        else np.asarray(part)
        for part in flat_parts
    ]
