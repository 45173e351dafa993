"""Conversion of the arrays that users pass to a decorrelator, with checks that they belong together."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike

from unsculpt.decorrelate.options import MAX_CONDITION_COUNT, MAX_SCORE_COUNT, DecorrelatorOptions
from unsculpt.decorrelate.preprocessing.blinding import select_sidebands
from unsculpt.decorrelate.preprocessing.preparation import InputArrays, InputChunks
from unsculpt.errors import InputError
from unsculpt.utils.validation import as_columns, as_numbers, as_weights

# Each call is one pass over all jets. A chunk maps the names of `fit`'s arguments to arrays.
Chunks = Callable[[], Iterable[Mapping[str, ArrayLike | None]]]


def convert_arrays(
    options: DecorrelatorOptions, scores: ArrayLike, conditions: ArrayLike, **vectors: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray | None]]:
    """Convert the arrays to shape (N, columns), with the same N; each of `vectors` has one column."""
    scores = as_numbers(scores, "scores")
    max_score_count = MAX_SCORE_COUNT if options.joint else max((MAX_SCORE_COUNT, *scores.shape[1:]))
    score_rows = as_columns(scores, "scores", max_score_count)
    condition_rows = as_columns(conditions, "conditions", MAX_CONDITION_COUNT)
    columns = {name: None if item is None else as_columns(item, name, 1) for name, item in vectors.items()}
    for name, rows in ({"conditions": condition_rows} | columns).items():
        if rows is not None and len(rows) != len(score_rows):
            raise InputError(f"scores has {len(score_rows)} rows but {name} has {len(rows)}")
    return score_rows, condition_rows, list(columns.values())


def convert_fit_arrays(
    options: DecorrelatorOptions,
    scores: ArrayLike,
    conditions: ArrayLike,
    sample_weight: ArrayLike | None = None,
    tie_key: ArrayLike | None = None,
    blind_values: ArrayLike | None = None,
) -> InputArrays:
    """Return the rows that a fit may see: none of those in the option `blind_range`."""
    score_rows, condition_rows, (tie_keys, blind_rows) = convert_arrays(
        options, scores, conditions, tie_key=tie_key, blind_values=blind_values
    )
    options.check_applicable(score_rows.shape[1])
    weights = as_weights(sample_weight, len(score_rows), "scores")
    inputs = InputArrays(score_rows, condition_rows, weights, tie_keys, blind_rows)
    return select_sidebands(inputs, options.blind_range)


def convert_chunks(
    options: DecorrelatorOptions, chunks: Chunks, subsample: InputArrays, optional_keys: list[str]
) -> InputChunks:
    """Return `chunks` as `InputArrays`; each must have the columns and the `optional_keys` of `subsample`."""
    if not callable(chunks):
        raise InputError(
            f"chunks must be a function that starts a pass over the jets, got {type(chunks).__name__}"
        )
    if not options.can_stream(subsample.scores.shape[1]):
        raise InputError(
            "a published recipe, or a joint map of real features, takes no chunks; pass all jets"
        )
    expected_keys = {"scores", "conditions", *optional_keys}

    def iterate_chunks() -> Iterator[InputArrays]:
        for chunk in chunks():
            items = chunk.items() if isinstance(chunk, Mapping) else ()
            arrays = {key: array for key, array in items if array is not None}
            if arrays.keys() != expected_keys:
                raise InputError(
                    f"each chunk must be a mapping with keys {sorted(expected_keys)}, got {sorted(arrays)}"
                )
            inputs = convert_fit_arrays(options, **arrays)
            check_column_counts(
                inputs.scores, inputs.conditions, subsample.scores.shape[1], subsample.conditions.shape[1]
            )
            yield inputs

    return iterate_chunks


def check_column_counts(
    scores: np.ndarray,
    conditions: np.ndarray,
    score_count: int,
    condition_count: int,
    model_name: str = "the model",
) -> None:
    """Raise `InputError` unless the arrays, shape (N, columns), have the numbers of columns of the fit."""
    for name, array, count in (("scores", scores, score_count), ("conditions", conditions, condition_count)):
        if array.shape[1] != count:
            raise InputError(f"{name} has {array.shape[1]} columns, but {model_name} was fitted on {count}")
