"""The page on metrics.json, from the result dataclasses and the comments on their fields."""

import ast
import inspect
from collections.abc import Iterator
from textwrap import dedent
from typing import Any

from tabulate import tabulate

from unsculpt.core import verdict
from unsculpt.evaluation import results

CLASSES: dict[str, Any] = vars(verdict) | vars(results)
TYPE_NAMES = {
    "Any": "any",
    "bool": "boolean",
    "BoolArray": "list of booleans",
    "Float": "number",
    "float": "number",
    "FloatArray": "list of numbers",
    "int": "integer",
    "IntArray": "list of integers",
    "JsonEstimate": "`value` and `error`",
    "None": "null",
    "str": "string",
}
INTRODUCTION = """\
`unsculpt evaluate` writes one [DecorrelatorResult](#decorrelatorresult); without a model it has only the keys
up to `blind_window`. The workflow's `results/metrics.json` holds one under `decorrelators.<name>`.
[Results](results.md#metrics) defines the metrics.

A number that is not defined is `null`, and an optional key may be absent. B is the number of bins, and a
shape such as (B,) is that of a nested list. For example, the flat cuts on the score `p_vb` are the list
`discriminants.p_vb.flat.cuts`, and its verdict is `discriminants.p_vb.flat.flatness.is_flat`."""


def format_type(node: ast.expr, pending_names: list[str]) -> str:
    """Describe an annotation in JSON's terms, and append the dataclasses that it names to `pending_names`."""
    if isinstance(node, ast.BinOp):
        return f"{format_type(node.left, pending_names)} or {format_type(node.right, pending_names)}"
    if isinstance(node, ast.Subscript):
        items = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        container = ast.unparse(node.value)
        if container == "Literal":
            return " or ".join(f"`{ast.literal_eval(item)}`" for item in items)
        template = {"Omittable": "{}, optional", "dict": "{} by name"}.get(container, "list of {}")
        return template.format(format_type(items[-1], pending_names))
    name = ast.unparse(node)
    if name in TYPE_NAMES:
        return TYPE_NAMES[name]
    if name not in pending_names:
        pending_names.append(name)
    return f"[{name}](#{name.lower()})"


def list_fields(result_class: type, pending_names: list[str]) -> Iterator[tuple[str, str, str]]:
    """Yield the key, the type and the comment of each field, inherited ones first."""
    for base in reversed(result_class.__mro__[:-1]):
        source = dedent(inspect.getsource(base))
        lines = source.splitlines()
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.AnnAssign):
                previous_line = lines[node.lineno - 2].strip()
                comment = lines[node.lineno - 1].partition("  # ")[2]
                if previous_line.startswith("# "):
                    comment = previous_line[2:].removesuffix(".")
                comment = comment[:1].upper() + comment[1:].replace("None", "null")
                yield f"`{ast.unparse(node.target)}`", format_type(node.annotation, pending_names), comment


def format_metrics_page() -> Iterator[str]:
    yield "# Schema of metrics.json"
    yield INTRODUCTION
    names = ["DecorrelatorResult"]
    for name in names:  # grows while it is read
        yield f"## {name}"
        yield inspect.getdoc(CLASSES[name]) or ""
        rows = list(list_fields(CLASSES[name], names))
        yield tabulate(rows, ["Key", "Type", "Meaning"], "github")
