"""The default tie key of some tables: the azimuth of the jets that the conditions describe."""

from collections.abc import Sequence

from unsculpt.datasets.columns import Columns
from unsculpt.io.expressions import find_valid_expression
from unsculpt.io.files import open_table
from unsculpt.io.formats.base import TableReader
from unsculpt.io.layouts import detect_layout
from unsculpt.io.rows import parse_expressions
from unsculpt.io.sources import Source

# A column of this name precedes the azimuth. The workflow's score tables hold their tie key in it.
TIE_KEY_COLUMN = "tie_key"


def find_default_tie_key(sources: Sequence[Source], columns: Columns) -> str | None:
    """Return the expression of the default tie key, if all `sources` have the same one."""
    tie_keys = set()
    for source in sources:
        with open_table(source, columns.tree) as reader:
            # An empty tree may have no branches.
            if reader.entry_count != 0:
                tie_keys.add(_find_tie_key(reader, columns))
    return tie_keys.pop() if len(tie_keys) == 1 else None


def _find_tie_key(reader: TableReader, columns: Columns) -> str | None:
    candidates = [TIE_KEY_COLUMN]
    if layout := detect_layout(reader.columns):
        for expression in parse_expressions(reader, columns.condition_expressions):
            for reference in expression.references:
                candidates += layout.list_phi_expressions(reference.column, reference.item_index)
    return find_valid_expression(candidates, reader.columns)
