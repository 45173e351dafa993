"""The tables and the sentences that summarize results."""

from collections.abc import Mapping
from typing import NamedTuple

from unsculpt.core.scores import format_ratio_name
from unsculpt.datasets.columns import format_flat_name
from unsculpt.evaluation.labels import format_method_name, format_result_labels
from unsculpt.evaluation.recommendation import RecommendedCut
from unsculpt.evaluation.results import (
    ClosureSummary,
    CutMetrics,
    DecorrelatorResult,
    DiscriminantResult,
    EvaluationResult,
    FlatnessSummary,
    IdealJsdBand,
    ScoreMetrics,
)
from unsculpt.report.evaluation_notes import format_map_uncertainties
from unsculpt.report.formatting import MISSING, Table, format_estimate, format_number, format_percentage
from unsculpt.splot.results import ClosureResult

# Seconds by method, and then by the component that was trained: "tagger" or "decorrelator".
WallTimes = dict[str, dict[str, float]]


class ScoreSummary(NamedTuple):
    """One score of one result."""

    method_label: str
    score_name: str
    discriminant: DiscriminantResult

    @property
    def final_metrics(self) -> ScoreMetrics:
        """The metrics of the flat score if there is a decorrelator, and else of the raw score."""
        return self.discriminant.flat or self.discriminant.raw

    @property
    def key_cells(self) -> dict[str, str]:
        return {"method": self.method_label, "score": self.score_name}

    def build_paired_cells(self, column_name: str, raw_cell: str, final_cell: str) -> dict[str, str]:
        """Return a raw and a final cell; a tagger that was decorrelated in training has no raw one."""
        return {
            f"{column_name}, raw": raw_cell if self.discriminant.flat else MISSING,
            column_name: final_cell,
        }


def _list_score_summaries(results: Mapping[str, EvaluationResult]) -> list[ScoreSummary]:
    labels = format_result_labels(results)
    return [
        ScoreSummary(labels[name], score_name, discriminant)
        for name, result in results.items()
        for score_name, discriminant in result.discriminants.items()
    ]


def _format_chi2(metrics: ScoreMetrics) -> str:
    return format_number(metrics.flatness.chi2_per_ndf, ".2f") if metrics.flatness else MISSING


def _format_spurious_signal_range(metrics: ScoreMetrics) -> str:
    if metrics.search is None:
        return MISSING
    scan = metrics.search.spurious
    return f"{format_number(scan.smallest, '+.1f')} to {format_number(scan.largest, '+.1f')}"


def _build_flatness_cells(flatness: FlatnessSummary | None) -> dict[str, str]:
    if flatness is None:
        return {"result": "too few jets"}
    return {
        "floor": format_number(flatness.floor, ".2f"),
        "p-value": f"{flatness.p_value:.2g}",
        "result": "flat" if flatness.is_flat else "NOT flat",
    }


def _format_finding(flatness: FlatnessSummary | None) -> str:
    return flatness.worst_test.format_finding() if flatness and not flatness.is_flat else MISSING


def build_flatness_table(results: Mapping[str, EvaluationResult]) -> Table:
    rows = []
    for summary in _list_score_summaries(results):
        raw = summary.discriminant.raw
        final = summary.final_metrics
        rows.append(
            summary.key_cells
            | summary.build_paired_cells("chi2/ndf", _format_chi2(raw), _format_chi2(final))
            | _build_flatness_cells(final.flatness)
            | summary.build_paired_cells(
                "spurious signal / error",
                _format_spurious_signal_range(raw),
                _format_spurious_signal_range(final),
            )
            | {"worst finding": _format_finding(final.flatness)}
        )
    note = (
        "Flat means that these jets show no significant sculpting: neither in the chi2 of the background's "
        "pass rate nor in a scan for a spurious signal, in any variable and at any working point (for DDT, "
        "at its fitted rejection). The p-value includes the look-elsewhere effect; a perfect map falls below "
        "0.01 in about 1 % of samples. The chi2/ndf is the worst variable's mean over the working points. "
        "The floor is the most that the fit sample's size explains; it does not enter the result. The "
        "range of the spurious signal is that of a search in the first condition."
    )
    return Table.from_rows("Flatness", note, rows)


