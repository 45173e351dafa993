"""One module per file format, each with a `Reader` class and an `open_writer` function."""

import re

# The file suffixes of each module. Importing this package must not load any file library.
FORMATS = {
    "root": (".root",),
    "hdf5": (".h5", ".hdf5", ".hdf"),
    "parquet": (".parquet", ".pq"),
    "csv": (".csv", ".csv.gz", ".tsv", ".tsv.gz", ".txt"),
}
# A file in one of the other formats contains one unnamed table.
MULTI_TABLE_FORMATS = ("root", "hdf5")
# ATLAS's grid tools append a number, as in DAOD.pool.root.1.
_SUFFIX_PATTERNS = {
    format_name: re.compile(rf"({'|'.join(map(re.escape, suffixes))})(\.\d+)?$", re.IGNORECASE)
    for format_name, suffixes in FORMATS.items()
}


def find_format(file_name: str) -> str | None:
    """Return the key of `FORMATS` that the suffix of `file_name` selects, or None."""
    return next((name for name, pattern in _SUFFIX_PATTERNS.items() if pattern.search(file_name)), None)


def strip_table_suffix(file_name: str) -> str:
    """Return `file_name` without the suffix that selects its format."""
    format_name = find_format(file_name)
    return _SUFFIX_PATTERNS[format_name].sub("", file_name) if format_name else file_name
