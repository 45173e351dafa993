"""CSV files, as programs and spreadsheets save them."""

import csv
import gzip
import io
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from unsculpt.errors import InputError
from unsculpt.io.formats.base import AppendFunction, RawColumns, TableReader
from unsculpt.io.formats.csv_numbers import MISSING_MARKERS, NumberParser, has_decimal_commas, is_number
from unsculpt.io.locations import Location, Url, open_binary

DELIMITERS = ("\t", ";", "|", ",")
HEADER_SEARCH_LINE_COUNT = 200
BLOCK_BYTES = 2**22
TOTAL_ROW_LABELS = ("total", "totals", "total:", "sum", "grand total")


@dataclass(frozen=True)
class Header:
    """The column names of a CSV file, and where its data start."""

    names: list[str]
    delimiter: str
    line_count: int  # lines before the first data row
    numeric_cell_count: int = 0  # in the first data row
    has_decimal_commas: bool = False
    text_indices: frozenset[int] = frozenset()  # of the columns that hold text in the first data rows

    @property
    def nonempty_name_count(self) -> int:
        return sum(map(bool, self.names))


def _is_gzipped(path: Location) -> bool:
    return path.name.lower().endswith(".gz")


def _read_first_lines(path: Location) -> list[str]:
    with open_binary(path) as stream:
        decompressed: Any = gzip.open(stream) if _is_gzipped(path) else stream  # noqa: SIM115
        with io.TextIOWrapper(decompressed, encoding="utf-8-sig", errors="replace", newline="") as file:
            return list(islice(file, HEADER_SEARCH_LINE_COUNT))


def _parse_header(lines: list[str], delimiter: str) -> Header | None:
    """Return the header above the first row of numbers, or None if `delimiter` gives no such header."""
    reader = csv.reader(lines, delimiter=delimiter)
    candidates: list[Header] = []
    for row in reader:
        cells = [cell.strip() for cell in row]
        nonempty_count = sum(map(bool, cells))
        numeric_count = sum(map(is_number, cells))
        if not numeric_count:
            if nonempty_count:
                candidates.append(Header(cells, delimiter, reader.line_num))
            continue
        # A title or a note fills fewer cells than the column names do.
        header = max(
            (candidate for candidate in candidates if len(candidate.names) == len(cells)),
            key=lambda candidate: candidate.nonempty_name_count,
            default=None,
        )
        is_half_filled = 2 * nonempty_count > len(cells) - 2
        # An index column may have no name.
        if header and is_half_filled and nonempty_count <= header.nonempty_name_count + 1:
            # Rows between the names and the data, such as a row of units, belong to the header.
            return replace(header, line_count=candidates[-1].line_count, numeric_cell_count=numeric_count)
    is_header_only = candidates and not any(map(str.strip, lines[candidates[-1].line_count :]))
    return candidates[-1] if is_header_only else None


def _detect_header(path: Location) -> Header:
    """Return the header for the delimiter that splits the first data row into the most numbers."""
    lines = _read_first_lines(path)
    if any("\0" in line for line in lines):
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8")
    headers = [header for delimiter in DELIMITERS if (header := _parse_header(lines, delimiter))]
    if not headers:
        raise InputError(f"{path} has no row of column names followed by rows with the same number of cells")
    header = max(headers, key=lambda header: (header.numeric_cell_count, len(header.names)))
    data_rows = list(csv.reader(lines[header.line_count :], delimiter=header.delimiter))
    cells = (cell for row in data_rows for cell in row if "," in cell or "." in cell)
    text_indices = frozenset(
        index
        for row in data_rows
        if len(row) == len(header.names)
        for index, cell in enumerate(map(str.strip, row))
        if cell.lower() not in MISSING_MARKERS and not is_number(cell)
    )
    return replace(header, has_decimal_commas=has_decimal_commas(cells), text_indices=text_indices)


def _decode_cells(cells: pa.Array) -> np.ndarray:
    """Return the cells as UTF-8 bytes; the file need not be valid UTF-8."""
    return cells.cast(pa.binary()).to_numpy(zero_copy_only=False)


