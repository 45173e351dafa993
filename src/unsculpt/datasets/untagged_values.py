"""The values that a model's scores have for an untagged jet, according to the layouts of their columns."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from unsculpt.errors import InputError
from unsculpt.io.expressions import parse_expression
from unsculpt.io.layouts import load_layouts


def find_untagged_values(expressions: Sequence[str]) -> list[dict[int, float]]:
    """Return for each pattern of `zero_when_missing` the values of its `expressions`, by their index.

    Those read no other columns, and are finite when the columns of the pattern are all zero.
    """
    patterns = dict.fromkeys(
        pattern for layout in load_layouts().values() for pattern in layout.zero_when_missing
    )
    groups = []
    for pattern in patterns:
        values = {}
        for index, source in enumerate(expressions):
            columns = [
                name for name in re.findall(r"\w+", source) if re.fullmatch(pattern, name, re.IGNORECASE)
            ]
            with suppress(InputError):  # the expression reads other columns
                expression = parse_expression(source, columns, "the model")
                (value,) = expression(dict.fromkeys(expression.references, np.zeros(1)), 1)
                if columns and np.isfinite(value):
                    values[index] = float(value)
        if values:
            groups.append(values)
    return groups
