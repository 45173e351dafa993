"""Sources of tables, as users name them: files, `file.root:Tree`, globs, directories and URLs."""

import re
from dataclasses import dataclass
from pathlib import Path

from unsculpt.errors import InputError
from unsculpt.io.formats import MULTI_TABLE_FORMATS, find_format
from unsculpt.io.locations import Location, Url, is_directory, is_glob, match_glob, parse_location


@dataclass(frozen=True)
class TableSource:
    """One table: a file or a Parquet directory, with the files that add columns to it."""

    location: Location
    tree: str | None = None  # from `file.root:Tree`; it overrides the tree that a command asks for
    default_tree: str | None = None  # required unless a command asks for another
    friends: tuple["TableSource", ...] = ()

    def __str__(self) -> str:
        return f"{self.location}:{self.tree}" if self.tree else str(self.location)

    def select_tree(self, requested_tree: str | None) -> str | None:
        """Return the tree to read if a command asks for `requested_tree`; None for the file's default."""
        return self.tree or requested_tree or self.default_tree

    def list_files(self) -> list[Location]:
        """Return the file of this table, or the files of its Parquet directory."""
        return list_table_files(self.location) if is_directory(self.location) else [self.location]

    def list_local_paths(self) -> list[Path]:
        """Return every local file that reading this table depends on."""
        paths = [location for location in self.list_files() if isinstance(location, Path)]
        return paths + [path for friend in self.friends for path in friend.list_local_paths()]


Source = Path | TableSource


def to_table_source(source: Source) -> TableSource:
    """Return `source` as a `TableSource`; a `Path` is taken literally."""
    return TableSource(source) if isinstance(source, Path) else source


def list_table_files(directory: Location) -> list[Location]:
    """Return the files of a supported format in `directory` and below, in natural order.

    Names that start with a dot or an underscore are skipped, since Spark and Dask use them for other data.
    """
    matches = match_glob(f"{directory}**") if isinstance(directory, Url) else match_glob("**/*", directory)
    files = [
        match
        for match in matches
        if find_format(match.name)
        and not is_directory(match)
        and not re.search(r"(^|/)_", str(match).removeprefix(str(directory)))
    ]
    # Directories of tables often hold notes and lists of files too.
    return [file for file in files if not file.name.lower().endswith(".txt")] or files


def expand_source(text: str, base_directory: Path = Path(), split_parquet: bool = False) -> list[TableSource]:
    """Return the tables that `text` names; raise `InputError` if a glob or a directory has none.

    A local directory of Parquet files is one table. With `split_parquet` it is one table per file,
    unless its subdirectories are partitions, whose names hold columns.
    """
    name, tree = _split_tree(text, base_directory)
    location = parse_location(name, base_directory)
    # The base directory is no part of the pattern, and may have brackets in its name.
    if is_glob(parse_location(name)) and not (isinstance(location, Path) and location.exists()):
        matches = match_glob(name, base_directory)
        # A pattern such as qcd/* also matches logs and checksums.
        matches = [
            match for match in matches if find_format(match.name) or _is_matched_directory(match, name)
        ]
        if not matches:
            raise InputError(f"the pattern {str(location)!r} matches no table file")
    else:
        matches = [location]
    return [
        TableSource(table, tree)
        for match in matches
        for table in (_list_directory_tables(match, split_parquet) if is_directory(match) else [match])
    ]


def _is_matched_directory(match: Location, pattern: str) -> bool:
    # With **, the files in the directory are matches themselves.
    return "**" not in pattern and is_directory(match) and bool(list_table_files(match))


def _split_tree(text: str, base_directory: Path) -> tuple[str, str | None]:
    """Split `file.root:Tree`. Any other colon is part of the name, as in Rucio's `scope:file.root`."""
    name, _, tree = text.rpartition(":")
    location = parse_location(text, base_directory)
    if not name or not tree or (isinstance(location, Path) and location.exists()):
        return text, None
    has_tree = find_format(parse_location(name).name) in MULTI_TABLE_FORMATS and not find_format(tree)
    return (name, tree) if has_tree else (text, None)


def _list_directory_tables(directory: Location, split_parquet: bool) -> list[Location]:
    files = list_table_files(directory)
    if not files:
        raise InputError(f"the directory {directory} contains no table file")
    if isinstance(directory, Url) or any(find_format(file.name) != "parquet" for file in files):
        return files
    is_partitioned = any("=" in str(Path(str(file)).parent.relative_to(directory)) for file in files)
    return files if split_parquet and not is_partitioned else [directory]
