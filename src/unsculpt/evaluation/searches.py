"""The result of a resonance search after a cut on one discriminant."""

from dataclasses import replace

import numpy as np

from unsculpt.core.weighted_stats import compute_root_mean_square
from unsculpt.evaluation.histograms import CutHistograms
from unsculpt.evaluation.map_uncertainty import ReplicaDeviations
from unsculpt.evaluation.results import BumpScan, InjectionScan, SearchResult
from unsculpt.evaluation.sample import EvaluationSample
from unsculpt.metrics.bump_hunt import BumpHunt


def run_search(
    sample: EvaluationSample,
    histograms: CutHistograms,
    deviations: ReplicaDeviations,
    signal_names: list[str],
) -> SearchResult | None:
    """Scan the passing background for a bump, alone and with each signal injected; None for too few jets."""
    rejection = sample.search_rejection
    mass_axis = histograms.binning.mass_axis
    total = histograms.sum_background(mass_axis)
    template = np.where(_find_blinded_bins(sample), 0, total.weights)
    hunt = BumpHunt.from_spectrum(sample.mass_edges, template, total.squares, 1 - rejection)
    if hunt is None or not hunt.scan_mask.any():
        return None
    cut = int(histograms.find_cuts(rejection))
    background = histograms.sum_background(mass_axis, cut).weights

    spurious = _scan_spectrum(hunt, background)
    if rejection in deviations:
        # Each replica's expected spectrum, without the fluctuations of these jets.
        spectra = (1 - rejection) * template * (1 + np.nan_to_num(deviations[rejection][mass_axis]))
        pulls = np.array([hunt.scan_pulls(spectrum) for spectrum in spectra])
        spurious = replace(spurious, map_errors=compute_root_mean_square(pulls))

    injections = {}
    for name in signal_names:
        scale = (
            sample.options.injected_share
            * total.weights.sum()
            / histograms.get_class_sums(name).weights.sum()
        )
        signal = scale * histograms.sum_signal_spectrum(name, cut).clip(min=0)
        if signal[hunt.bin_mask].sum() > 0:
            injections[name] = InjectionScan(
                **vars(_scan_spectrum(hunt, background + signal)),
                injected=signal.sum(),
                fitted=hunt.fit_signal_yield(background + signal, signal / signal.sum()),
            )
    return SearchResult(rejection, spurious, injections)


def _find_blinded_bins(sample: EvaluationSample) -> np.ndarray:
    """Return the mask of the mass bins that the blind window overlaps, where a bump would be incomplete."""
    window, edges = sample.blind_window, sample.mass_edges
    if window is None or window.variable != sample.mass_name:
        return np.zeros(len(edges) - 1, bool)
    return (edges[1:] > window.low) & (edges[:-1] < window.high)


def _scan_spectrum(hunt: BumpHunt, counts: np.ndarray) -> BumpScan:
    pulls = hunt.scan_pulls(counts)
    scanned_pulls = pulls[hunt.scan_mask]
    return BumpScan(hunt.scan_masses, pulls, smallest=scanned_pulls.min(), largest=scanned_pulls.max())
