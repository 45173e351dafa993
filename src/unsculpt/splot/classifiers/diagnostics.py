"""sWeighted ROC curves, and the comparison of reweighted simulation with its target."""

import numpy as np

from unsculpt.core.estimate import Estimate
from unsculpt.metrics.roc import sweighted_auc
from unsculpt.splot.classifiers.predictors import iterate_chunks
from unsculpt.splot.classifiers.results import FeatureComparison, Fractions, RocCurve

ROC_POINT_COUNT = 200
BIN_COUNT = 30
RANGE_QUANTILES = (0.005, 0.995)
RANGE_SAMPLE_SIZE = 2**16


def compute_roc_curve(scores: np.ndarray, sweights: np.ndarray, event_weights: np.ndarray) -> RocCurve:
    """Return the ROC curve of the component with `sweights` against the others; all have shape (N,).

    It is empty if either class has no positive sum of weights, as can happen in a few rows.
    """
    class_weights = np.array([sweights, event_weights - sweights], float)
    if (class_weights.sum(axis=1) <= 0).any():
        return RocCurve(np.empty(0), np.empty(0), Estimate(np.nan, np.nan))
    order = np.argsort(-scores)
    cuts = np.quantile(-scores, np.linspace(0, 1, ROC_POINT_COUNT), method="lower")
    pass_counts = np.append(0, np.searchsorted(-scores[order], cuts, side="right"))
    sums = np.pad(class_weights[:, order].cumsum(axis=1), ((0, 0), (1, 0)))
    efficiency, other_efficiency = sums[:, pass_counts] / sums[:, -1:]
    auc = sweighted_auc(scores, *class_weights)
    return RocCurve(efficiency, other_efficiency, Estimate(float(np.clip(auc.value, 0, 1)), auc.error))


def compare_feature(
    name: str,
    simulated_values: np.ndarray,
    old_weights: np.ndarray,
    new_weights: np.ndarray,
    target_values: np.ndarray,
    target_weights: np.ndarray,
) -> FeatureComparison:
    """Histogram one feature; a row whose weight is 0 may hold NaN."""
    edges = _choose_edges(simulated_values[old_weights != 0])
    target = _compute_fractions(target_values, target_weights, edges)
    before = _compute_fractions(simulated_values, old_weights, edges)
    after = _compute_fractions(simulated_values, new_weights, edges)
    chi2_values = (_compute_chi2_per_ndf(before, target), _compute_chi2_per_ndf(after, target))
    return FeatureComparison(name, edges, target, before, after, *chi2_values)


def _choose_edges(values: np.ndarray) -> np.ndarray:
    values = values[:: 1 + len(values) // RANGE_SAMPLE_SIZE].astype(float)
    low, high = np.quantile(values, RANGE_QUANTILES, method="nearest")
    if (values == values.round()).all():
        # Bins that hold unequal numbers of integers would show false structure.
        width = np.ceil((high - low + 1) / BIN_COUNT)
        return np.arange(low - 0.5, high + width, width)
    return np.histogram_bin_edges(values, BIN_COUNT, (low, high))


def _compute_fractions(values: np.ndarray, weights: np.ndarray, edges: np.ndarray) -> Fractions:
    sums, variances = np.zeros((2, len(edges) - 1))
    for chunk in iterate_chunks(len(values)):
        bin_indices = np.searchsorted(edges[1:-1], values[chunk], side="right")
        sums += np.bincount(bin_indices, weights[chunk], len(sums))
        variances += np.bincount(bin_indices, np.square(weights[chunk], dtype=float), len(sums))
    return Fractions(sums / sums.sum(), np.sqrt(variances) / sums.sum())


def _compute_chi2_per_ndf(first: Fractions, second: Fractions) -> float:
    variances = first.errors**2 + second.errors**2
    filled_mask = variances > 0
    chi2 = np.sum((first.values - second.values)[filled_mask] ** 2 / variances[filled_mask])
    return float(chi2 / max(filled_mask.sum() - 1, 1))
