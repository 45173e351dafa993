"""The cuts that a report recommends."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from unsculpt.evaluation.results import CutMetrics, EvaluationResult


class RecommendedCut(NamedTuple):
    """A working point of a discriminant that passed the flatness test."""

    result_name: str
    score_name: str
    signal_name: str | None  # None without signal jets
    cut: CutMetrics

    @property
    def significance_gain(self) -> float:
        """The signal efficiency over the root of the background's; without a signal, its upper limit."""
        efficiency = self.cut.efficiency[self.signal_name].value if self.signal_name else 1
        return efficiency / math.sqrt(1 - self.cut.achieved_rejection)


def recommend_cuts(results: Mapping[str, EvaluationResult]) -> list[RecommendedCut]:
    """Return the flat working point of the largest significance gain for each signal, the largest first.

    A signal for which no cut has a gain above 1 is omitted. Without signal jets, return the tightest flat
    working point of each discriminant, in the first result that has one.
    """
    best: dict[str, RecommendedCut] = {}
    for candidate in _iterate_candidates(results):
        if not candidate.significance_gain > 1:
            continue
        key = candidate.signal_name or candidate.score_name
        incumbent = best.setdefault(key, candidate)
        is_comparable = candidate.signal_name or candidate.result_name == incumbent.result_name
        if is_comparable and candidate.significance_gain > incumbent.significance_gain:
            best[key] = candidate
    return sorted(best.values(), key=lambda item: -item.significance_gain if item.signal_name else 0)


def _iterate_candidates(results: Mapping[str, EvaluationResult]) -> Iterator[RecommendedCut]:
    for result_name, result in results.items():
        for score_name, discriminant in result.discriminants.items():
            metrics = discriminant.flat or discriminant.raw
            if not (metrics.flatness and metrics.flatness.is_flat):
                continue
            # A cut that too few jets pass has no test, so the verdict does not cover it.
            tested_rejections = {test.rejection for test in metrics.flatness.tests}
            signal_names: list[str | None] = [*discriminant.auc_kept] or [None]
            for cut in metrics.cuts:
                if cut.spectrum and cut.rejection in tested_rejections:
                    yield from (RecommendedCut(result_name, score_name, name, cut) for name in signal_names)
