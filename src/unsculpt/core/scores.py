"""The discriminants that analysts cut on, and the directions of those cuts."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from unsculpt.errors import InputError

# The minimum number of background jets of a fit, for each coordinate that the map transforms.
MIN_JETS_PER_COORDINATE = 200


def is_multiclass(score_count: int, score_kind: str) -> bool:
    """Return whether the score columns are one probability or logit per class."""
    return score_count > 1 and score_kind != "real"


class Discriminant(NamedTuple):
    """A function of the score columns that analysts cut on.

    Without classes it is the column itself. For class k it is p_k / (p_k + p_others), where the others are
    either all other classes or the background alone.
    """

    column_index: int
    kind: Literal["column", "vs_rest", "vs_background"]

    def format_name(self, score_names: Sequence[str]) -> str:
        name = score_names[self.column_index]
        return format_ratio_name(name) if self.kind == "vs_background" else name

    def compute_values(self, scores: np.ndarray, score_kind: str) -> np.ndarray:
        """Return N values that order the rows of `scores`, shape (N, K), as the discriminant does.

        For a class these are the odds p_k / p_others, since fractions near 1 would be rounded to ties.
        """
        scores = np.asarray(scores, float)
        column = scores[:, self.column_index]
        if self.kind == "column":
            return column
        others = scores[:, :1] if self.kind == "vs_background" else np.delete(scores, self.column_index, 1)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            if score_kind == "logit":
                return 1 / np.exp(others - column[:, None]).sum(axis=1)
            denominator = others.sum(axis=1)
            # 0 / 0 is a valid jet of a third class, which passes no cut.
            return np.where((column == 0) & (denominator == 0), 0, column / np.abs(denominator))

    def convert_values(self, values: np.ndarray) -> np.ndarray:
        """Convert results of `compute_values` to the discriminant itself."""
        with np.errstate(divide="ignore", over="ignore"):
            return values if self.kind == "column" else 1 / (1 + 1 / np.abs(values.clip(min=0)))


def format_ratio_name(score_name: str) -> str:
    """Return the name of the discriminant p_k / (p_k + p_background) of the class score `score_name`."""
    return f"{score_name}_vs_background"


def list_discriminants(score_count: int, has_classes: bool) -> list[Discriminant]:
    """Return one discriminant for each column, followed by each signal class against the background."""
    if not has_classes:
        return [Discriminant(index, "column") for index in range(score_count)]
    # With two classes both kinds are the same function.
    ratio_indices = range(1, score_count) if score_count > 2 else ()
    return [
        *(Discriminant(index, "vs_rest") for index in range(score_count)),
        *(Discriminant(index, "vs_background") for index in ratio_indices),
    ]


def index_discriminants(score_names: Sequence[str], has_classes: bool) -> dict[str, Discriminant]:
    """Return `list_discriminants` by name; raise `InputError` if a score has the name of a ratio."""
    discriminants = {}
    for discriminant in list_discriminants(len(score_names), has_classes):
        name = discriminant.format_name(score_names)
        if name in discriminants:
            raise InputError(
                f"the score name {name!r} is reserved for a ratio to the background; rename it as NAME=EXPR"
            )
        discriminants[name] = discriminant
    return discriminants


def get_default_cut_directions(score_count: int, score_kind: str) -> np.ndarray:
    """Return 1 for each score whose signal lies above a cut, and -1 for the background class's."""
    return np.where((np.arange(score_count) == 0) & is_multiclass(score_count, score_kind), -1, 1)
