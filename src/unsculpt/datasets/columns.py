"""Which columns of a table are the scores, the conditions, the weight and the label."""

import re
from typing import Self
from urllib.parse import quote, unquote

from pydantic import Field, model_validator

from unsculpt.io.expressions import split_name
from unsculpt.utils.options import Options

# The columns of the workflow's score tables that hold the conditions, whatever their names are.
STORED_CONDITIONS = ("mass", "pt")
# Of the columns in the workflow's score tables that hold further variables for the flatness test.
CHECK_COLUMN_PREFIX = "against:"


def format_check_column(name: str) -> str:
    """Return the column that stores the variable `name`; HDF5 would read an unquoted slash as a group."""
    return CHECK_COLUMN_PREFIX + quote(name, safe="")


def parse_check_column(column: str) -> str:
    """Invert `format_check_column`; any other column keeps its name."""
    is_stored = column.startswith(CHECK_COLUMN_PREFIX)
    return unquote(column.removeprefix(CHECK_COLUMN_PREFIX)) if is_stored else column


def format_flat_name(score: str) -> str:
    """Return the output column of `score`, with the characters that a ROOT branch cannot have replaced."""
    return re.sub(r"[^\w.]+", "_", split_name(score)[0]).strip("_") + "_flat"


class Columns(Options):
    """Each entry is a column or an expression; scores and conditions may be named, as `NAME=EXPR`."""

    # Models store these fields. The aliases are their stored keys, which never change.
    scores: tuple[str, ...] = Field(alias="scores", min_length=1)
    """One score, or one per class with the background first."""
    conditions: tuple[str, ...] = Field(alias="conditions", min_length=1, max_length=2)
    """The mass, and optionally the pT."""
    tie_key: str | None = Field(alias="tie_key", default=None)
    """A value that separates rows with equal rounded scores and conditions; by default the layout's phi."""
    weight: str | None = Field(alias="weight", default=None)
    """The event weight."""
    label: str | None = Field(alias="label", default=None)
    """The true class: 0 for background, and other integers for signals."""
    where: str | None = Field(alias="where", default=None)
    """The selection."""
    tree: str | None = Field(alias="tree", default=None)
    """The ROOT tree or HDF5 table, if the file has several."""

    @model_validator(mode="after")
    def _check_distinct_names(self) -> Self:
        for role, entries in (("scores", self.scores), ("conditions", self.conditions)):
            if len(set(map(format_flat_name, entries))) < len(entries):
                raise ValueError(f"two {role} have the same name in {list(entries)}; name them as NAME=EXPR")
        return self

    @property
    def score_names(self) -> list[str]:
        return [split_name(entry)[0] for entry in self.scores]

    @property
    def condition_names(self) -> list[str]:
        return [split_name(entry)[0] for entry in self.conditions]

    @property
    def condition_expressions(self) -> list[str]:
        return [split_name(entry)[1] for entry in self.conditions]

    @property
    def inputs(self) -> list[str]:
        """The expressions that a model takes: the scores, then the conditions."""
        return [split_name(entry)[1] for entry in (*self.scores, *self.conditions)]
