"""Users' tables, read once into a spool, for computations that pass over their rows several times."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from unsculpt.core.chunked_stats import add_value_counts
from unsculpt.core.sentinels import ValueCounts
from unsculpt.datasets.dataset_file import Role
from unsculpt.datasets.inputs import select_samples
from unsculpt.datasets.loader import Alignment, make_empty_selection_error, stream_rows
from unsculpt.datasets.row_blocks import RowBlock, Sentinels, detect_sentinels
from unsculpt.errors import InputError
from unsculpt.io.expressions import ColumnReference, to_boolean
from unsculpt.io.files import open_table
from unsculpt.io.rows import iterate_rows, parse_expressions
from unsculpt.io.sources import Source
from unsculpt.utils.array_spool import ArraySpool, SpooledArray, SpooledColumns

# The blocks of small files are joined up to this size, because each chunk of a pass has a fixed cost.
MIN_CHUNK_SIZE = 2**17
# Sentinels are detected in this many rows at each end of a column, of which one value holds only a part.
END_ROW_COUNT = 2**14
MAX_ROWS_PER_VALUE = 2**10


@dataclass(frozen=True)
class SpooledBlock:
    """One block of a table: its selected rows, and what an output with all its rows needs."""

    source: Source
    selected: RowBlock
    copied_columns: SpooledColumns[str]  # of all rows
    selection_mask: SpooledArray
    jet_counts: SpooledArray | None
    tree: str | None

    def read_alignment(self) -> Alignment:
        jet_counts = self.jet_counts.read() if self.jet_counts else None
        return Alignment(self.selection_mask.read(), jet_counts, self.tree)


class SpooledRows:
    """The columns of `variables` in the rows that pass `where`, and `copied_expressions` in all rows.

    The first variable must have one unit in all files. The other arguments are those of `load_rows`.
    """

    def __init__(
        self,
        spool: ArraySpool,
        sources: Sequence[Source],
        variables: Sequence[str],
        where: str | None,
        tree: str | None,
        weight: str | None,
        roles: Collection[Role] | None = None,
        copied_expressions: Mapping[str, str] | None = None,
    ) -> None:
        sources = select_samples(sources, roles)
        copied_expressions = copied_expressions or {}
        selection = where or "1"
        self.blocks: list[SpooledBlock] = []
        self.read_count = 0
        self._sentinels: dict[str, Sentinels] = {}
        expressions = [*variables, selection, *copied_expressions.values()]
        for block, source, alignment, _ in stream_rows(
            sources, expressions, None, tree, weight=weight, same_unit=variables[:1]
        ):
            is_first_block = not self.blocks or self.blocks[-1].source is not source
            if copied_expressions and is_first_block and alignment.jet_counts is not None:
                _check_jagged(source, tree, [*variables, selection, *block.weight_factors])
            selection_mask = to_boolean(block.evaluate_unmasked(selection))
            selected = block.select_rows(selection_mask, [*variables, *block.weight_factors])
            copied_columns = {
                name: block.evaluate_unmasked(text) for name, text in copied_expressions.items()
            }
            self.blocks.append(
                SpooledBlock(
                    source,
                    replace(selected, values=spool.store_columns(selected.values)),
                    spool.store_columns(copied_columns),
                    spool.store_array(selection_mask),
                    None if alignment.jet_counts is None else spool.store_array(alignment.jet_counts),
                    alignment.tree,
                )
            )
            self.read_count += block.row_count
        if not any(block.selected.row_count for block in self.blocks):
            raise make_empty_selection_error(sources, where, self.read_count)

    def evaluate_variable(self, block: SpooledBlock, variable: str) -> np.ndarray:
        """Evaluate `variable` on the selected rows of `block`, with NaN for the sentinels of all blocks."""
        if variable not in self._sentinels:
            self._sentinels[variable] = _detect_sentinels([item.selected for item in self.blocks], variable)
        return block.selected.evaluate_masked([variable], self._sentinels[variable])[0]

    def iterate_chunks(self, *variables: str) -> Iterator[tuple[np.ndarray, ...]]:
        """Yield each of `variables`, and then the weights, for consecutive selected rows."""
        parts = []
        row_count = 0
        for block in self.blocks:
            columns = [self.evaluate_variable(block, variable) for variable in variables]
            parts.append((*columns, block.selected.evaluate_weights()))
            row_count += block.selected.row_count
            if row_count >= MIN_CHUNK_SIZE or block is self.blocks[-1]:
                yield parts[0] if len(parts) == 1 else tuple(map(np.concatenate, zip(*parts, strict=True)))
                parts = []
                row_count = 0


def _check_jagged(source: Source, tree: str | None, expressions: Sequence[str]) -> None:
    """Raise `InputError` if only the copied columns are lists, since they would repeat each candidate."""
    with open_table(source, tree) as reader:
        chunk = next(iterate_rows(reader, parse_expressions(reader, expressions), chunk_size=1))
    if chunk.counts is None:
        raise InputError(
            f"{source}: a column of --keep is a list, but the mass is not; select one item, as in name[0]"
        )


def _detect_sentinels(blocks: Sequence[RowBlock], variable: str) -> Sentinels:
    """Apply `detect_sentinels` to the two ends of each column, which are all that it examines."""
    # The letter case of a column's name can differ between files.
    ends_by_references: dict[tuple[ColumnReference, ...], tuple[RowBlock, list[ValueCounts]]] = {}
    for block in blocks:
        references = tuple(block.get_references([variable]))
        empty_ends = [ValueCounts.from_column(np.empty(0))] * len(references)
        _, ends = ends_by_references.setdefault(references, (block, empty_ends))
        for index, reference in enumerate(references):
            ends[index] = _update_ends(ends[index], block.values[reference])
    reduced_blocks = [
        replace(
            block, values={key: end.values.repeat(end.counts) for key, end in zip(keys, ends, strict=True)}
        )
        for keys, (block, ends) in ends_by_references.items()
    ]
    return detect_sentinels(reduced_blocks, [variable])


def _update_ends(ends: ValueCounts, column: np.ndarray) -> ValueCounts:
    """Return the lowest and the highest `END_ROW_COUNT` rows of `ends` and `column` together."""
    if ends.counts.sum() >= 2 * END_ROW_COUNT:
        # Once both ends are full, few values reach them, so this saves most of the sorting.
        low_index, high_index = np.searchsorted(
            ends.counts.cumsum(), [END_ROW_COUNT, ends.counts.sum() - END_ROW_COUNT + 1]
        )
        column = column[(column <= ends.values[low_index]) | (column >= ends.values[high_index])]
    merged = add_value_counts(ends, column)
    counts = merged.counts.clip(max=MAX_ROWS_PER_VALUE)
    cumulative = counts.cumsum()
    end_mask = (cumulative - counts < END_ROW_COUNT) | (counts.sum() - cumulative < END_ROW_COUNT)
    return ValueCounts(merged.values, counts)[end_mask]
