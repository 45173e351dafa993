"""The rows of an evaluation, before they are scored."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from unsculpt.evaluation.results import BlindWindow


@dataclass(frozen=True, kw_only=True)
class EvaluationInputs:
    """N selected rows of a test table; those with invalid scores or conditions fail every cut."""

    scores: np.ndarray  # (N, K)
    score_names: list[str]
    conditions: np.ndarray  # (N, C), mass first
    condition_names: list[str]
    weights: np.ndarray  # (N,)
    labels: np.ndarray  # (N,), 0 for background
    read_row_count: int  # before the selection
    tie_keys: np.ndarray | None = None  # (N,)
    # Each (N,): the variables that are not conditions, in which the cuts must be flat too.
    other_variables: dict[str, np.ndarray] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)  # by variable, where known
    blind_window: BlindWindow | None = None  # whose data the rows already lack


@dataclass(frozen=True)
class InputStream:
    """All rows of an evaluation whose `EvaluationInputs` are a uniform subsample of each class."""

    iterate_chunks: Callable[[], Iterable[EvaluationInputs]]
    row_counts: dict[float, int]  # by label
