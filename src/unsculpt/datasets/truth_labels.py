"""Which jets of a file belong to a class, by the user's expression or by the layout's truth labels."""

from pathlib import Path

import numpy as np

from unsculpt.datasets.constituents import JET_TREE, select_constituent_layout
from unsculpt.errors import InputError
from unsculpt.io.expressions import find_valid_expression, to_boolean
from unsculpt.io.files import open_table
from unsculpt.io.rows import iterate_rows, parse_expressions


def find_class_selection(path: Path, class_name: str, label: int) -> str | None:
    """Return the expression that selects a class in `path`; None if the file has no truth labels.

    A class that the layout does not know by name is its background for `label` 0, and else all other jets.
    """
    with open_table(path, preferred_tree=JET_TREE) as reader:
        layout, _ = select_constituent_layout(reader)
        candidates = layout.classes.get(class_name.lower(), ())
        if selection := find_valid_expression(candidates, reader.columns):
            return selection
        background = find_valid_expression(layout.background, reader.columns)
    return f"not ({background})" if background and label else background


def read_jet_mask(path: Path, selection: str) -> np.ndarray:
    """Return whether each jet of `read_jets` passes `selection`, shape (N,)."""
    with open_table(path, preferred_tree=JET_TREE) as reader:
        _, storage = select_constituent_layout(reader)
        # In a table of events, the jets' pT makes each row a jet.
        expressions = parse_expressions(reader, [selection, *filter(None, [storage.jet_pt])])
        masks = []
        for chunk in iterate_rows(reader, expressions):
            if chunk.counts is not None and not storage.jet_pt:
                raise InputError(
                    f"{path}: the selection {selection!r} must have one value per jet, got lists"
                )
            masks.append(to_boolean(expressions[0](chunk.values, len(chunk))))
    return np.concatenate(masks)
