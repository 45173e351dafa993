"""The expressions of the mass, pT and eta of the jets that a table's conditions describe."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from unsculpt.datasets.check_variables import find_mass_reference
from unsculpt.datasets.columns import Columns
from unsculpt.datasets.row_blocks import RowBlock
from unsculpt.io.expressions import ColumnReference, find_valid_expression, split_name
from unsculpt.io.files import open_table
from unsculpt.io.layouts import detect_layout
from unsculpt.io.rows import parse_expressions
from unsculpt.io.sources import Source

# A condition such as rho or log(pt), which a cut in GeV cannot apply to.
TRANSFORMED_PATTERN = r"(?i)rho|ρ|log|(?<![a-z])ln"  # noqa: RUF001
PT_PATTERN = r"(?i)(?<![a-z])pt|pt(?![a-z])"


class Kinematic(NamedTuple):
    """One variable of the jets."""

    expression: str
    operand: str  # the same, quoted or in parentheses for use inside another expression
    unit: str | None  # if the layout defines it


def find_kinematics(
    sources: Sequence[Source], columns: Columns, specified: Mapping[str, str]
) -> dict[str, Kinematic]:
    """Return those of "mass", "pt" and "eta" that are `specified`, or found in the first non-empty table.

    If the conditions are such as rho and pT, "implied_mass" is their mass column, whatever is `specified`.
    """
    for source in sources:
        with open_table(source, columns.tree) as reader:
            # An empty tree may have no branches.
            if reader.entry_count == 0:
                continue
            conditions = columns.condition_expressions
            expressions = [*conditions, *specified.values()]
            parsed = dict(zip(expressions, parse_expressions(reader, expressions), strict=True))
            block = RowBlock(reader.path, detect_layout(reader.columns), parsed, {}, 0, 0, None)
            detected = {
                name: candidates[0]
                if candidates[0] in conditions
                else find_valid_expression(candidates, reader.columns)
                for name, candidates in _list_candidates(block, columns).items()
            }
            kinematics = {}
            for name, expression in (detected | dict(specified)).items():
                if expression:
                    (item,) = parse_expressions(reader, [expression])
                    operand = _format_reference(item.references[0]) if item.is_column else f"({expression})"
                    kinematics[name] = Kinematic(expression, operand, block.get_unit(expression))
            return kinematics
    return {}


def _list_candidates(block: RowBlock, columns: Columns) -> dict[str, list[str]]:
    """Return the expressions that each variable can have, in order of preference."""
    conditions = columns.condition_expressions
    mass_reference = find_mass_reference(block, conditions)
    # Of FatJet_msoftdrop[0], the pT is FatJet_pt[0].
    references = [mass_reference] if mass_reference else block.get_references(conditions[:1])
    prefixes = [(re.sub(r"[^._/]*$", "", item.column), item.item_index) for item in references]
    candidates = {
        name: [_format_reference(ColumnReference(prefix + name, index)) for prefix, index in prefixes]
        or [name]
        for name in ("mass", "pt", "eta")
    }
    if block.layout and block.layout.pt and not any(prefix for prefix, _ in prefixes):
        candidates["pt"].append(split_name(block.layout.pt[0])[1])
    is_plain = [not re.search(TRANSFORMED_PATTERN, entry) for entry in columns.conditions]
    if mass_reference:
        candidates["mass"] = candidates["implied_mass"] = [_format_reference(mass_reference)]
    elif is_plain[0]:
        candidates["mass"] = conditions[:1]
    if len(conditions) > 1 and is_plain[1] and re.search(PT_PATTERN, columns.condition_names[1]):
        candidates["pt"] = conditions[1:]
    return candidates


def _format_reference(reference: ColumnReference) -> str:
    name = reference.column if re.fullmatch(r"(?!\d)[\w.]+", reference.column) else f"`{reference.column}`"
    return name if reference.item_index is None else f"{name}[{reference.item_index}]"
