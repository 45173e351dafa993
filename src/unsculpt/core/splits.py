"""Disjoint subsets of a sample: to train the tagger, to fit the decorrelators, and to test both."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import model_validator

from unsculpt.core.jets import CLASSES, Jets
from unsculpt.utils.options import Fraction, Options

SPLITS = ("train", "fit", "test")


class SplitOptions(Options):
    """Fractions of each class; the remainder is the test split, which the metrics and figures use."""

    qcd_train: Fraction = 0.15
    """Fraction of background jets that train the tagger."""
    qcd_fit: Fraction = 0.5
    """Fraction of background jets that fit the decorrelators."""
    top_train: Fraction = 0.6
    """Fraction of top jets that train the tagger."""
    vb_train: Fraction = 0.6
    """Fraction of W and Z jets that train the tagger."""
    signal_train: Fraction = 0.6
    """The same for each signal class of `samples` that is named neither top nor vb."""

    @staticmethod
    def get_signal_key(class_name: str) -> str:
        """Return the key of the training fraction of a signal class."""
        return f"{class_name}_train" if class_name in CLASSES[1:] else "signal_train"

    @model_validator(mode="after")
    def _check_test_fraction(self) -> Self:
        if self.qcd_train + self.qcd_fit >= 1:
            raise ValueError(
                f"qcd_train and qcd_fit must sum to less than 1, got {self.qcd_train:g} and {self.qcd_fit:g}"
            )
        return self


def hash_rows(columns: Sequence[np.ndarray], seed: int) -> np.ndarray:
    """Hash each row of `columns`, arrays of shape (N,), to a uniform number in [0, 1].

    A jet therefore keeps its split when files are added or reordered, and a copy of it in another file
    gets the same split.
    """
    state = np.full(len(columns[0]), seed, np.uint64)
    for column in columns:
        state = (state ^ column.astype(np.float32).view(np.uint32)) * np.uint64(0x9E3779B97F4A7C15)
        state ^= state >> np.uint64(32)
    return state / 2.0**64


def assign_splits(jets: Jets, label: int, class_name: str, options: SplitOptions, seed: int) -> np.ndarray:
    """Return the index in `SPLITS` of each of `jets`, whose class has `label` and `class_name`."""
    signal_fractions = (getattr(options, options.get_signal_key(class_name)), 0)
    fractions = signal_fractions if label else (options.qcd_train, options.qcd_fit)
    hashes = hash_rows((jets.pt, jets.eta, jets.mass), seed)
    return np.searchsorted(np.cumsum(fractions), hashes, side="right")
