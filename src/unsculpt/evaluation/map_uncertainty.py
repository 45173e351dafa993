"""The change of the pass rates when a replica replaces the map.

Counting the jets that pass with each replica would repeat the whole evaluation, and would add the noise of
the few jets that cross a tight cut. Instead a fixed number of probes is placed on the nominal cut, at the
conditions of background jets. The distance by which a replica moves them gives the change of the pass rate.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import expit, logit

from unsculpt.core.weighted_stats import compute_equal_population_edges, compute_weighted_quantile
from unsculpt.decorrelate.base import Decorrelator
from unsculpt.evaluation import boundary
from unsculpt.evaluation.binning import Axis, Binning
from unsculpt.evaluation.histograms import CutHistograms
from unsculpt.evaluation.maps import get_conditions
from unsculpt.evaluation.sample import EvaluationSample
from unsculpt.evaluation.scoring import SignedScore

# By rejection and axis, shape (replicas, bins): the change of the pass rate over its mean; NaN if empty.
ReplicaDeviations = dict[float, dict[Axis, np.ndarray]]

PROBE_COUNT = 4096
JOINT_PROBE_COUNT = 1024  # the inverse of a joint map takes far longer
# Successive Fibonacci numbers, so that the probes of every bin cover the whole cut evenly.
BOUNDARY_POINT_STRIDE, BOUNDARY_POINT_COUNT = 144, 233
# The background's tail is tabulated at these distances from a cut, in log-odds of the pass rate.
# A probe in a saturated score can lie anywhere among the tied jets, far below the cut.
TAIL_OFFSETS = 0.7 * np.arange(-14, 11)
# If only one cut is flat, the tail differs between masses, and is tabulated in groups of the mass.
MAX_GROUP_COUNT = 20
PASSING_COUNT_PER_GROUP = 100


def compute_replica_deviations(
    decorrelator: Decorrelator[Any], sample: EvaluationSample, histograms: Mapping[SignedScore, CutHistograms]
) -> dict[SignedScore, ReplicaDeviations]:
    """Return the deviations at each tested cut on the flat scores of `histograms`; none without replicas."""
    if not decorrelator.replica_count:
        return {}
    scores = [score for score in histograms if score.version == "flat"]
    binning = histograms[scores[0]].binning
    probe_count = JOINT_PROBE_COUNT if boundary.is_joint_map(decorrelator) else PROBE_COUNT
    probe_rows, probe_weights = _select_probes(sample, binning, probe_count)
    conditions = get_conditions(decorrelator, sample)[probe_rows]
    points = []
    for score in scores:
        cut_indices = histograms[score].find_cuts(np.array(sample.tested_rejections))
        cuts = [score.direction * histograms[score].find_adjacent_scores(index)[0] for index in cut_indices]
        points.append(boundary.find_boundary_points(sample, score, cuts, BOUNDARY_POINT_COUNT))
    # The axes are the discriminant, the cut, the probe, and the score column.
    flat_points = np.array(points)[
        :, :, np.arange(probe_count) * BOUNDARY_POINT_STRIDE % BOUNDARY_POINT_COUNT
    ]
    raw_points = boundary.map_points(decorrelator.inverse_transform, flat_points, conditions)
    positions = boundary.compute_replica_positions(decorrelator, scores, raw_points, conditions)

    averaging_matrices = {}
    for axis in binning.inner_edges:
        bin_indices = binning.find_indices(axis, sample.jets, probe_rows)
        bin_weights = probe_weights[:, None] * (bin_indices[:, None] == np.arange(binning.count_bins(axis)))
        with np.errstate(invalid="ignore"):
            averaging_matrices[axis] = bin_weights / bin_weights.sum(axis=0)
    results: dict[SignedScore, ReplicaDeviations] = {score: {} for score in scores}
    for score_index, score in enumerate(scores):
        log_odds = _convert_to_log_odds(sample, score, positions[:, score_index], probe_rows)
        for cut_index, rejection in enumerate(sample.tested_rejections):
            shifts = np.nan_to_num(log_odds[1:, cut_index] - log_odds[0, cut_index])
            rates = expit(shifts - logit(rejection))
            deviations = rates / np.average(rates, axis=1, weights=probe_weights)[:, None] - 1
            results[score][rejection] = {
                axis: deviations @ matrix for axis, matrix in averaging_matrices.items()
            }
    return results


def _select_probes(
    sample: EvaluationSample, binning: Binning, probe_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Draw background rows so that every bin gets some; return them, and the weight that each stands for."""
    rows = np.flatnonzero(sample.background_mask & (sample.jets.weights != 0))
    rows = rows[np.argsort(sample.jets.variables[sample.mass_name][rows], kind="stable")]
    magnitudes = np.abs(sample.jets.weights[rows])
    densities = np.zeros(len(rows))
    for axis in binning.inner_edges:
        bin_indices = binning.find_indices(axis, sample.jets, rows)
        densities += 1 / np.bincount(bin_indices, magnitudes)[bin_indices]
    cumulative = np.cumsum(magnitudes * densities)
    indices = np.searchsorted(cumulative, cumulative[-1] * (np.arange(probe_count) + 0.5) / probe_count)
    return rows[indices], 1 / densities[indices]


def _convert_to_log_odds(
    sample: EvaluationSample, score: SignedScore, probe_positions: np.ndarray, probe_rows: np.ndarray
) -> np.ndarray:
    """Return the log-odds that a cut at `probe_positions`, shape (maps, cuts, probes), rejects background."""
    probe_positions = score.direction * probe_positions
    jet_positions = score.direction * boundary.compute_positions(
        sample.jets.scores["flat"], score.discriminant, score.score_kind
    )
    mass = sample.jets.variables[sample.mass_name]
    group_count = 1
    if sample.only_flat_rejection:
        passing_count = (1 - sample.only_flat_rejection) * sample.effective_count
        group_count = int(np.clip(passing_count / PASSING_COUNT_PER_GROUP, 1, MAX_GROUP_COUNT))
    group_indices = np.searchsorted(
        compute_equal_population_edges(mass[sample.background_mask], group_count), mass
    )
    knot_log_odds = logit(sample.tested_rejections)[:, None] + TAIL_OFFSETS
    log_odds = np.empty_like(probe_positions)
    for group_index in np.unique(group_indices[probe_rows]):
        jet_mask = sample.background_mask & (group_indices == group_index)
        knots = compute_weighted_quantile(
            jet_positions[jet_mask], expit(knot_log_odds), sample.jets.weights[jet_mask]
        )
        probe_mask = group_indices[probe_rows] == group_index
        for index, (cut_knots, cut_log_odds) in enumerate(zip(knots, knot_log_odds, strict=True)):
            log_odds[:, index, probe_mask] = np.interp(
                probe_positions[:, index, probe_mask], cut_knots, cut_log_odds
            )
    return log_odds