class Reader(TableReader):
    """A CSV file, whose cells are parsed as floats unless they are requested as text."""

    def __init__(self, path: Location) -> None:
        self.path = path
        self._header = _detect_header(path)
        # numpy.savetxt writes a comment character before the names.
        self._names = [self._header.names[0].lstrip("# "), *self._header.names[1:]]
        self.columns = {
            name: "text" if index in self._header.text_indices else "number"
            for index, name in enumerate(self._names)
            if name
        }

    def count_entries(self) -> int:
        return sum(len(self._clean_batch(batch)[0]) for batch in self._iterate_batches())

    def iterate_chunks(
        self, names: Sequence[str], chunk_size: int, text_names: Collection[str] = ()
    ) -> Iterator[RawColumns]:
        """Yield one chunk per `BLOCK_BYTES` of the file, since PyArrow cannot read a number of rows."""
        for name in names:
            if self._names.count(name) > 1:
                raise InputError(f"{self.path} has several columns named {name!r}")
        parsers = {
            name: _decode_cells
            if name in text_names
            else NumberParser(f"{self.path}, column {name!r}", self._header.has_decimal_commas).parse_cells
            for name in names
        }
        for batch in self._iterate_batches():
            cells = self._clean_batch(batch)
            yield {name: parse_cells(cells[self._names.index(name)]) for name, parse_cells in parsers.items()}
        yield {name: np.empty(0, object if name in text_names else float) for name in names}

    def close(self) -> None:
        """Do nothing: the file is open only during `iterate_chunks`."""

    def _iterate_batches(self) -> Iterator[pa.RecordBatch]:
        """Yield the data rows, with every cell as a string."""
        invalid_rows = []

        def handle_invalid_row(row: Any) -> str:
            is_blank = not row.text.strip(f" {self._header.delimiter}")
            if is_blank or row.text.startswith("#"):
                return "skip"
            invalid_rows.append(row)
            return "error"

        # The names in the file may be empty or repeated.
        keys = [str(index) for index in range(len(self._names))]
        read_options = pyarrow.csv.ReadOptions(
            use_threads=False, block_size=BLOCK_BYTES, skip_rows=self._header.line_count, column_names=keys
        )
        parse_options = pyarrow.csv.ParseOptions(
            delimiter=self._header.delimiter, newlines_in_values=True, invalid_row_handler=handle_invalid_row
        )
        convert_options = pyarrow.csv.ConvertOptions(
            check_utf8=False, column_types=dict.fromkeys(keys, pa.string())
        )
        source = open_binary(self.path) if isinstance(self.path, Url) else self.path
        try:
            with pa.input_stream(source, "gzip" if _is_gzipped(self.path) else None) as stream:
                yield from pyarrow.csv.open_csv(stream, read_options, parse_options, convert_options)
        except pa.ArrowInvalid as error:
            if invalid_rows:
                row = invalid_rows[0]
                raise InputError(
                    f"{self.path}: line {row.number} has {row.actual_columns} cells, but there are "
                    f"{row.expected_columns} column names: {row.text[:80]!r}"
                ) from None
            if "Empty CSV" not in str(error):
                raise

    def _clean_batch(self, batch: pa.RecordBatch) -> list[pa.Array]:
        """Return the trimmed cells of each column, without empty rows."""
        columns = [pc.ascii_trim_whitespace(column) for column in batch.columns]
        total_row_mask = pc.is_in(pc.ascii_lower(columns[0]), pa.array(TOTAL_ROW_LABELS))
        if pc.any(total_row_mask).as_py():
            raise InputError(f"{self.path} has a row of totals, which would be read as data; delete it")
        nonempty_mask = reduce(pc.or_, (pc.not_equal(column, "") for column in columns))
        return [column.filter(nonempty_mask) for column in columns]


@contextmanager
def open_writer(path: Path, compression: str | None = None) -> Iterator[AppendFunction]:
    """Yield a function that appends rows. Jagged columns get one row per jet and an `entry` index column."""
    with pa.output_stream(path, compression) as stream:
        entry_count = 0
        has_header = False

        def append_rows(columns: dict[str, np.ndarray], counts: np.ndarray | None) -> None:
            nonlocal entry_count, has_header
            if counts is not None:
                columns = {"entry": entry_count + np.repeat(np.arange(len(counts)), counts)} | columns
                entry_count += len(counts)
            options = pyarrow.csv.WriteOptions(include_header=not has_header)
            pyarrow.csv.write_csv(pa.table(columns), stream, options)
            has_header = True

        yield append_rows