def build_discrimination_table(results: Mapping[str, EvaluationResult]) -> Table:
    rows = []
    for summary in _list_score_summaries(results):
        for signal_name, mean_auc in summary.discriminant.auc_kept.items():
            raw_auc = final_auc = loss = None
            if mean_auc:
                raw_auc = mean_auc.raw
                final_auc = mean_auc.raw if mean_auc.flat is None else mean_auc.flat
                loss = mean_auc.loss
            roc = summary.final_metrics.signals[signal_name]
            rows.append(
                summary.key_cells
                | {"signal": signal_name}
                | summary.build_paired_cells(
                    "AUC in mass bins", format_number(raw_auc, ".4f"), format_number(final_auc, ".4f")
                )
                | {
                    "loss": format_estimate(loss),
                    "rejection at 50 % signal": format_estimate(roc.atlas_rejection),
                    "ATLAS 1/JSD at 50 % signal": format_estimate(roc.atlas_inverse_jsd.estimate),
                }
            )
    note = (
        "The AUC within narrow mass bins, averaged with the signal's weight in each, should not decrease. "
        "After a joint map it does for the background probability, which must combine the signals in the "
        "same way at every mass."
    )
    return Table.from_rows("Discrimination", note, rows)


def build_order_table(results: Mapping[str, EvaluationResult]) -> Table:
    labels = format_result_labels(results)
    rows = [
        {
            "method": labels[name],
            "reversed pairs": format_estimate(result.order.reversed_pairs),
            "coordinates": result.order.coordinates,
            "rank correlation": ", ".join(
                f"{score_name} {format_number(correlation, '.3f')}"
                for score_name, correlation in result.order.rank_correlation.items()
            ),
        }
        for name, result in results.items()
        if isinstance(result, DecorrelatorResult)
    ]
    note = (
        "At five fixed masses: the fraction of pairs of test jets with (T(x) - T(y)) . (x - y) < 0, which is "
        "0 for a monotone map, and Spearman's correlation of each score with its flat version."
    )
    return Table.from_rows("Order preservation", note, rows)


def build_injection_table(results: Mapping[str, EvaluationResult]) -> Table:
    rows = [
        summary.key_cells
        | {
            "signal": signal_name,
            "injected after the cut": format_number(injection.injected, ".4g"),
            "fitted": format_estimate(injection.fitted),
        }
        for summary in _list_score_summaries(results)
        if (search := summary.final_metrics.search)
        for signal_name, injection in search.injections.items()
    ]
    note = "Signal jets are added to the background before the cut, and fitted with their shape after it."
    return Table.from_rows("Closure of an injected signal", note, rows)


def build_closure_table(closure: ClosureResult, method_label: str) -> Table:
    rows = [
        {
            "rejection": format_percentage(flat.rejection),
            "truth, raw score": format_number(raw.truth, ".3f"),
            "measured, raw score": format_estimate(raw.binned_fits),
            "truth, flat score": format_number(flat.truth, ".3f"),
            "measured, flat score": format_estimate(flat.binned_fits),
        }
        for raw, flat in zip(closure.raw, closure.flat, strict=True)
    ]
    note = (
        f"The signal efficiency of a cut on {closure.score}, from mass fits on its two sides. "
        f"The flat score is that of {method_label}."
    )
    return Table.from_rows("Closure of the signal efficiency", note, rows)


