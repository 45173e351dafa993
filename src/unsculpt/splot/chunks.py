"""Candidates in chunks. Arrays and files take the same form, so each computation is written once."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from unsculpt.errors import InputError
from unsculpt.utils.validation import as_vector, as_weights

CHUNK_SIZE = 2**18

# Each call starts a pass over all candidates. A chunk holds their masses, then a feature if the
# computation has one, and then their event weights; each has shape (N,).
Chunks = Callable[[], Iterable[tuple[np.ndarray, ...]]]


def split_into_chunks(*arrays: np.ndarray) -> Chunks:
    """Return views of `arrays`, which have one length, as chunks."""

    # Unlike a closure, a partial can be pickled.
    return partial(_iterate_views, arrays)


def _iterate_views(arrays: tuple[np.ndarray, ...]) -> Iterator[tuple[np.ndarray, ...]]:
    for start in range(0, len(arrays[0]), CHUNK_SIZE):
        yield tuple(array[start : start + CHUNK_SIZE] for array in arrays)


def validate_feature_arrays(
    mass: ArrayLike, feature: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Convert users' masses, feature and event weights to vectors of one length."""
    mass = as_vector(mass, "mass")
    feature = as_vector(feature, "feature")
    if len(feature) != len(mass):
        raise InputError(f"mass has {len(mass)} rows but feature has {len(feature)}")
    return mass, feature, as_weights(sample_weight, len(mass), "mass")
