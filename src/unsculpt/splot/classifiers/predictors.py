"""Trained models as plain arrays, which are evaluated, stored and exported without their training library.

A predictor for K classes returns K - 1 logits: the log-odds of each class against the last one.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import softmax

CHUNK_SIZE = 2**14
SCALER_SAMPLE_SIZE = 2**16
NORMAL_INTERQUARTILE_RANGE = 1.349
# Part of the stored format: the outputs of stored models depend on these, so they must never change.
NEGATIVE_SLOPE = 0.05
LINEAR_RANGE = 2.0  # in standard deviations; beyond it a scaled feature grows logarithmically


def iterate_chunks(row_count: int, chunk_size: int = CHUNK_SIZE) -> Iterator[slice]:
    """Yield consecutive slices that cover `row_count` rows."""
    for start in range(0, row_count, chunk_size):
        yield slice(start, start + chunk_size)


def to_probabilities(logits: np.ndarray) -> np.ndarray:
    """Convert `logits`, shape (N, K - 1), to the probabilities of all classes, shape (N, K)."""
    # NumPy reduces far faster over the first axis of a narrow array.
    rows = np.zeros((logits.shape[1] + 1, len(logits)))
    rows[:-1] = logits.T
    return softmax(rows, axis=0).T


@dataclass(frozen=True)
class FeatureScaler:
    """A robust standardization that compresses long tails, such as those of a pT or an impact parameter."""

    center: np.ndarray  # (F,)
    scale: np.ndarray  # (F,)

    @classmethod
    def fit(cls, features: np.ndarray) -> Self:
        """Take the median and the interquartile range of each column of `features`, shape (N, F)."""
        features = features.astype(float)
        lower, median, upper = np.quantile(features, [0.25, 0.5, 0.75], axis=0)
        # The quartiles of a flag or of a mostly constant feature coincide.
        deviation = np.where(
            upper > lower, (upper - lower) / NORMAL_INTERQUARTILE_RANGE, features.std(axis=0)
        )
        return cls(median, LINEAR_RANGE * np.where(deviation > 0, deviation, 1))

    def transform(self, features: np.ndarray) -> np.ndarray:
        """Return the network's float32 inputs, shape (N, F)."""
        return LINEAR_RANGE * np.arcsinh(((features - self.center) / self.scale).astype(np.float32))


@dataclass(frozen=True)
class Predictor(ABC):
    """A function from features to logits."""

    offset: np.ndarray  # (K - 1,), added to the logits

    @property
    def accepts_nan(self) -> bool:
        """Whether a feature may be NaN or infinite."""
        return False

    def predict_logits(self, features: np.ndarray, row_indices: np.ndarray | None = None) -> np.ndarray:
        """Return the logits, shape (N, K - 1), of `features`, shape (N, F), or of its `row_indices`."""
        logits = np.empty((len(features if row_indices is None else row_indices), len(self.offset)))
        for chunk in iterate_chunks(len(logits)):
            rows = features[chunk] if row_indices is None else features[row_indices[chunk]]
            logits[chunk] = self._evaluate_chunk(rows) + self.offset
        return logits

    def shift_logits(self, shift: float) -> Self:
        """Return a predictor whose logits are larger by `shift`."""
        return replace(self, offset=self.offset + shift)

    @abstractmethod
    def _evaluate_chunk(self, features: np.ndarray) -> np.ndarray:
        """Return the logits without `offset`."""


@dataclass(frozen=True)
class NetworkPredictor(Predictor):
    """A multilayer perceptron with leaky ReLUs."""

    scaler: FeatureScaler
    weights: list[np.ndarray]  # (outputs, inputs) for each layer
    biases: list[np.ndarray]  # (outputs,) for each layer

    def _evaluate_chunk(self, features: np.ndarray) -> np.ndarray:
        # In single precision, a row's result would depend on the other rows of its chunk.
        values = self.scaler.transform(features).astype(float)
        for layer_index, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if layer_index:
                np.maximum(values, NEGATIVE_SLOPE * values, out=values)
            values = values @ weight.T
            values += bias
        return values


