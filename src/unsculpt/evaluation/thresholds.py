"""The cuts on flat scores, as thresholds on the raw discriminants that depend on the conditions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import logit

from unsculpt.core.weighted_stats import compute_balanced_points, compute_root_mean_square
from unsculpt.decorrelate.base import Decorrelator
from unsculpt.evaluation import boundary
from unsculpt.evaluation.results import CutMetrics, CutThreshold, ThresholdRange, Thresholds
from unsculpt.evaluation.sample import EvaluationSample
from unsculpt.evaluation.scoring import SignedScore

# By the number of conditions. The inverse of a joint map takes far longer.
GRID_SHAPES = {1: (200,), 2: (60, 11)}
JOINT_GRID_SHAPES = {1: (40,), 2: (20, 5)}
JOINT_POINT_COUNT = 9
# The ranks of the 16 %, 50 % and 84 % quantiles among those points.
QUANTILE_RANKS = [1, 4, 7]


def compute_thresholds(
    decorrelator: Decorrelator[Any],
    sample: EvaluationSample,
    scores: Sequence[SignedScore],
    cuts: Sequence[Sequence[CutMetrics]],
) -> list[Thresholds]:
    """Invert the working points among the `cuts` on each of the flat `scores`, over the conditions' ranges.

    A joint map has no single threshold. The result is then the median, and the spread, of the raw
    discriminant among the background jets that lie on the cut.
    """
    is_joint = boundary.is_joint_map(decorrelator)
    raw_kind = decorrelator.options.score_kind
    grid_shape = (JOINT_GRID_SHAPES if is_joint else GRID_SHAPES)[decorrelator.pipeline.condition_count]
    axes = {
        name: compute_balanced_points(
            sample.jets.variables[name][sample.background_mask].clip(*edges[[0, -1]]), point_count
        )
        for (name, edges), point_count in zip(sample.edges.items(), grid_shape, strict=False)
    }
    grid = np.stack(np.meshgrid(*axes.values(), indexing="ij"), axis=-1).reshape(-1, len(axes))
    points = np.array(
        [
            boundary.find_boundary_points(
                sample,
                score,
                [_get_value(cut, score) for cut in score_cuts if cut.spectrum],
                JOINT_POINT_COUNT if is_joint else 1,
            )
            for score, score_cuts in zip(scores, cuts, strict=True)
        ]
    )

    # The axes are the discriminant, the cut, the point on it, the grid, and the score column.
    flat_points = np.repeat(points[:, :, :, None], len(grid), axis=3)
    raw_points = boundary.map_points(decorrelator.inverse_transform, flat_points, grid)
    positions = boundary.compute_stacked_positions(raw_points, scores, raw_kind)
    indices = np.argsort(positions, axis=2)[:, :, QUANTILE_RANKS if is_joint else [0, 0, 0]]
    quantiles = np.take_along_axis(positions, indices, axis=2)
    bands = None
    if decorrelator.replica_count and not is_joint:
        bands = _compute_bands(decorrelator, scores, flat_points, grid)
    elif decorrelator.replica_count:
        flat_medians, raw_medians = (
            np.take_along_axis(stack, indices[:, :, 1:2, :, None], axis=2)
            for stack in (flat_points, raw_points)
        )
        bands = _compute_joint_bands(decorrelator, scores, flat_medians, raw_medians, grid)

    def build_threshold(score_index: int, cut_index: int) -> CutThreshold:
        def convert_positions(stack: np.ndarray) -> np.ndarray:
            discriminant = scores[score_index].discriminant
            values = boundary.convert_from_positions(stack[score_index, cut_index], discriminant, raw_kind)
            return values.reshape(-1, *grid_shape)

        low, median, high = convert_positions(quantiles)
        return CutThreshold(
            rejection=sample.working_points[cut_index],
            values=median,
            map_band=None if bands is None else ThresholdRange(*convert_positions(bands)),
            spread=ThresholdRange(low, high) if is_joint else None,
        )

    cut_indices = range(len(sample.working_points))
    return [
        Thresholds(
            axes, score_cuts[0].direction, [build_threshold(index, cut_index) for cut_index in cut_indices]
        )
        for index, score_cuts in enumerate(cuts)
    ]


def _get_value(cut: CutMetrics, score: SignedScore) -> float:
    """Return the printed cut as a result of `Discriminant.compute_values`."""
    if score.discriminant.kind == "column":
        return cut.cut
    if cut.odds_cut is not None:
        return cut.odds_cut
    return cut.cut / (1 - cut.cut) if cut.cut < 1 else np.inf


def _compute_bands(
    decorrelator: Decorrelator[Any], scores: Sequence[SignedScore], flat_points: np.ndarray, grid: np.ndarray
) -> np.ndarray:
    """Return the raw positions of the threshold less and plus the spread of the replicas' thresholds."""
    raw_kind = decorrelator.options.score_kind
    # All discriminants of such a map are of one kind.
    discriminant = scores[0].discriminant

    def compute_values(replica_index: int | None) -> np.ndarray:
        raw_points = boundary.map_points(decorrelator.inverse_transform, flat_points, grid, replica_index)
        positions = boundary.compute_stacked_positions(raw_points, scores, raw_kind)
        return boundary.convert_from_positions(positions, discriminant, raw_kind)

    nominal = compute_values(None)
    deviations = [compute_values(index) - nominal for index in range(decorrelator.replica_count)]
    errors = compute_root_mean_square(np.array(deviations))
    limits = np.concatenate([nominal - errors, nominal + errors], axis=2)
    is_fraction = discriminant.kind != "column" or raw_kind == "probability"
    return logit(limits.clip(0, 1)) if is_fraction else limits


def _compute_joint_bands(
    decorrelator: Decorrelator[Any],
    scores: Sequence[SignedScore],
    flat_points: np.ndarray,
    raw_points: np.ndarray,
    grid: np.ndarray,
) -> np.ndarray:
    """Return the raw positions of the cut moved down and up by the replicas' spread, in one inverse."""
    replica_positions = boundary.compute_replica_positions(decorrelator, scores, raw_points, grid)
    errors = compute_root_mean_square(replica_positions[1:] - replica_positions[0])
    cut_positions = boundary.compute_stacked_positions(flat_points, scores, scores[0].score_kind)
    limits = np.concatenate([cut_positions - errors, cut_positions + errors], axis=2)
    items = zip(np.repeat(flat_points, 2, axis=2), scores, limits, strict=True)
    shifted_points = np.array([boundary.shift_points(*item) for item in items])
    raw_limits = boundary.map_points(decorrelator.inverse_transform, shifted_points, grid)
    return np.sort(
        boundary.compute_stacked_positions(raw_limits, scores, decorrelator.options.score_kind), axis=2
    )
