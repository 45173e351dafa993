"""Conversion of scores to the coordinates in which they are transformed, and back.

K class probabilities have K - 1 degrees of freedom. The fast recipes use log(p_k / p_background), which are
unconstrained and are what analysts cut on. The published recipes and the models of formats 1 and 2 use the
log-odds of each signal class against all others. For two classes both are the same.
"""

from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from unsculpt.decorrelate.options import ScoreKind
from unsculpt.decorrelate.stored_module import StoredModule

OFFSET_QUANTILE = 1e-4
OFFSET_FACTOR = 0.05
MIN_OFFSET = 1e-30

# Part of the stored format: the outputs of stored models depend on these, so they must never change.
MAX_LOG_ODDS = 300.0
MAX_LOG_OVERLAP = 10
SATURATION_SHARPNESS = 8.0
LEADING_CLASS_SHARPNESS = 4


def _sum_other_classes(values: Tensor) -> Tensor:
    """Return for each class the sum over all others; subtracting from the total would lose precision."""
    return (1 - torch.eye(len(values), dtype=values.dtype, device=values.device)) @ values


def compute_log_odds(probabilities: Tensor) -> Tensor:
    """Return each signal class's log-odds against all others: shape (K - 1, N) from (K, N)."""
    others = probabilities[:1] if len(probabilities) == 2 else _sum_other_classes(probabilities)[1:]
    return (probabilities[1:] / others).log()


def compute_class_probabilities(log_odds: Tensor) -> Tensor:
    """Invert `compute_log_odds`, also where the implied signal probabilities sum to more than 1.

    Near and beyond that boundary the leading signal class keeps its log-odds and the others shrink
    smoothly, so the most signal-like jets keep their order and gain no ties.
    """
    log_odds = log_odds.clamp(-MAX_LOG_ODDS, MAX_LOG_ODDS)
    signal = log_odds.sigmoid()
    complement = (-log_odds).sigmoid()
    if len(log_odds) == 1:
        return torch.cat([complement, signal])
    # The overlap is the other signal classes' fraction of 1 - p; above 1 the background would be negative.
    log_overlap = (_sum_other_classes(signal) / complement).log()
    saturated = (
        logsigmoid(SATURATION_SHARPNESS * log_overlap.clamp(max=MAX_LOG_OVERLAP)) / SATURATION_SHARPNESS
    )
    leading_weights = (LEADING_CLASS_SHARPNESS * log_odds).softmax(dim=0)
    shrinkage = leading_weights + _sum_other_classes(leading_weights * (saturated - log_overlap).exp())
    background = -(leading_weights * complement * saturated.expm1()).sum(dim=0, keepdim=True)
    return torch.cat([background, signal * shrinkage])


def _normalize_ratios(log_ratios: Tensor) -> Tensor:
    """Return the probabilities, shape (K, N), whose ratios to the first have the logarithms `log_ratios`."""
    ratios = log_ratios.clamp(-MAX_LOG_ODDS, MAX_LOG_ODDS).exp()
    ratios = torch.cat([torch.ones_like(ratios[:1]), ratios])
    return ratios / ratios.sum(dim=0)


def _to_probabilities(scores: Tensor, kind: ScoreKind) -> Tensor:
    """Return one probability per class, shape (K, N); a single score gives two classes."""
    if kind == "logit":
        return scores.softmax(dim=0)
    scores = scores.clamp(0, 1)
    return torch.cat([1 - scores, scores]) if len(scores) == 1 else scores


class ScoreEncoder(StoredModule):
    """The map from scores, shape (K, N), to coordinates, shape (dimensions, N)."""

    stored_type = "Encoder"

    kind: ScoreKind
    # Shape (classes, 1), or empty if the scores already are coordinates. The offsets map exact zeros to
    # just beyond the smallest fitted values.
    probability_offsets: Tensor

    @classmethod
    def fit(cls, scores: Tensor, kind: ScoreKind) -> Self:
        if kind == "real" or (kind == "logit" and len(scores) == 1):
            return cls(kind, scores.new_empty(0, 1))
        quantiles = [
            np.quantile(probabilities[probabilities > 0], OFFSET_QUANTILE) if probabilities.any() else 0.0
            for probabilities in _to_probabilities(scores, kind).numpy()
        ]
        return cls(kind, (OFFSET_FACTOR * scores.new_tensor(quantiles)[:, None]).clamp(min=MIN_OFFSET))

    def forward(self, scores: Tensor) -> Tensor:
        if len(self.probability_offsets) == 0:
            return scores
        return self._encode_probabilities(_to_probabilities(scores, self.kind) + self.probability_offsets)

    def invert(self, coordinates: Tensor, score_count: int) -> Tensor:
        """Return `score_count` scores: probabilities that sum to 1, or for logits their logarithms."""
        if len(self.probability_offsets) == 0:
            return coordinates
        offsets = self.probability_offsets
        probabilities = (self._decode_probabilities(coordinates) * (1 + offsets.sum()) - offsets).clamp(0, 1)
        return (probabilities if self.kind == "probability" else probabilities.log())[-score_count:]

    def _encode_probabilities(self, probabilities: Tensor) -> Tensor:
        return compute_log_odds(probabilities)

    def _decode_probabilities(self, coordinates: Tensor) -> Tensor:
        signal = coordinates.sigmoid()
        return torch.cat([1 - signal.sum(dim=0, keepdim=True), signal])


class ScoreDecoder(StoredModule):
    """The map from coordinates, shape (dimensions, N), to scores of one kind, shape (K, N)."""

    stored_type = "Decoder"

    kind: ScoreKind
    is_multiclass: bool  # whether the scores have one column per class
    has_class_logits: bool = False  # whether the coordinates are one logit per class, as in the paper

    def forward(self, coordinates: Tensor) -> Tensor:
        if not self.is_multiclass:
            return coordinates.sigmoid() if self.kind == "probability" else coordinates
        if self.has_class_logits:
            probabilities = coordinates.softmax(dim=0)
        else:
            probabilities = compute_class_probabilities(coordinates).clamp(max=1)
        return probabilities if self.kind == "probability" else probabilities.log()

    def compute_log_ratios(self, scores: Tensor) -> Tensor:
        """Invert `forward`; for three or more classes, that holds only for a `RatioDecoder`."""
        if not self.is_multiclass:
            return scores.logit() if self.kind == "probability" else scores
        logits = scores.log() if self.kind == "probability" else scores
        return logits[1:] - logits[:1]


class RatioEncoder(ScoreEncoder):
    """The map from class scores to the logarithm of each signal class's ratio to the background."""

    stored_type = "RatioEncoder"

    def _encode_probabilities(self, probabilities: Tensor) -> Tensor:
        return (probabilities[1:] / probabilities[:1]).log()

    def _decode_probabilities(self, coordinates: Tensor) -> Tensor:
        return _normalize_ratios(coordinates)


class RatioDecoder(ScoreDecoder):
    """The inverse of `RatioEncoder`."""

    stored_type = "RatioDecoder"

    def forward(self, coordinates: Tensor) -> Tensor:
        probabilities = _normalize_ratios(coordinates)
        return probabilities if self.kind == "probability" else probabilities.log()
