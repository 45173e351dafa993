"""Conversion of users' arrays, with checks of their type and shape."""

import numpy as np
from numpy.typing import ArrayLike

from unsculpt.errors import InputError


def as_numbers(values: ArrayLike, name: str) -> np.ndarray:
    """Convert `values` to a numeric array, without a copy where possible; masked entries become NaN."""
    try:
        array = np.asanyarray(values)
        if array.dtype.kind not in "fiubO":
            raise TypeError(f"got {array.dtype}")
        if array.dtype.kind == "O" or np.ma.is_masked(array):
            return np.ma.filled(array.astype(float), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of real numbers: {error}") from None
    return np.asarray(array)


def as_columns(values: ArrayLike, name: str, max_column_count: int) -> np.ndarray:
    """Convert `values` of shape (N,) or (N, K) to shape (N, K), with K at most `max_column_count`."""
    array = as_numbers(values, name)
    if array.ndim == 1:
        return array[:, None]
    if array.ndim != 2 or not 1 <= array.shape[1] <= max_column_count:
        matrix_shape = f" or (rows, up to {max_column_count} columns)" if max_column_count > 1 else ""
        raise InputError(f"{name} must have shape (rows,){matrix_shape}, got {array.shape}")
    return array


def as_vector(values: ArrayLike, name: str) -> np.ndarray:
    """Convert `values` of shape (N,) or (N, 1) to float64 of shape (N,)."""
    return as_columns(values, name, 1)[:, 0].astype(float, copy=False)


def as_weights(sample_weight: ArrayLike | None, row_count: int, array_name: str) -> np.ndarray:
    """Return one weight for each of the `row_count` rows of the array `array_name`; None gives ones."""
    if sample_weight is None:
        return np.ones(row_count)
    weights = as_vector(sample_weight, "sample_weight")
    if len(weights) != row_count:
        raise InputError(f"{array_name} has {row_count} rows but sample_weight has {len(weights)}")
    return weights
