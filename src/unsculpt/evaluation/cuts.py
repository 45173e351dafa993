"""The sculpting and the signal efficiencies of cuts on one discriminant."""

from dataclasses import asdict

import numpy as np

from unsculpt.core.estimate import Estimate
from unsculpt.core.weighted_stats import compute_root_mean_square
from unsculpt.evaluation.binning import Axis
from unsculpt.evaluation.cut_values import round_cut
from unsculpt.evaluation.histograms import CutHistograms
from unsculpt.evaluation.map_uncertainty import ReplicaDeviations
from unsculpt.evaluation.results import CutMetrics, IdealJsdBand, JsdBand, MassSpectrum
from unsculpt.evaluation.sample import EvaluationSample
from unsculpt.evaluation.scoring import SignedScore
from unsculpt.metrics.divergence import JsdConvention, bootstrap_inverse_jsd, compute_inverse_jsd
from unsculpt.metrics.flatness import compute_binned_chi2
from unsculpt.metrics.weight_sums import WeightSums


def to_mass_spectrum(sums: WeightSums) -> MassSpectrum:
    return MassSpectrum(sums.weights, np.sqrt(sums.squares))


def compute_jsd_band(
    sample: EvaluationSample, total: WeightSums, pass_rates: np.ndarray | float, convention: JsdConvention
) -> JsdBand:
    """Return the range of 1/JSD if the spectrum `total` passes at random with one rate, or one per bin."""
    rng = np.random.default_rng(sample.seed)
    quantiles = bootstrap_inverse_jsd(
        pass_rates, total.weights, total.squares, convention, sample.options.bootstraps, rng
    )
    return JsdBand(*quantiles.tolist())


def compute_ideal_jsd_bands(sample: EvaluationSample, total: WeightSums) -> list[IdealJsdBand]:
    """Return the band of a mass-independent cut at each rejection."""
    return [
        IdealJsdBand(rejection, **asdict(compute_jsd_band(sample, total, 1 - rejection, "paper")))
        for rejection in sample.rejections
    ]


def estimate_inverse_jsd(
    sample: EvaluationSample, total: WeightSums, passing: np.ndarray, convention: JsdConvention
) -> Estimate:
    """Estimate 1/JSD from the mass spectrum of the `passing` background, shape (B,)."""
    pass_rates = passing / np.where(total.weights > 0, total.weights, np.inf)
    band = compute_jsd_band(sample, total, pass_rates, convention)
    value = float(compute_inverse_jsd(passing, total.weights, convention))
    # Resampling doubles the statistical noise and shifts the band, so only its relative width is used.
    return Estimate(value, value * (band.high - band.low) / (2 * band.median or np.nan))


def evaluate_cuts(
    sample: EvaluationSample, score: SignedScore, histograms: CutHistograms, deviations: ReplicaDeviations
) -> list[CutMetrics]:
    """Evaluate the cut at each rejection."""
    mass_name = sample.mass_name
    totals = {name: histograms.sum_background(Axis(name, "uniform")) for name in sample.edges}
    results = []
    for rejection in sample.rejections:
        varied_cuts = histograms.find_cuts(sample.vary_rejection(rejection, np.array([-1, 0, 1]))).tolist()
        cut = varied_cuts[1]
        passing = {name: histograms.sum_background(Axis(name, "uniform"), cut) for name in totals}
        chi2_tests = {
            name: compute_binned_chi2(passing[name].weights, total.weights, total.squares)
            for name, total in totals.items()
        }
        last_failing, first_passing = histograms.find_adjacent_scores(cut)
        cut_value, odds_cut = round_cut(
            score.discriminant, score.direction * last_failing, score.direction * first_passing
        )
        spectrum = map_errors = None
        if rejection in sample.working_points:
            spectrum = to_mass_spectrum(passing[mass_name])
            if rejection in deviations:
                map_errors = compute_root_mean_square(deviations[rejection][Axis(mass_name, "uniform")])
        results.append(
            CutMetrics(
                rejection=rejection,
                cut=cut_value,
                direction=">" if score.direction > 0 else "<",
                achieved_rejection=1 - histograms.estimate_efficiency(None, cut).value,
                inverse_jsd=estimate_inverse_jsd(
                    sample, totals[mass_name], passing[mass_name].weights, "paper"
                ),
                chi2_per_ndf={
                    name: chi2 / ndf if ndf else np.nan for name, (chi2, ndf) in chi2_tests.items()
                },
                ndf={name: ndf for name, (_, ndf) in chi2_tests.items()},
                efficiency={
                    name: _estimate_efficiency(sample, histograms, name, varied_cuts)
                    for name in sample.signal_labels
                },
                spectrum=spectrum,
                odds_cut=odds_cut,
                map_errors=map_errors,
            )
        )
    return results


def _estimate_efficiency(
    sample: EvaluationSample, histograms: CutHistograms, signal_name: str, varied_cuts: list[int]
) -> Estimate:
    """Estimate one signal's efficiency; `varied_cuts` is the cut at -1, 0 and +1 of the subsample's error."""
    loose, nominal, tight = (histograms.estimate_efficiency(signal_name, cut) for cut in varied_cuts)
    cut_error = (loose.value - tight.value) / 2 / np.sqrt(sample.sampling_factors[0])
    return Estimate(nominal.value, np.hypot(nominal.error, cut_error))
