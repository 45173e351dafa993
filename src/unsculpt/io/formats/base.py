"""The reader interface and the helpers that the file formats share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from unsculpt.errors import InputError, UnsculptError
from unsculpt.io.locations import Location
from unsculpt.utils.suggestions import format_name_suggestions

# The trees in which known layouts store their jets, in order of preference.
DEFAULT_TREES = ("Events", "CollectionTree", "EventData", "Delphes", "jets", "objects/jets", "/")
MAX_ERROR_DETAIL_LENGTH = 200
MAX_LISTED_TREE_COUNT = 12

# Columns as stored: NumPy or Awkward arrays with one item per entry.
RawColumns = dict[str, Any]
# Takes flat columns and, if they are jagged, the number of rows in each entry.
AppendFunction = Callable[[dict[str, np.ndarray], np.ndarray | None], None]


class TableReader(ABC):
    """One table of one file, opened read-only."""

    path: Location
    tree: str | None = None
    tree_paths: Sequence[str] = ()  # of the trees or tables that it reads in its file
    entry_count: int | None = None  # None if the format does not store it
    columns: dict[str, str]  # column name -> type name
    aliases: Mapping[str, Sequence[str]] = {}  # short name -> the columns that have it

    def count_entries(self) -> int:
        """Return the number of entries, even if the whole file must be read for it."""
        assert self.entry_count is not None
        return self.entry_count

    def has_other_objects(self) -> bool:
        """Return whether the file holds anything besides this table, such as a histogram."""
        return False

    @abstractmethod
    def iterate_chunks(
        self, names: Sequence[str], chunk_size: int, text_names: Collection[str] = ()
    ) -> Iterator[RawColumns]:
        """Yield the columns `names`, about `chunk_size` entries at a time; always at least one chunk.

        A format without types returns those in `text_names` as strings, and the others as numbers.
        """

    @abstractmethod
    def close(self) -> None:
        """Close the file."""


@contextmanager
def translate_read_errors(path: Location) -> Iterator[None]:
    """Re-raise exceptions of the file-format libraries as an `InputError` that names `path`."""
    try:
        yield
    except (UnsculptError, MemoryError):
        raise
    except Exception as error:  # The libraries and their decompressors have no common exception class.
        detail = " ".join(str(error).split())[:MAX_ERROR_DETAIL_LENGTH] or type(error).__name__
        raise InputError(f"{path} cannot be read; it may be truncated or corrupted ({detail})") from error


def read_chunks(
    reader: TableReader, names: Sequence[str], chunk_size: int, text_names: Collection[str] = ()
) -> Iterator[RawColumns]:
    """Yield the columns `names` as stored, about `chunk_size` entries at a time."""
    with translate_read_errors(reader.path):
        yield from reader.iterate_chunks(names, chunk_size, text_names)


def find_default_tree(trees: Sequence[str]) -> str | None:
    """Return the only tree, or else the first of `DEFAULT_TREES` in `trees`, or else None."""
    if len(trees) == 1:
        return trees[0]
    return next((tree for tree in DEFAULT_TREES if tree in trees), None)


def select_tree(path: Location, trees: Sequence[str], requested_tree: str | None) -> str:
    """Return `requested_tree` or, if it is None, the default tree; raise `InputError` if there is none."""
    if requested_tree is not None:
        if requested_tree not in trees:
            suggestions = format_name_suggestions(requested_tree, trees)
            raise InputError(f"{path} has no tree {requested_tree!r}; {suggestions}")
        return requested_tree
    if not trees:
        raise InputError(f"{path} contains no tree or table")
    default_tree = find_default_tree(trees)
    if default_tree is None:
        listed = ", ".join(trees[:MAX_LISTED_TREE_COUNT]) + ", ..." * (len(trees) > MAX_LISTED_TREE_COUNT)
        raise InputError(f"{path} contains several trees ({listed}); select one with --tree")
    return default_tree


def iterate_slices(entry_count: int, chunk_size: int) -> Iterator[slice]:
    """Yield consecutive slices of at most `chunk_size` entries; one empty slice if `entry_count` is 0."""
    for start in range(0, max(entry_count, 1), chunk_size):
        yield slice(start, min(start + chunk_size, entry_count))
