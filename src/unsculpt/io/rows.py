"""Flattening of a table to rows: one per jet if its columns are jagged, else one per entry."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from unsculpt.errors import InputError
from unsculpt.io.expressions import ColumnReference, Expression, parse_expression
from unsculpt.io.formats.base import RawColumns, TableReader, read_chunks
from unsculpt.io.locations import Location

DEFAULT_CHUNK_SIZE = 2**19


@dataclass(frozen=True)
class Chunk:
    """Consecutive entries of a table as flat columns. Its length is the number of rows."""

    values: dict[ColumnReference, np.ndarray]  # per-entry values are repeated for each jet
    counts: np.ndarray | None  # jets in each entry; None if no column is jagged
    entry_count: int

    def __len__(self) -> int:
        return self.entry_count if self.counts is None else int(self.counts.sum())


def parse_expressions(reader: TableReader, sources: Sequence[str]) -> list[Expression]:
    """Parse `sources` against the columns of `reader`."""
    return [parse_expression(source, reader.columns, reader.path, reader.aliases) for source in sources]


def iterate_rows(
    reader: TableReader, expressions: Sequence[Expression], chunk_size: int = DEFAULT_CHUNK_SIZE
) -> Iterator[Chunk]:
    """Yield the columns that `expressions` reference, about `chunk_size` entries at a time."""
    references = list(
        dict.fromkeys(reference for expression in expressions for reference in expression.references)
    )
    if not references:
        raise InputError(f"the expression {expressions[0].source!r} uses no column of {reader.path}")
    names = list(dict.fromkeys(reference.column for reference in references))
    text_names = {reference.column for reference in references if reference.text is not None}
    for raw_columns in read_chunks(reader, names, chunk_size, text_names):
        yield _build_chunk(raw_columns, references, reader.path)


def _build_chunk(raw_columns: RawColumns, references: list[ColumnReference], path: Location) -> Chunk:
    values = {}
    jagged_counts = {}
    for reference in references:
        try:
            values[reference], counts = _flatten_column(raw_columns[reference.column], reference)
        except ValueError as error:
            raise InputError(f"{path}: column {reference.column!r} {error}") from None
        if counts is not None:
            jagged_counts[reference] = counts
    if not jagged_counts:
        return Chunk(values, None, len(raw_columns[references[0].column]))

    first_jagged, counts = next(iter(jagged_counts.items()))
    for reference in references:
        if reference not in jagged_counts:
            values[reference] = np.repeat(values[reference], counts)
        elif not np.array_equal(jagged_counts[reference], counts):
            raise InputError(
                f"{path}: {first_jagged.column!r} and {reference.column!r} are lists of different lengths, "
                "so they do not describe the same jets"
            )
    return Chunk(values, counts, len(counts))


def _flatten_column(array: Any, reference: ColumnReference) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the flat values, with NaN for missing ones, and the count per entry if the column is jagged."""
    item_index = reference.item_index
    if reference.text is not None:
        array = _compare_text(array, reference.text)
    elif _is_text(array):
        raise ValueError("must be numeric, got text; compare it, as in name == 'value'")
    if item_index is not None and array.ndim < 2:
        raise ValueError(f"has one value per entry, so it takes no index, got [{item_index}]")
    dimension_count = array.ndim if item_index is None else array.ndim - 1
    if dimension_count > 2:
        raise ValueError("contains lists of lists; select one item of each, as in name[0]")
    flatten_array = _flatten_numpy_array if isinstance(array, np.ndarray) else _flatten_awkward_array
    values, counts = flatten_array(array, item_index)
    if values.dtype.kind not in "fiub":
        raise ValueError(f"must be numeric, got {values.dtype}")
    if np.ma.is_masked(values):
        return np.ma.filled(values.astype(float), np.nan), counts
    return np.asarray(values), counts


def _is_text(array: Any) -> bool:
    if isinstance(array, np.ndarray):
        return array.dtype.kind in "SUO"
    form = array.layout.form
    while form.parameter("__array__") not in ("string", "bytestring"):
        if form.is_record or not hasattr(form, "content"):
            return False
        form = form.content
    return True


def _compare_text(array: Any, text: str) -> Any:
    """Return booleans in the shape of `array`; a missing string stays missing."""
    if not _is_text(array):
        if len(array):
            raise ValueError(f"must hold text to be compared with {text!r}, but it is numeric")
        return array
    if isinstance(array, np.ndarray):
        return array == (text if array.dtype.kind == "U" else text.encode())
    return array == text


def _flatten_numpy_array(array: np.ndarray, item_index: int | None) -> tuple[np.ndarray, np.ndarray | None]:
    if item_index is not None:
        if item_index >= array.shape[-1]:
            raise ValueError(f"has only {array.shape[-1]} items, got index {item_index}")
        array = array[..., item_index]
    counts = np.full(len(array), array.shape[1]) if array.ndim == 2 else None
    return array.ravel(), counts


def _flatten_awkward_array(array: Any, item_index: int | None) -> tuple[np.ndarray, np.ndarray | None]:
    import awkward as ak  # already loaded by the reader that created the array

    if ak.fields(array):
        raise ValueError("must be numeric, got records")
    if item_index is not None:
        array = ak.pad_none(array, item_index + 1, axis=-1, clip=True)[..., item_index]
    if array.ndim != 2:
        return ak.to_numpy(array), None
    return ak.to_numpy(ak.flatten(array)), ak.to_numpy(ak.fill_none(ak.num(array), 0))
