"""Flat scores that lie exactly on a cut. With several scores a cut is a surface, and these sample it.

A position is a discriminant's value on a scale on which its tails are nearly linear: its log-odds, unless it
is unbounded already. Arrays of scores have the K score columns on their last axis.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.special import expit, logit

from unsculpt.core.scores import Discriminant
from unsculpt.decorrelate.base import Decorrelator
from unsculpt.evaluation.sample import EvaluationSample
from unsculpt.evaluation.scoring import SignedScore

MAX_LOG_ODDS = 700
# A cut is represented by this fraction of the jets on its rarer side, but by no fewer than the minimum.
NEAREST_JET_FRACTION = 0.2
MIN_NEAREST_JET_COUNT = 200


def is_joint_map(decorrelator: Decorrelator[Any]) -> bool:
    """Return whether a flat discriminant depends on more than its raw version and the conditions."""
    pipeline = decorrelator.pipeline
    return decorrelator.options.joint and pipeline.score_count - pipeline.decoder.is_multiclass > 1


def convert_to_positions(values: np.ndarray, discriminant: Discriminant, score_kind: str) -> np.ndarray:
    """Convert results of `Discriminant.compute_values`."""
    if discriminant.kind == "column" and score_kind != "probability":
        return values
    with np.errstate(divide="ignore"):
        log_odds = logit(values.clip(0, 1)) if discriminant.kind == "column" else np.log(values.clip(min=0))
    return log_odds.clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)


def convert_from_positions(positions: np.ndarray, discriminant: Discriminant, score_kind: str) -> np.ndarray:
    """Return the values of the discriminant itself."""
    return positions if discriminant.kind == "column" and score_kind != "probability" else expit(positions)


def compute_positions(scores: np.ndarray, discriminant: Discriminant, score_kind: str) -> np.ndarray:
    values = discriminant.compute_values(scores.reshape(-1, scores.shape[-1]), score_kind)
    return convert_to_positions(values, discriminant, score_kind).reshape(scores.shape[:-1])


def compute_stacked_positions(
    stack: np.ndarray, scores: Sequence[SignedScore], score_kind: str
) -> np.ndarray:
    """Apply the discriminant of each of `scores` to its item of `stack`."""
    items = zip(stack, scores, strict=True)
    return np.array([compute_positions(item, score.discriminant, score_kind) for item, score in items])


def shift_points(points: np.ndarray, score: SignedScore, positions: np.ndarray | float) -> np.ndarray:
    """Return the flat `points` at `positions`, with the ratios between the other classes unchanged."""
    discriminant, kind = score.discriminant, score.score_kind
    shifted = points.copy()
    column = shifted[..., discriminant.column_index]
    if discriminant.kind == "column":
        column[...] = convert_from_positions(np.asarray(positions), discriminant, kind)
        return shifted
    distances = (positions - compute_positions(points, discriminant, kind)).clip(max=MAX_LOG_ODDS)
    if kind == "logit":
        column += distances
        return shifted
    column *= np.exp(distances)
    return shifted / shifted.sum(axis=-1, keepdims=True)


def find_boundary_points(
    sample: EvaluationSample, score: SignedScore, cuts: Sequence[float], point_count: int
) -> np.ndarray:
    """Return shape (cuts, point_count, K): points distributed as the background is on each cut.

    `cuts` holds values of `Discriminant.compute_values` of the flat `score`.
    """
    discriminant, kind = score.discriminant, score.score_kind
    flat_scores = sample.jets.scores["flat"][sample.background_mask]
    positions = compute_positions(flat_scores, discriminant, kind)
    results = []
    for cut in convert_to_positions(np.array(cuts), discriminant, kind):
        tail_count = min(np.count_nonzero(positions > cut), np.count_nonzero(positions <= cut))
        jet_count = min(max(int(NEAREST_JET_FRACTION * tail_count), MIN_NEAREST_JET_COUNT), len(positions))
        ranks = ((np.arange(point_count) + 0.5) / point_count * jet_count).astype(int)
        nearest_indices = np.argpartition(np.abs(positions - cut), jet_count - 1)[:jet_count]
        points = shift_points(flat_scores[nearest_indices], score, cut)
        results.append(points[_sort_along_main_axis(points, kind)[ranks]])
    return np.array(results)


def _sort_along_main_axis(points: np.ndarray, score_kind: str) -> np.ndarray:
    """Return the order along the first principal component, so that a few quantiles represent all points."""
    coordinates = np.log(points.clip(min=np.exp(-MAX_LOG_ODDS))) if score_kind == "probability" else points
    coordinates = np.nan_to_num(coordinates).clip(-1e100, 1e100)
    axis = np.linalg.svd(coordinates - coordinates.mean(axis=0), full_matrices=False).Vh[0]
    return np.argsort(coordinates @ axis * np.sign(axis[np.abs(axis).argmax()]))


def map_points(
    function: Callable[..., np.ndarray],
    points: np.ndarray,
    conditions: np.ndarray,
    replica_index: int | None = None,
) -> np.ndarray:
    """Apply a decorrelator's `function` to `points`, shape (..., P, K), at `conditions`, shape (P, C).

    Callers stack all discriminants and cuts, because a joint map's inverse has a large cost per call.
    """
    rows = points.reshape(-1, points.shape[-1])
    tiled_conditions = np.tile(conditions, (len(rows) // len(conditions), 1))
    return function(rows, tiled_conditions, replica_index=replica_index).reshape(points.shape)


def compute_replica_positions(
    decorrelator: Decorrelator[Any],
    scores: Sequence[SignedScore],
    raw_points: np.ndarray,
    conditions: np.ndarray,
) -> np.ndarray:
    """Return the flat positions of `raw_points` under the nominal map, and then under each replica.

    The first is the reference for the others: for a tied score it does not return exactly to the cut.
    """
    return np.array(
        [
            compute_stacked_positions(
                map_points(decorrelator.transform, raw_points, conditions, index),
                scores,
                scores[0].score_kind,
            )
            for index in (None, *range(decorrelator.replica_count))
        ]
    )
