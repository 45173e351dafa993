"""The separation of signal from background by one discriminant, overall and within mass bins.

A `score` has shape (N,), and holds the values of a `SignedScore` for the jets in memory.
"""

from collections.abc import Sequence

import numpy as np

from unsculpt.core.estimate import Estimate
from unsculpt.core.weighted_stats import compute_effective_size
from unsculpt.evaluation.cuts import compute_jsd_band, estimate_inverse_jsd
from unsculpt.evaluation.filling import ATLAS_SIGNAL_EFFICIENCY
from unsculpt.evaluation.histograms import CutHistograms
from unsculpt.evaluation.results import AtlasInverseJsd, MassBinAuc, MeanAuc, RocMetrics
from unsculpt.evaluation.sample import EvaluationSample
from unsculpt.metrics.roc import compute_auc_and_influence, estimate_binned_auc
from unsculpt.metrics.weight_sums import WeightSums, find_bin_indices

MIN_AUC_JET_COUNT = 30


def compute_sample_auc(
    sample: EvaluationSample, score: np.ndarray, signal_mask: np.ndarray, background_mask: np.ndarray
) -> float:
    """Return the AUC of the jets in `signal_mask` against those in `background_mask`."""
    weights = sample.scaled_weights
    return compute_auc_and_influence(score, weights * signal_mask, weights * background_mask)[0]


def _estimate_auc(
    sample: EvaluationSample, histograms: CutHistograms, score: np.ndarray, signal_name: str
) -> Estimate:
    """Estimate the AUC from the histograms, less the binning's error on the jets in memory."""
    auc = estimate_binned_auc(histograms.get_class_sums(signal_name), histograms.get_class_sums(None))
    masks = sample.signal_masks[signal_name], sample.jets.labels == 0
    bin_indices = np.searchsorted(histograms.edges, score)
    sums = (
        WeightSums.from_jets(bin_indices[mask], sample.jets.weights[mask], len(histograms.minima))
        for mask in masks
    )
    binning_error = estimate_binned_auc(*sums).value - compute_sample_auc(sample, score, *masks)
    return Estimate(auc.value - binning_error, auc.error)


def compute_roc_metrics(
    sample: EvaluationSample, histograms: CutHistograms, score: np.ndarray, signal_name: str
) -> RocMetrics:
    """Return one signal's AUC, and ATLAS's figures of merit at 50 % signal efficiency."""
    # If the quantile is among the unscored jets, no cut reaches that efficiency. Then no jet passes, which
    # leaves the figures undefined.
    cut = int(histograms.find_cuts(1 - ATLAS_SIGNAL_EFFICIENCY, signal_name)) or len(histograms.edges)
    total = histograms.sum_background(histograms.binning.mass_axis)
    passing = histograms.sum_background(histograms.binning.mass_axis, cut).weights
    efficiency = histograms.estimate_efficiency(None, cut)
    with np.errstate(divide="ignore", invalid="ignore"):
        rejection = Estimate(1 / efficiency.value, efficiency.error / efficiency.value**2)
    ideal_band = compute_jsd_band(sample, total, passing.sum() / total.weights.sum(), "atlas")
    return RocMetrics(
        auc=_estimate_auc(sample, histograms, score, signal_name),
        atlas_rejection=rejection,
        atlas_inverse_jsd=AtlasInverseJsd(
            *estimate_inverse_jsd(sample, total, passing, "atlas"), ideal=ideal_band
        ),
    )


def compute_mass_bin_aucs(
    sample: EvaluationSample,
    raw_score: np.ndarray,
    flat_score: np.ndarray | None,
    signal_mask: np.ndarray,
    background_mask: np.ndarray,
) -> list[MassBinAuc]:
    """Return the AUC within each mass bin that has enough scored jets in both masks."""
    jets = sample.jets
    jet_mask = (signal_mask | background_mask) & jets.scored_mask
    if window := sample.blind_window:
        # The signal must cover the same part of each bin as the background.
        blind_values = jets.variables[window.variable]
        jet_mask &= ~((window.low <= blind_values) & (blind_values <= window.high))
    bin_indices = find_bin_indices(sample.mass_edges[1:-1], jets.variables[sample.mass_name])
    bin_indices = np.where(jet_mask, bin_indices, -1).astype(np.int16)
    results = []
    for bin_index in range(sample.options.bins):
        jet_indices = np.flatnonzero(bin_indices == bin_index)
        signal_weights = sample.scaled_weights[jet_indices] * signal_mask[jet_indices]
        background_weights = sample.scaled_weights[jet_indices] * background_mask[jet_indices]
        if min(map(compute_effective_size, (signal_weights, background_weights))) < MIN_AUC_JET_COUNT:
            continue
        raw_auc, raw_influence = compute_auc_and_influence(
            raw_score[jet_indices], signal_weights, background_weights
        )
        flat = ratio = None
        if flat_score is not None:
            flat_auc, flat_influence = compute_auc_and_influence(
                flat_score[jet_indices], signal_weights, background_weights
            )
            flat = _to_estimate(flat_auc, flat_influence)
            if raw_auc > 0:
                # Both AUCs come from the same jets, so their errors largely cancel.
                ratio_influence = (flat_influence - flat_auc / raw_auc * raw_influence) / raw_auc
                ratio = _to_estimate(flat_auc / raw_auc, ratio_influence)
        raw = _to_estimate(raw_auc, raw_influence)
        results.append(MassBinAuc(bin_index, signal_weights.sum(), raw, flat, ratio))
    return results


def select_class_and_rest(sample: EvaluationSample, class_name: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the masks of the jets above and below a cut on a class's score; None is the background."""
    if class_name is None:
        return sample.jets.labels != 0, sample.jets.labels == 0
    return sample.signal_masks[class_name], ~sample.signal_masks[class_name]


def _to_estimate(value: float, influence: np.ndarray) -> Estimate:
    return Estimate(value, float(np.linalg.norm(influence)))


def average_mass_bin_aucs(bin_aucs: Sequence[MassBinAuc]) -> MeanAuc | None:
    """Average the AUCs with the signal's weight in each bin, and estimate the loss from decorrelation."""
    # The error of the loss requires the ratio, which is undefined where the raw AUC is not positive.
    bin_aucs = [auc for auc in bin_aucs if auc.ratio or not auc.flat]
    if not bin_aucs:
        return None
    signal_weights = [auc.signal_weight for auc in bin_aucs]
    fractions = np.array(signal_weights) / sum(signal_weights)
    raw_mean = float(fractions @ [auc.raw.value for auc in bin_aucs])
    if not bin_aucs[0].flat:
        return MeanAuc(raw_mean)
    flat_mean = float(fractions @ [auc.flat.value for auc in bin_aucs if auc.flat])
    loss_errors = fractions * [auc.ratio.error * auc.raw.value for auc in bin_aucs if auc.ratio]
    return MeanAuc(raw_mean, flat_mean, Estimate(raw_mean - flat_mean, float(np.linalg.norm(loss_errors))))
