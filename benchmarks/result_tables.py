"""Benchmark results as Markdown tables: each result is a dataclass, and each of its fields a column."""

from collections.abc import Sequence
from dataclasses import MISSING, field, fields, replace
from statistics import fmean
from typing import Any, TypeVar

from tabulate import tabulate

Result = TypeVar("Result")


def define_column(header: str, default: Any = MISSING, format_spec: str | None = None) -> Any:
    """Define a dataclass field with its table header, and optionally the format of its cells."""
    return field(default=default, metadata={"header": header, "format_spec": format_spec})


def average_results(results: Sequence[Result]) -> Result:
    """Average the float fields of the results of several seeds, and set `seed_count`."""
    means = {
        name: fmean(getattr(result, name) for result in results)
        for name, value in vars(results[0]).items()
        if isinstance(value, float)
    }
    return replace(results[0], **means, seed_count=len(results))


def _format_cell(value: Any, format_spec: str | None = None) -> str:
    """Format `value` with `format_spec`; by default, a float has three significant digits."""
    if format_spec:
        return format(value, format_spec)
    if not isinstance(value, float):
        return str(value)
    rounded = f"{value:.3g}"
    return f"{float(rounded):,.0f}" if value >= 100 else rounded


def _format_row(result: Any) -> dict[str, str]:
    """Return the cells by header. None gives no cell, and a dictionary gives one for each key."""
    cells = {}
    for column in fields(result):
        value = getattr(result, column.name)
        if isinstance(value, dict):
            cells |= {header: _format_cell(item) for header, item in value.items()}
        elif value is not None:
            cells[column.metadata["header"]] = _format_cell(value, column.metadata["format_spec"])
    return cells


def format_table(results: Sequence[Any]) -> str:
    """Format `results` as a Markdown table with one row each."""
    rows = [_format_row(result) for result in results]
    return tabulate(rows, headers="keys", tablefmt="github", disable_numparse=True)