def build_working_point_table(results: Mapping[str, EvaluationResult]) -> Table:
    labels = format_result_labels(results)
    rows = []
    for name, result in results.items():
        bands = {band.rejection: band for band in result.ideal_inverse_jsd}
        for score_name, discriminant in result.discriminants.items():
            for version, metrics in discriminant.versions.items():
                key_cells = {
                    "method": labels[name] if len(results) > 1 else "",
                    "score": score_name if version == "raw" else _format_flat_name(score_name, discriminant),
                }
                rows += [
                    key_cells | _build_cut_cells(cut, bands[cut.rejection])
                    for cut in metrics.cuts
                    if cut.spectrum
                ]
    note = (
        "Each cut with enough digits to select the same jets, its chi2/ndf in each variable, and its 1/JSD "
        "in the paper's convention. A cut too close to 1 is given on the odds, p / (1 - p)."
    )
    return Table.from_rows("Working points", " ".join([note, *format_ratio_definitions(results)]), rows)


def _format_flat_name(name: str, discriminant: DiscriminantResult) -> str:
    if discriminant.ratio_of:
        return format_ratio_name(format_flat_name(discriminant.ratio_of[0]))
    return format_flat_name(name)


def format_ratio_definitions(results: Mapping[str, EvaluationResult]) -> list[str]:
    """Return one sentence for each discriminant that is a ratio to the background."""
    formulas = {
        summary.score_name: summary.discriminant.ratio_formula for summary in _list_score_summaries(results)
    }
    return [f"{name} is {formula}." for name, formula in formulas.items() if formula]


def _format_cut(cut: CutMetrics) -> str:
    return f"{cut.direction} {cut.cut}" if cut.odds_cut is None else f"odds {cut.direction} {cut.odds_cut}"


def build_recommendation_table(results: Mapping[str, EvaluationResult], cuts: list[RecommendedCut]) -> Table:
    labels = format_result_labels(results)
    rows = []
    for item in cuts:
        discriminant = results[item.result_name].discriminants[item.score_name]
        name = _format_flat_name(item.score_name, discriminant) if discriminant.flat else item.score_name
        if discriminant.ratio_of:
            columns = (
                map(format_flat_name, discriminant.ratio_of) if discriminant.flat else discriminant.ratio_of
            )
            name = "{0} / ({0} + {1})".format(*columns)
        rows.append(
            {
                "signal": item.signal_name or MISSING,
                "method": labels[item.result_name],
                "cut": f"{name} {_format_cut(item.cut)}",
                "background rejection": format_percentage(item.cut.rejection),
                "signal efficiency": format_estimate(item.cut.efficiency.get(item.signal_name or "")),
                "gain in S/\u221aB": format_number(
                    item.significance_gain if item.signal_name else None, ".1f"
                ),
            }
        )
    note = (
        "Among the working points of the scores that are flat on these jets, the one with the largest signal "
        "efficiency over the root of the background efficiency. That assumes a large background without "
        "systematic errors; a search with few events should compare expected limits."
        if any(item.signal_name for item in cuts)
        else "Without signal jets, the tightest working point that was tested and is flat on these jets."
    )
    return Table.from_rows("Recommended cut", note, rows)


def build_method_table(results: Mapping[str, EvaluationResult]) -> Table:
    labels = format_result_labels(results)
    rows = [
        {"method": labels[name], "name": name, "scores": ", ".join(result.score_names)}
        for name, result in results.items()
        if len(results) > 1
    ]
    return Table.from_rows("Methods", "The name is that of the method's files and of its config entry.", rows)


def _build_cut_cells(cut: CutMetrics, band: IdealJsdBand) -> dict[str, str]:
    return {
        "rejection": format_percentage(cut.rejection),
        "cut": _format_cut(cut),
        **{f"chi2/ndf, {name}": format_number(chi2, ".2f") for name, chi2 in cut.chi2_per_ndf.items()},
        "1/JSD": format_number(cut.inverse_jsd.value, ".0f"),
        "ideal 1/JSD": f"{format_number(band.low, '.0f')} to {format_number(band.high, '.0f')}",
        "signal efficiency": ", ".join(
            f"{signal_name}: {format_number(efficiency.value, '.3f')}"
            for signal_name, efficiency in cut.efficiency.items()
        ),
    }


