"""Reading and writing of tables in any format; the file's suffix selects the format."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType

from unsculpt.errors import InputError
from unsculpt.io.formats import FORMATS, MULTI_TABLE_FORMATS, find_format
from unsculpt.io.formats.base import AppendFunction, TableReader, translate_read_errors
from unsculpt.io.friends import FriendReader
from unsculpt.io.locations import Location, is_directory
from unsculpt.io.sources import Source, TableSource, to_table_source
from unsculpt.utils.atomic_write import write_atomically


def _detect_format(location: Location) -> str:
    if format_name := find_format(location.name):
        return format_name
    supported = ", ".join(suffix for suffixes in FORMATS.values() for suffix in suffixes)
    raise InputError(f"{location}: the name must end in one of {supported}")


def _import_format(format_name: str) -> ModuleType:
    # Each format's library takes long to import, so only the one in use is loaded.
    return import_module(f"unsculpt.io.formats.{format_name}")


def _detect_input_format(location: Location) -> str:
    if is_directory(location):
        if {find_format(file.name) for file in TableSource(location).list_files()} != {"parquet"}:
            raise InputError(f"{location}: is a directory, and not one of Parquet files")
        return "parquet"
    if isinstance(location, Path) and not location.is_file():
        raise InputError(f"{location}: no such file")
    return _detect_format(location)


def list_trees(location: Location) -> list[str]:
    """Return the ROOT trees or HDF5 tables of a file; CSV and Parquet files have none."""
    format_name = _detect_input_format(location)
    if format_name not in MULTI_TABLE_FORMATS:
        return []
    with translate_read_errors(location):
        return _import_format(format_name).list_trees(location)


def open_table(
    source: Source, tree: str | None = None, preferred_tree: str | None = None
) -> closing[TableReader]:
    """Open a table with its friends.

    The ROOT tree or HDF5 table is the one that `source` names, else `tree`, else `preferred_tree` if it
    exists, else the file's default. Both parameters are ignored for CSV and Parquet files.
    """
    source = to_table_source(source)
    reader = _open_reader(source.location, source.select_tree(tree), preferred_tree)
    if not source.friends:
        return closing(reader)
    with ExitStack() as stack:
        stack.callback(reader.close)
        friends = [
            stack.enter_context(closing(_open_reader(friend.location, friend.tree, reader.tree)))
            for friend in source.friends
        ]
        joined_reader = FriendReader(reader, friends)
        stack.pop_all()
    return closing(joined_reader)


def _open_reader(location: Location, tree: str | None, preferred_tree: str | None) -> TableReader:
    format_name = _detect_input_format(location)
    if tree is None and preferred_tree and preferred_tree in list_trees(location):
        tree = preferred_tree
    with translate_read_errors(location):
        module = _import_format(format_name)
        if is_directory(location):
            return module.DirectoryReader(location, TableSource(location).list_files())
        return (
            module.Reader(location, tree) if format_name in MULTI_TABLE_FORMATS else module.Reader(location)
        )


@contextmanager
def write_chunks(
    path: Path, tree: str | None = None, before_rename: Callable[[Path], None] | None = None
) -> Iterator[AppendFunction]:
    """Yield a function that appends rows; `path` is replaced only if the block succeeds.

    `tree` names the tree of a ROOT file, and is ignored for the other formats. `before_rename` is called
    with the complete temporary file.
    """
    format_name = _detect_format(path)
    options: dict[str, str | None] = {}
    if format_name == "root":
        options["tree"] = tree
    elif path.suffix.lower() == ".gz":
        options["compression"] = "gzip"
    with write_atomically(path) as temporary_path:
        with _import_format(format_name).open_writer(temporary_path, **options) as append_rows:
            yield append_rows
        if before_rename:
            before_rename(temporary_path)
