"""ROOT files: reading of TTrees and RNTuples, and writing of TTrees."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

from unsculpt.errors import InputError
from unsculpt.io.formats.base import AppendFunction, RawColumns, TableReader, iterate_slices, select_tree
from unsculpt.io.formats.root_columns import RootTable
from unsculpt.io.locations import Location, Url, get_fsspec_url, get_natural_sort_key

TREE_CLASSES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")
DEFAULT_OUTPUT_TREE = "tree"
# ALICE splits each table over directories of this name. In other files, trees of one name in several
# directories can be variations of the same events, so they are joined only on request.
DATA_FRAME_PATTERN = re.compile(r"^DF_\d+/")


def _open_file(location: Location) -> "uproot.ReadOnlyDirectory":
    # In a dictionary key, uproot does not parse a colon as the start of an object path.
    if isinstance(location, Url):
        return uproot.open({get_fsspec_url(location): None}, array_cache=None)
    # With uproot's reading thread, closing the file after Ctrl-C can deadlock.
    return uproot.open(
        {location.absolute(): None},
        handler=uproot.MultithreadedFileSource,
        use_threads=False,
        array_cache=None,
    )


def _find_tree_paths(file: "uproot.ReadOnlyDirectory") -> list[str]:
    return [name for name, class_name in file.classnames(cycle=False).items() if class_name in TREE_CLASSES]


def _join_data_frames(tree_paths: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(DATA_FRAME_PATTERN.sub("DF_*/", tree_path) for tree_path in tree_paths))


def _match_tree_paths(pattern: str, tree_paths: Sequence[str]) -> list[str]:
    """Return the tree of that path, or else those that match its wildcards, in natural order."""
    if pattern in tree_paths:
        return [pattern]
    matches = (
        path for path in tree_paths if fnmatchcase(path, pattern) and path.count("/") == pattern.count("/")
    )
    return sorted(matches, key=get_natural_sort_key)


def list_trees(location: Location) -> list[str]:
    """Return the paths of the file's TTrees and RNTuples, without cycle numbers."""
    with _open_file(location) as file:
        return _join_data_frames(_find_tree_paths(file))


class Reader(TableReader):
    """A TTree or RNTuple of a ROOT file, or all that match a pattern such as "DF_*/O2cand", in sequence.

    `tree` may end in a cycle number, as in "Events;2".
    """

    def __init__(self, path: Location, tree: str | None) -> None:
        self.path = path
        self._file = _open_file(path)
        try:
            pattern, separator, cycle = (tree or "").partition(";")
            pattern = pattern.strip("/")
            all_paths = _find_tree_paths(self._file)
            if not _match_tree_paths(pattern, all_paths):
                pattern = select_tree(path, _join_data_frames(all_paths), pattern or None)
            self.tree = pattern
            self.tree_paths = _match_tree_paths(pattern, all_paths)
            self._tables = [RootTable(self._file[name + separator + cycle]) for name in self.tree_paths]
        except BaseException:
            self.close()
            raise
        self.entry_count = sum(table.entry_count for table in self._tables)
        self._first_table = next((table for table in self._tables if table.entry_count), self._tables[0])
        self.columns = self._first_table.type_names
        self.aliases = self._first_table.aliases

    def iterate_chunks(
        self, names: Sequence[str], chunk_size: int, text_names: Collection[str] = ()
    ) -> Iterator[RawColumns]:
        for tree_path, table in zip(self.tree_paths, self._tables, strict=True):
            if not table.entry_count and table is not self._first_table:
                continue
            for name in names:
                if name not in table.type_names:
                    raise InputError(f"{self.path}: the tree {tree_path!r} has no column {name!r}")
            for entry_slice in iterate_slices(table.entry_count, chunk_size):
                yield table.read_columns(names, entry_slice)

    def has_other_objects(self) -> bool:
        class_names = self._file.classnames(cycle=False).values()
        return [name for name in class_names if name != "TDirectory"] != ["TTree"]

    def close(self) -> None:
        self._file.close()


@contextmanager
def open_writer(path: Path, tree: str | None) -> Iterator[AppendFunction]:
    """Yield a function that appends entries to the TTree `tree`; jagged columns become array branches."""
    # The trees that match a pattern become one tree, without the pattern's directories.
    if tree and set(tree) & set("*?["):
        tree = re.sub(r"[*?]|\[.*\]", "", tree.rpartition("/")[2])
    # Scores are close to random bits, so compression would be slow and save little.
    with path.open("w+b") as stream, uproot.recreate(stream, compression=None) as file:
        output_tree: uproot.WritableTree | None = None

        def append_rows(columns: dict[str, np.ndarray], counts: np.ndarray | None) -> None:
            nonlocal output_tree
            if output_tree is None:
                # Type objects, because Awkward builds a parser for each type string, which takes 10 ms.
                branch_types = {
                    name: values.dtype
                    if counts is None
                    else ak.types.ListType(ak.types.NumpyType(values.dtype.name))
                    for name, values in columns.items()
                }
                output_tree = file.mktree(tree or DEFAULT_OUTPUT_TREE, branch_types)
            if counts is not None:
                columns = {name: ak.unflatten(values, counts) for name, values in columns.items()}
            if any(map(len, columns.values())):
                output_tree.extend(columns)

        yield append_rows