def build_cost_table(wall_times: WallTimes, labels: Mapping[str, str]) -> Table:
    rows = [
        {
            "method": labels.get(method) or format_method_name(method),
            "tagger [s]": format_number(seconds.get("tagger"), ".0f"),
            "decorrelator [s]": format_number(seconds.get("decorrelator"), ".0f"),
        }
        for method, seconds in wall_times.items()
    ]
    note = (
        "Wall time of the jobs, including their start-up. A post-training method requires neither a new "
        "tagger nor a scan of the penalty strength."
    )
    return Table.from_rows("Training time", note, rows)


def format_summary(results: Mapping[str, EvaluationResult], closure: ClosureSummary | None) -> list[str]:
    """Return the sentences that follow the verdict of a report."""
    summaries = _list_score_summaries(results)
    sentences = format_unscored_fractions(results)
    labels = format_result_labels(results)
    sentences += format_map_uncertainties({labels[name]: result for name, result in results.items()})
    sentences += _format_auc_loss_summary(summaries)
    if closure:
        name = closure.result.decorrelator
        sentences.append(
            f"After {labels.get(name, name)}, mass fits recover the true signal "
            f"efficiency within {closure.max_sigmas} standard errors at {closure.compatible_count} of "
            f"{len(closure.result.flat)} cuts."
        )
    return sentences


def format_verdicts(results: Mapping[str, EvaluationResult]) -> list[str]:
    """Return the number of flat scores, and for each method that is not flat its worst finding and cause."""
    sentences = []
    flat_flags = []
    labels = format_result_labels(results)
    for name, result in results.items():
        summaries = _list_score_summaries({name: result})
        verdicts = {
            summary.score_name: flatness
            for summary in summaries
            if (flatness := summary.final_metrics.flatness)
        }
        flat_flags += [verdict.is_flat for verdict in verdicts.values()]
        if failures := {
            score_name: verdict for score_name, verdict in verdicts.items() if not verdict.is_flat
        }:
            sentences.append(_format_failures(labels[name], result, failures))
    if not flat_flags:
        return []
    return [f"Flat on these jets: {sum(flat_flags)} of {len(flat_flags)} scores.", *sentences]


def _format_failures(
    method_label: str, result: EvaluationResult, failures: dict[str, FlatnessSummary]
) -> str:
    worst_name = min(failures, key=lambda name: failures[name].p_value)
    subject = ", ".join(filter(None, [method_label, worst_name]))
    sentence = f"NOT flat: {subject}: {failures[worst_name].worst_test.format_finding()}."
    if not isinstance(result, DecorrelatorResult):
        return sentence
    required_counts = [count for verdict in failures.values() if (count := verdict.required_fit_rows)]
    if len(required_counts) < len(failures):
        return f"{sentence} The size of the fit sample does not explain that."
    return (
        f"{sentence} The fit sample of {result.fit.rows_fitted:,} jets is too small for this sample; "
        f"about {max(required_counts):,} jets are needed."
    )


def format_unscored_fractions(results: Mapping[str, EvaluationResult]) -> list[str]:
    """Return one sentence for each result that has unscored jets."""
    sentences = []
    for name, label in format_result_labels(results).items():
        result = results[name]
        fractions = result.rows.unscored_fraction
        if any(fractions.values()):
            listed = ", ".join(f"{100 * fraction:z.3g} % of {key}" for key, fraction in fractions.items())
            sentences.append(
                f"Unscored{f' by {label}' if label else ''}, and so failing every cut: {listed}."
            )
    return sentences


def _format_auc_loss_summary(summaries: list[ScoreSummary]) -> list[str]:
    entries_by_score: dict[str, list[str]] = {}
    for summary in summaries:
        losses = [auc.loss.value for auc in summary.discriminant.auc_kept.values() if auc and auc.loss]
        if losses:
            entry = f"{max(losses):z.3f} ({summary.method_label})"
            entries_by_score.setdefault(summary.score_name, []).append(entry)
    return [
        f"AUC lost within mass bins by {score_name}: {', '.join(entries)}."
        for score_name, entries in entries_by_score.items()
    ]
