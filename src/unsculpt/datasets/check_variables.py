"""The variables besides the conditions in which the flatness is checked."""

import re
from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from unsculpt.datasets.columns import Columns
from unsculpt.datasets.fit_suggestion import MASS_PATTERNS
from unsculpt.datasets.row_blocks import RowBlock, Sentinels, detect_sentinels, format_column_key
from unsculpt.io.expressions import ColumnReference, split_name
from unsculpt.utils.options import OptionError


class CheckVariable(NamedTuple):
    """The values of a variable, shape (N,) and NaN for a sentinel, and their unit if it is known."""

    values: np.ndarray
    unit: str | None


def find_mass_reference(block: RowBlock, condition_expressions: Sequence[str]) -> ColumnReference | None:
    """Return the mass column of conditions such as rho and pT, where rho reads the mass and pT's columns."""
    for rho, pt in permutations(condition_expressions, 2):
        rho_references, pt_references = block.get_references([rho]), block.get_references([pt])
        candidates = [reference for reference in rho_references if reference not in pt_references]
        if not set(pt_references) < set(rho_references):
            continue
        if len(candidates) == 1:
            return candidates[0]
        for pattern in MASS_PATTERNS:
            for reference in candidates:
                if re.fullmatch(pattern, reference.column):
                    return reference
    return None


def evaluate_check_variables(
    blocks: Sequence[RowBlock], columns: Columns, against: Sequence[str], sentinels: Sentinels | None = None
) -> dict[str, CheckVariable]:
    """Return the mass that the conditions imply, and each `EXPR` or `NAME=EXPR` of `against`, by name.

    `blocks` must hold the columns of `against`. A variable that repeats a condition is omitted.
    By default the `sentinels` are detected in `blocks`.
    """
    variables = {}
    expressions_by_name = dict(map(split_name, columns.conditions))
    reference = find_mass_reference(blocks[0], columns.condition_expressions)
    if reference and format_column_key(reference) not in expressions_by_name:
        # Its sentinels need no mask, since they make a condition NaN.
        values = np.concatenate([block.values[reference] for block in blocks], dtype=float)
        name = format_column_key(reference)
        variables[name] = CheckVariable(values, blocks[0].get_unit(name))
        expressions_by_name[name] = name
    for name, expression in map(split_name, against):
        if expression in expressions_by_name.values():
            continue
        if name in expressions_by_name:
            raise OptionError(
                "against", f"{name!r} already names {expressions_by_name[name]!r}; use another name"
            )
        expressions_by_name[name] = expression
        codes = detect_sentinels(blocks, [expression]) if sentinels is None else sentinels
        values = np.concatenate([block.evaluate_masked([expression], codes)[0] for block in blocks])
        variables[name] = CheckVariable(values, blocks[0].get_unit(expression))
    return variables
