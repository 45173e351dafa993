"""The nodes of correctionlib's JSON schema, and formulas for what its expressions lack.

A `transform` node replaces one input for the nodes inside it, and is the only way to name a value. So each
computation is a sequence of `Rewrite`s; those inside another's rule do not outlive it.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

Node = dict[str, Any]
NAN_FORMULA = "sqrt(-1-abs(x))"


class Rewrite(NamedTuple):
    """The replacement of one input by the value of `rule`."""

    input_name: str
    rule: Node


class FormulaTable:
    """The "generic_formulas" of one correction, which are parsed once however many nodes refer to them."""

    def __init__(self) -> None:
        self._indices: dict[tuple[str, ...], int] = {}

    def build_reference(
        self, expression: str, *variables: str, parameters: Iterable[float] = (), digit_count: int = 17
    ) -> Node:
        """Return a node like that of `build_formula`, with `parameters` rounded to `digit_count` digits."""
        index = self._indices.setdefault((expression, *variables), len(self._indices))
        rounded = [float(f"{value:.{digit_count}g}") for value in parameters]
        return {"nodetype": "formularef", "index": index, "parameters": rounded}

    def list_formulas(self) -> list[Node]:
        return [build_formula(*key) for key in self._indices]


def build_formula(expression: str, *variables: str, parameters: Iterable[float] | None = None) -> Node:
    """Return the node of `expression`, in which x, y and z are the inputs `variables`."""
    node = {"nodetype": "formula", "expression": expression, "parser": "TFormula", "variables": variables}
    return node if parameters is None else node | {"parameters": list(map(float, parameters))}


def build_rewrite(expression: str, *variables: str, parameters: Iterable[float] | None = None) -> Rewrite:
    """Return the replacement of the first of `variables` by `expression`."""
    return Rewrite(variables[0], build_formula(expression, *variables, parameters=parameters))


def apply_rewrites(rewrites: Sequence[Rewrite], node: Node) -> Node:
    """Return a node that evaluates `node` after `rewrites`, in their order."""
    for input_name, rule in reversed(rewrites):
        node = {"nodetype": "transform", "input": input_name, "rule": rule, "content": node}
    return node


def build_binning(
    input_name: str, edges: Sequence[float] | np.ndarray, content: list[Node], flow: Node | str = "clamp"
) -> Node:
    return {
        "nodetype": "binning",
        "input": input_name,
        "edges": list(map(float, edges)),
        "content": content,
        "flow": flow,
    }


def build_category(input_name: str, content: dict[str, Node]) -> Node:
    items = [{"key": key, "value": value} for key, value in content.items()]
    return {"nodetype": "category", "input": input_name, "content": items}


def build_correction(
    name: str, description: str, input_types: dict[str, str], formulas: FormulaTable, data: Node
) -> Node:
    return {
        "name": name,
        "description": description,
        "version": 1,
        "inputs": [{"name": key, "type": value} for key, value in input_types.items()],
        "output": {"name": name, "type": "real"},
        "generic_formulas": formulas.list_formulas(),
        "data": data,
    }


def format_literal(value: float) -> str:
    """Return `value` for an expression, where it is parsed exactly, unlike a JSON number."""
    return f"({float(value)!r})".replace("e+", "e")


def format_rounding(value: str, step: float = 1.0) -> str:
    """Return the expression of the multiple of `step`, a power of two, that is nearest to `value`."""
    # The sum has no bits below `step`, if |value| < 2**51 step.
    offset = format_literal(1.5 * 2**52 * step)
    return f"(({value}+{offset})-{offset})"


def format_floor(value: str) -> str:
    """Return the expression of floor(`value`), for a value in [0, 2**52) or a larger float32."""
    rounded = f"(({value}+{2**52})-{2**52})"
    return f"({rounded}-({rounded}>{value}))"
