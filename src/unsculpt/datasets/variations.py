"""Systematic variations: columns that are replaced by expressions, such as a shifted jet mass."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from unsculpt.datasets.row_blocks import RowBlock, Sentinels, format_column_key
from unsculpt.errors import InputError

_VARIATION_PATTERN = re.compile(r"\s*(\w+)\s*:([^=]+)=(?!=)(.+)", re.DOTALL | re.ASCII)


@dataclass(frozen=True)
class Variation:
    """A named set of replacements, all of which are computed from the stored values."""

    name: str
    expression_by_column: dict[str, str]

    @property
    def expressions(self) -> list[str]:
        """What a block must have been read with for `vary_block`."""
        return [*self.expression_by_column, *self.expression_by_column.values()]

    def vary_block(self, block: RowBlock, inputs: Sequence[str], sentinels: Sentinels) -> RowBlock:
        """Return `block` with the replaced columns, each of which one of `inputs` must read.

        A sentinel becomes NaN, since -1 times 1.02 would pass as a true value.
        """
        if not block.values:  # an empty tree without branches
            return block
        input_references = block.get_references(inputs)
        replacements = {}
        for column, expression in self.expression_by_column.items():
            references = block.get_references([column])
            is_column = block.expressions[column].is_column or re.fullmatch(
                r"(`.*`|[\w.]+)(\[\d+\])?", column
            )
            if not (is_column and references and references[0] in input_references):
                valid_columns = ", ".join(map(format_column_key, input_references))
                raise InputError(
                    f"--vary {self.name}: the column must be one of {valid_columns}, got {column!r}"
                )
            replacements[references[0]] = block.evaluate_masked([expression], sentinels)[0]
        return replace(block, values={**block.values, **replacements})


def parse_variations(entries: Sequence[str]) -> list[Variation]:
    """Parse entries of the form NAME:COLUMN=EXPR; those with the same name form one variation."""
    variations: dict[str, Variation] = {}
    for entry in entries:
        match = _VARIATION_PATTERN.fullmatch(entry)
        if not match:
            raise InputError(
                f"--vary takes NAME:COLUMN=EXPR with a name of letters and digits, got {entry!r}"
            )
        name, column, expression = map(str.strip, match.groups())
        replacements = variations.setdefault(name, Variation(name, {})).expression_by_column
        if column in replacements:
            raise InputError(f"--vary {name} replaces the column {column!r} twice")
        replacements[column] = expression
    return list(variations.values())
