"""The choice of the score bins, and the passes over the jets that fill the histograms.

The edges are scores of the jets in memory, at and around the quantile of each cut. If those are all jets,
every cut is exactly the quantile. Otherwise it is the next edge, and its metrics are exact for that edge.
"""

from collections.abc import Callable, Iterable

import numpy as np
from scipy.special import expit

from unsculpt.core.weighted_stats import compute_stable_quantile
from unsculpt.evaluation.binning import Binning
from unsculpt.evaluation.histograms import CutHistograms
from unsculpt.evaluation.sample import EvaluationSample
from unsculpt.evaluation.scoring import ScoredJets, SignedScore

ATLAS_SIGNAL_EFFICIENCY = 0.5
BACKGROUND_LEVELS = expit(np.linspace(-8, 14, 221))
SIGNAL_LEVELS = np.union1d(np.linspace(0, 1, 65), ATLAS_SIGNAL_EFFICIENCY + np.linspace(-0.005, 0.005, 20))
# The distances of the edges from a cut, in standard errors of its rejection; they include -1, 0 and 1.
CUT_OFFSETS = np.linspace(-4, 4, 33)
# A bin is divided if a cut at its edge misses the pass rate by more than this fraction.
PASS_RATE_TOLERANCE = 0.01
DIVISION_COUNT = 256
MAX_REFINEMENT_COUNT = 2


def fill_histograms(
    sample: EvaluationSample,
    binning: Binning,
    scores: list[SignedScore],
    iterate_jets: Callable[[], Iterable[ScoredJets]] | None,
) -> dict[SignedScore, CutHistograms]:
    """Fill the histograms of `scores` with the chunks of `iterate_jets`, or else with `sample`."""
    histograms: dict[SignedScore, CutHistograms] = {}
    pending_edges = {score: _choose_edges(sample, score.compute_values(sample.jets)) for score in scores}
    for _ in range(1 + MAX_REFINEMENT_COUNT):
        histograms |= {score: CutHistograms(binning, edges) for score, edges in pending_edges.items()}
        for jets in iterate_jets() if iterate_jets else [sample.jets]:
            binned_jets = binning.bin_jets(jets)
            for score in pending_edges:
                histograms[score].add_jets(binned_jets, score.compute_values(jets))
        pending_edges = {
            score: edges
            for score in pending_edges
            if (edges := _refine_edges(sample, histograms[score])) is not None
        }
        if not (iterate_jets and pending_edges):
            break
    return histograms


def _choose_edges(sample: EvaluationSample, score: np.ndarray) -> np.ndarray:
    """Return sorted edges; the first bin holds only the unscored jets."""
    rejections = {*sample.rejections, sample.search_rejection}
    cut_levels = [sample.vary_rejection(rejection, CUT_OFFSETS) for rejection in rejections]
    masks_and_levels = [
        (sample.background_mask, np.concatenate([BACKGROUND_LEVELS, *cut_levels])),
        *((mask, SIGNAL_LEVELS) for mask in sample.signal_masks.values()),
    ]
    weights = sample.jets.weights
    quantiles = [
        compute_stable_quantile(score[mask], levels, weights[mask]) for mask, levels in masks_and_levels
    ]
    return np.unique(np.concatenate([[-np.inf], *quantiles]))


def _refine_edges(sample: EvaluationSample, histograms: CutHistograms) -> np.ndarray | None:
    """Divide the bins that are too wide for a working point, as in the far tail; None if none is."""
    background = histograms.scored_background
    total = background.weights.sum()
    new_edges = []
    for rejection in {*sample.working_points, sample.search_rejection}:
        cut = int(histograms.find_cuts(rejection))
        low, high = histograms.minima[cut], histograms.maxima[cut]
        excess = background.weights[: cut + 1].sum() - rejection * total
        # No edge can divide one jet, or tied jets.
        jet_weight = background.squares[cut] / (background.magnitudes[cut] or 1)
        if (
            excess > PASS_RATE_TOLERANCE * (1 - rejection) * total + jet_weight
            and -np.inf < low < high < np.inf
        ):
            spread_edges = np.geomspace if np.sign(low) == np.sign(high) else np.linspace
            new_edges.append(spread_edges(low, high, DIVISION_COUNT))
    return np.unique(np.concatenate([histograms.edges, *new_edges])) if new_edges else None
