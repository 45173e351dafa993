"""The metrics of a decorrelator's map: its displacement field, and whether it preserves order."""

from typing import Any

import numpy as np

from unsculpt.core.estimate import Estimate
from unsculpt.core.scores import list_discriminants
from unsculpt.decorrelate.base import Decorrelator
from unsculpt.evaluation.results import ChangeGrid, ChangeHistogram, OrderMetrics, TransportResult
from unsculpt.evaluation.sample import EvaluationSample
from unsculpt.metrics.displacement import (
    build_triangle_grid,
    compute_displacement,
    compute_displacement_change,
    find_crossing_arrows,
)
from unsculpt.metrics.monotonicity import compute_rank_correlation, estimate_reversed_fraction

W_MASS_GEV = 80.377
ORDER_MASS_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
ORDER_JET_COUNT = 1000
# The fine grid contains the grid of the arrows.
ARROW_STEP_COUNT = 16
FINE_STEP_COUNT = 64
DENSITY_BIN_COUNT = 32
# The density is that of this fraction of the background, nearest in the mass.
DENSITY_JET_FRACTION = 0.2
CHANGE_EDGES = np.logspace(-5, 0, 51)


def get_conditions(decorrelator: Decorrelator[Any], sample: EvaluationSample) -> np.ndarray:
    """Return those variables of `sample` that are the map's conditions, shape (N, C)."""
    return np.column_stack(list(sample.jets.variables.values())[: decorrelator.pipeline.condition_count])


def evaluate_order(
    decorrelator: Decorrelator[Any], sample: EvaluationSample, score_names: list[str]
) -> OrderMetrics:
    """Evaluate the map at five masses, on the unweighted jets of all classes that are nearest to each."""
    scores = sample.jets.scores["raw"]
    score_kind = decorrelator.options.score_kind
    decoder = decorrelator.pipeline.decoder
    has_classes = decoder.is_multiclass
    score_count = len(score_names)
    discriminants = list_discriminants(score_count, has_classes)
    conditions = get_conditions(decorrelator, sample)
    # An interpolated quantile could lie in a gap of the map.
    masses = np.quantile(conditions[sample.background_mask, 0], ORDER_MASS_QUANTILES, method="lower")
    scores, conditions = scores[sample.jets.scored_mask], conditions[sample.jets.scored_mask]
    jet_count = min(ORDER_JET_COUNT, len(scores))

    reversed_fractions = []
    rank_correlations = []
    for mass in masses:
        jet_indices = np.argpartition(np.abs(conditions[:, 0] - mass), jet_count - 1)[:jet_count]
        fixed_conditions = np.tile([mass, *np.median(conditions[jet_indices, 1:], axis=0)], (jet_count, 1))
        flat_scores = decorrelator.transform(scores[jet_indices], fixed_conditions)
        raw = np.array([item.compute_values(scores[jet_indices], score_kind) for item in discriminants])
        flat = np.array([item.compute_values(flat_scores, decoder.kind) for item in discriminants])
        rank_correlations.append(list(map(compute_rank_correlation, raw, flat)))
        if has_classes:
            raw = _to_log_odds(raw[1:score_count])
            flat = _to_log_odds(flat[1:score_count])
        reversed_fractions.append(estimate_reversed_fraction(raw, flat))

    fractions, errors = np.transpose(reversed_fractions)
    names = [discriminant.format_name(score_names) for discriminant in discriminants]
    return OrderMetrics(
        coordinates="log-odds of the signal classes" if has_classes else "the scores",
        masses=masses,
        reversed_pairs=Estimate(fractions.mean(), float(np.linalg.norm(errors)) / len(errors)),
        rank_correlation=dict(zip(names, np.mean(rank_correlations, axis=0), strict=True)),
    )


def _to_log_odds(odds: np.ndarray) -> np.ndarray:
    # The limits keep the log-odds of a probability of 0 or 1 finite.
    return np.log(odds.clip(1e-30, 1e30))


def evaluate_transport(
    decorrelator: Decorrelator[Any], sample: EvaluationSample, score_names: list[str], unit: str | None
) -> TransportResult | None:
    """Sample the displacement field of a map of three probabilities; return None for any other map.

    The conditions are the background's medians, but the mass is the W boson's if the map supports that.
    """
    has_three_classes = len(score_names) == 3 and decorrelator.pipeline.decoder.is_multiclass
    if not has_three_classes or decorrelator.options.score_kind != "probability":
        return None
    conditions = np.quantile(
        get_conditions(decorrelator, sample)[sample.background_mask], 0.5, 0, method="lower"
    )
    if unit == "GeV" and sample.mass_edges[0] < W_MASS_GEV < sample.mass_edges[-1]:
        w_conditions = np.array([W_MASS_GEV, *conditions[1:]])
        if np.isfinite(decorrelator.transform([[0.5, 0.3, 0.2]], w_conditions[None])).all():
            conditions = w_conditions

    def transform(probabilities: np.ndarray) -> np.ndarray:
        return decorrelator.transform(probabilities, np.tile(conditions, (len(probabilities), 1)))

    start = build_triangle_grid(ARROW_STEP_COUNT)
    end = start + compute_displacement(transform, start)
    fine_points = build_triangle_grid(FINE_STEP_COUNT)
    fine_changes = compute_displacement_change(transform, fine_points)
    counts = np.histogram(fine_changes.clip(CHANGE_EDGES[0], CHANGE_EDGES[-1]), CHANGE_EDGES)[0]
    return TransportResult(
        conditions=conditions,
        axes=score_names[1:],
        start=start,
        end=end,
        change=compute_displacement_change(transform, start),
        crossing=find_crossing_arrows(start, end),
        largest_change=fine_changes.max(),
        fine=ChangeGrid(fine_points.round(4).T, fine_changes.round(7)),
        histogram=ChangeHistogram(CHANGE_EDGES, counts, np.sqrt(counts)),
        density=_compute_density(sample, conditions[0]),
    )


def _compute_density(sample: EvaluationSample, mass: float) -> np.ndarray:
    """Return the fraction of the background near `mass` in bins of the two raw signal probabilities."""
    distances = np.abs(sample.jets.variables[sample.mass_name] - mass)
    max_distance = np.quantile(distances[sample.background_mask], DENSITY_JET_FRACTION)
    jet_mask = sample.background_mask & (distances <= max_distance)
    weights = sample.jets.weights[jet_mask]
    points = sample.jets.scores["raw"][jet_mask, 1:]
    counts = np.histogramdd(points, DENSITY_BIN_COUNT, [(0, 1), (0, 1)], weights=weights)[0]
    return (counts / weights.sum()).round(6)
