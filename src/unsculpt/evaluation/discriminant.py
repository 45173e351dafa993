"""All metrics of one discriminant, raw and flat."""

import numpy as np

from unsculpt.core.weighted_stats import compute_weighted_quantile
from unsculpt.evaluation.cuts import evaluate_cuts
from unsculpt.evaluation.flatness import summarize_flatness
from unsculpt.evaluation.histograms import CutHistograms
from unsculpt.evaluation.map_uncertainty import ReplicaDeviations
from unsculpt.evaluation.results import DiscriminantResult, ScoreDistributions, ScoreHistogram, ScoreMetrics
from unsculpt.evaluation.sample import DEFAULT_RANGE_QUANTILES, EvaluationSample
from unsculpt.evaluation.scoring import SignedScore
from unsculpt.evaluation.searches import run_search
from unsculpt.evaluation.separation import (
    average_mass_bin_aucs,
    compute_mass_bin_aucs,
    compute_roc_metrics,
    select_class_and_rest,
)

SCORE_BIN_COUNT = 20


def evaluate_discriminant(
    sample: EvaluationSample,
    scores: list[SignedScore],
    histograms: dict[SignedScore, CutHistograms],
    all_deviations: dict[SignedScore, ReplicaDeviations],
    target_signals: list[str],
    fit_row_count: int | None,
) -> DiscriminantResult:
    """Evaluate `scores`: the raw version of a discriminant and, if there is a map, the flat one.

    `fit_row_count` is the number of jets that the map was fitted on.
    """
    values = {score.version: score.compute_values(sample.jets) for score in scores}

    def evaluate_version(score: SignedScore, map_row_count: int | None) -> ScoreMetrics:
        filled = histograms[score]
        deviations = all_deviations.get(score, {})
        cuts = evaluate_cuts(sample, score, filled, deviations)
        return ScoreMetrics(
            cuts=cuts,
            flatness=summarize_flatness(sample, filled, deviations, cuts, map_row_count),
            signals={
                name: compute_roc_metrics(sample, filled, values[score.version], name)
                for name in sample.signal_labels
            },
            distributions=_compute_score_distributions(
                sample, score.discriminant.convert_values(score.direction * values[score.version])
            ),
            search=run_search(sample, filled, deviations, target_signals),
        )

    bin_aucs = {
        name: compute_mass_bin_aucs(
            sample, values["raw"], values.get("flat"), sample.signal_masks[name], sample.background_mask
        )
        for name in target_signals
    }
    rest_aucs = None
    discriminant = scores[0].discriminant
    if discriminant.kind == "vs_rest" and len(sample.signal_masks) > 1:
        # A signal's score that no class is named after has every signal as its target.
        is_background = discriminant.column_index == 0
        if is_background or len(target_signals) == 1:
            masks = select_class_and_rest(sample, None if is_background else target_signals[0])
            rest_aucs = compute_mass_bin_aucs(sample, values["raw"], values.get("flat"), *masks)
    return DiscriminantResult(
        raw=evaluate_version(scores[0], None),
        flat=evaluate_version(scores[1], fit_row_count) if len(scores) > 1 else None,
        auc_against_mass=bin_aucs,
        auc_against_rest=rest_aucs,
        auc_kept={signal: average_mass_bin_aucs(aucs) for signal, aucs in bin_aucs.items()},
    )


def _compute_score_distributions(sample: EvaluationSample, score: np.ndarray) -> ScoreDistributions:
    """Return the background's normalized distribution of `score` in each quarter of the mass spectrum."""
    score = score[sample.background_mask]
    weights = sample.jets.weights[sample.background_mask]
    mass = sample.jets.variables[sample.mass_name][sample.background_mask]
    is_in_unit_interval = score.min() >= 0 and score.max() <= 1
    low, high = (0, 1) if is_in_unit_interval else np.quantile(score, DEFAULT_RANGE_QUANTILES)
    edges = np.linspace(low, high, SCORE_BIN_COUNT + 1)
    mass_quartiles = compute_weighted_quantile(mass, np.arange(1, 4) / 4, weights)
    quarter_indices = np.searchsorted(mass_quartiles, mass)

    histograms = []
    for quarter_index in range(4):
        jet_mask = quarter_indices == quarter_index
        normalized_weights = weights[jet_mask] / (weights[jet_mask].sum() or np.nan)
        # Unlike hist.Hist, np.histogram includes a score of exactly 1 and accepts the edges of a constant.
        fractions = np.histogram(score[jet_mask], edges, weights=normalized_weights)[0]
        variances = np.histogram(score[jet_mask], edges, weights=normalized_weights**2)[0]
        histograms.append(ScoreHistogram(fractions, np.sqrt(variances)))
    return ScoreDistributions(edges, mass_quartiles, histograms)