@dataclass(frozen=True)
class TreePredictor(Predictor):
    """A sum of T oblivious trees of depth D: all nodes at one depth of a tree make the same comparison.

    Bit d of a leaf's index is set if the feature exceeds the threshold at depth d, which NaN never does.
    """

    feature_indices: np.ndarray  # (T, D)
    thresholds: np.ndarray  # (T, D), float32
    leaf_values: np.ndarray  # (T, 2^D)
    logit_indices: np.ndarray  # (T,), the logit to which each tree adds

    @property
    def accepts_nan(self) -> bool:
        return True

    def iterate_tree_outputs(self, features: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each tree's logit index and its output, shape (N,), for `features`, shape (N, F)."""
        columns = np.ascontiguousarray(features.T, np.float32)
        bit_values = 2 ** np.arange(self.thresholds.shape[1], dtype=np.uint8)[:, None]
        for tree_index, logit_index in enumerate(self.logit_indices):
            bits = columns[self.feature_indices[tree_index]] > self.thresholds[tree_index, :, None]
            yield logit_index, self.leaf_values[tree_index].take((bits * bit_values).sum(0, dtype=np.uint8))

    def _evaluate_chunk(self, features: np.ndarray) -> np.ndarray:
        logits = np.zeros((len(self.offset), len(features)))
        for logit_index, outputs in self.iterate_tree_outputs(features):
            logits[logit_index] += outputs
        return logits.T


@dataclass(frozen=True)
class SplineBasis:
    """M piecewise linear functions of each of F features, which are constant beyond the outer knots."""

    starts: np.ndarray  # (F, S), the first knot of each of S segments
    widths: np.ndarray  # (F, S)
    increments: np.ndarray  # (F, M, S), the change of each function over each segment
    intercepts: np.ndarray  # (F, M), each function at the first knot

    def evaluate_functions(self, features: np.ndarray) -> np.ndarray:
        """Return the float32 functions, shape (F, M, N), of `features`, shape (N, F)."""
        functions = np.empty((*self.intercepts.shape, len(features)), np.float32)
        for index, column in enumerate(features.T):
            # Subtracting the first knot keeps single precision for a feature with a large offset.
            origin = self.starts[index, 0]
            starts = (self.starts[index, :, None] - origin).astype(np.float32)
            ramps = (column - origin).astype(np.float32) - starts
            ramps /= self.widths[index, :, None].astype(np.float32)
            functions[index] = self.increments[index] @ ramps.clip(0, 1, out=ramps)
        functions += self.intercepts[:, :, None]
        return functions


@dataclass(frozen=True)
class SplinePredictor(Predictor):
    """One logit: a smooth function of each feature, plus one of each pair of features."""

    basis: SplineBasis
    coefficients: np.ndarray  # (F, M)
    pair_coefficients: np.ndarray  # (F, I, F, I), for products of the first I functions of two features

    def combine_functions(self, functions: np.ndarray) -> np.ndarray:
        """Return the logits without `offset`, shape (N,), for the result of `basis.evaluate_functions`."""
        row_count = functions.shape[-1]
        factors = functions[:, : self.pair_coefficients.shape[1]].reshape(-1, row_count)
        pair_terms = np.einsum(
            "in,in->n", factors, self.pair_coefficients.reshape(len(factors), -1) @ factors
        )
        return self.coefficients.ravel() @ functions.reshape(-1, row_count) + pair_terms

    def _evaluate_chunk(self, features: np.ndarray) -> np.ndarray:
        return self.combine_functions(self.basis.evaluate_functions(features))[:, None]


@dataclass(frozen=True)
class SumPredictor(Predictor):
    """The sum of the logits of several predictors."""

    terms: list[Predictor]

    def _evaluate_chunk(self, features: np.ndarray) -> np.ndarray:
        return np.sum([term.predict_logits(features) for term in self.terms], axis=0)


@dataclass(frozen=True)
class CappedPredictor(Predictor):
    """The logits of another predictor, up to a maximum."""

    term: Predictor
    max_logits: np.ndarray  # (K - 1,)

    def _evaluate_chunk(self, features: np.ndarray) -> np.ndarray:
        return np.minimum(self.term.predict_logits(features), self.max_logits)
