"""The flatness verdict of an evaluation."""

from collections.abc import Sequence

import numpy as np

from unsculpt.evaluation.binning import Axis
from unsculpt.evaluation.histograms import CutHistograms
from unsculpt.evaluation.map_uncertainty import ReplicaDeviations
from unsculpt.evaluation.results import CutMetrics, FlatnessSummary
from unsculpt.evaluation.sample import EvaluationSample
from unsculpt.metrics.flatness import compute_chi2_floor
from unsculpt.metrics.verdict import CutSums


def summarize_flatness(
    sample: EvaluationSample,
    histograms: CutHistograms,
    deviations: ReplicaDeviations,
    cuts: Sequence[CutMetrics],
    fit_row_count: int | None,
) -> FlatnessSummary | None:
    """Return the verdict on `histograms`, with the worst variable's mean chi2/ndf over `cuts`."""
    flatness_test = histograms.binning.flatness_test
    cut_sums = []
    for rejection in flatness_test.rejections:
        cut_index = int(histograms.find_cuts(rejection))
        for variable in flatness_test.variables:
            axis = Axis(variable.name, "test")
            totals, passing = histograms.sum_background(axis), histograms.sum_background(axis, cut_index)
            cut_sums.append(
                CutSums(variable, rejection, totals, passing, deviations.get(rejection, {}).get(axis))
            )
    row_count = int(histograms.row_counts[0])
    verdict = flatness_test.evaluate_sums(cut_sums, row_count, fit_row_count)
    if verdict is None:
        return None
    rejections = [sample.only_flat_rejection] if sample.only_flat_rejection else sample.working_points
    means = []
    for name in sample.edges:
        tests = [
            (cut.chi2_per_ndf[name], cut.ndf[name])
            for cut in cuts
            if cut.rejection in rejections and cut.ndf[name]
        ]
        if tests:
            means.append(np.mean(tests, axis=0).tolist())
    chi2_per_ndf, ndf = max(means, default=[np.nan, np.nan])
    floor, scatter = compute_chi2_floor(ndf, row_count / (fit_row_count or np.inf))
    return FlatnessSummary(**vars(verdict), chi2_per_ndf=chi2_per_ndf, floor=floor, scatter=scatter)
