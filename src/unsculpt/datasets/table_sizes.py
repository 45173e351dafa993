"""The number of values that a job will read from users' tables, estimated without reading them."""

from collections.abc import Iterable, Sequence

from unsculpt.datasets.row_blocks import parse_block_expressions
from unsculpt.io.files import open_table
from unsculpt.io.rows import iterate_rows
from unsculpt.io.sources import Source

# The number of jets per entry is measured on this many entries at the start of each table.
SAMPLED_ENTRY_COUNT = 2000


def estimate_value_count(sources: Iterable[Source], expressions: Sequence[str], tree: str | None) -> int:
    """Return the rows of `sources`, before any selection, times the columns that `expressions` read."""
    value_count = 0.0
    for source in sources:
        with open_table(source, tree) as reader:
            entry_count = reader.count_entries()
            parsed = parse_block_expressions(reader, expressions)
            if not (entry_count and parsed):
                continue
            chunks = iterate_rows(reader, list(parsed.values()), SAMPLED_ENTRY_COUNT)
            chunk = next(chunk for chunk in chunks if chunk.entry_count)
            value_count += entry_count * len(chunk) / chunk.entry_count * len(chunk.values)
    return round(value_count)
