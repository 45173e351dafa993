"""The report of a fit: its row counts, and its flatness on the held-out jets."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from unsculpt.core.scores import list_discriminants
from unsculpt.core.verdict import FALSE_REJECTION_RATE, Verdict
from unsculpt.decorrelate.preprocessing.preparation import PreprocessedData
from unsculpt.decorrelate.transforms.pipeline import Pipeline
from unsculpt.errors import FitError
from unsculpt.metrics.flatness import compute_chi2_floor
from unsculpt.metrics.options import DEFAULT_WORKING_POINTS
from unsculpt.metrics.verdict import FlatnessTest

CONDITION_NAMES = ("first condition", "second condition")
# The verdict that was reported for models of formats 1 and 2, which store no p-value.
FORMAT1_MAX_FLAT_SIGMAS = 4
# A few held-out jets can lie beyond the conditions that the fit sample supports, and get NaN.
MAX_UNSCORED_FRACTION = 0.25


@dataclass(frozen=True)
class FitReport:
    """The row counts of a fit, and its flatness on the held-out jets.

    The flatness test is that of `unsculpt evaluate`. It covers each condition, and the cuts from 50 to 99.9 %
    rejection that enough jets pass. The discriminants of several classes are each class against the rest, and
    each signal class against the background. The chi2/ndf is that of the pass rate against a constant, pooled
    over discriminants and cuts, in the worse condition. The `chi2_` attributes and `p_value` are None if too
    few jets were held out.

    Attributes
    ----------
    rows_fitted : int
        The number of valid rows that were not held out.
    rows_held_out : int
        The number of rows that the flatness was measured on, before the refit included them.
    rows_left_out : dict of str to int
        The number of excluded rows, by reason.
    schedule_share : float
        The number of training steps, as a fraction of the recipe's default.
    chi2_before, chi2_after : float or None
        The chi2/ndf of the input scores and of the flat scores.
    chi2_floor : float or None
        The chi2/ndf expected of a perfect fit on this many rows.
    chi2_scatter : float or None
        The standard deviation of the chi2/ndf of a perfect fit.
    sentinels : list of list of float
        For each score column, the sentinels that the fit found and excluded.
    tie_limit : float or None
        The tightest of the rejections 0.5, 0.9, 0.95, 0.99, 0.999 and 0.9999 that ties allow, or 0; None if
        they limit none. Rows that agree in scores, conditions and `tie_key` pass or fail a cut together.
    p_value : float or None
        The probability that a perfect map looks as sculpted, in the chi-square or in the scan for a spurious
        signal. It is None for a model of release 0.2 or earlier, which keeps the verdict of that release.
    max_rejection : float or None
        The tightest background rejection that the sample supports: 100 effective jets pass it, and neither
        ties nor a base model limit it. It is None for a model of release 0.3 or earlier.
    condition_ranges : list of [float, float]
        The range of each condition outside which `transform` gives NaN.
    gaps : list of str
        A description of each region inside that range that has no jets, and also gives NaN.
    """

    rows_fitted: int
    rows_held_out: int
    rows_left_out: dict[str, int]
    schedule_share: float = 1.0
    chi2_before: float | None = None
    chi2_after: float | None = None
    chi2_floor: float | None = None
    chi2_scatter: float | None = None
    sentinels: list[list[float]] = field(default_factory=list)
    tie_limit: float | None = None
    p_value: float | None = None
    max_rejection: float | None = None
    condition_ranges: list[list[float]] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)

    @property
    def is_flat(self) -> bool | None:
        """Whether the held-out jets show no significant sculpting, `p_value` >= 0.01; None if unmeasured."""
        if self.p_value is not None:
            return self.p_value >= FALSE_REJECTION_RATE
        if self.chi2_after is None or self.chi2_floor is None or self.chi2_scatter is None:
            return None
        return self.chi2_after < self.chi2_floor + FORMAT1_MAX_FLAT_SIGMAS * self.chi2_scatter

    def flatness(self) -> str:
        """Format the flatness as one line.

        Returns
        -------
        str
            The `chi2_` attributes and `p_value`, followed by "NOT flat" if `is_flat` is False.
        """
        if self.is_flat is None:
            return "too few jets held out to measure the flatness"
        before = "" if self.chi2_before is None else f"{self.chi2_before:.2f} before, "
        line = (
            f"flatness (held-out chi2/ndf): {before}{self.chi2_after:.2f} after; "
            f"statistical floor {self.chi2_floor:.2f} +- {self.chi2_scatter:.2f}"
        )
        if self.p_value is not None:
            line += f"; p-value {self.p_value:.2g}"
        return line if self.is_flat else f"{line}: NOT flat"

    def format_input_notes(self) -> list[str]:
        """Format `sentinels` and `tie_limit`.

        Returns
        -------
        list of str
            One line for each column with sentinels, and one if ties limit a working point.
        """
        notes = [
            f"sentinels of score column {index}: {', '.join(f'{value:g}' for value in values)}"
            for index, values in enumerate(self.sentinels)
            if values
        ]
        if self.tie_limit is not None:
            extent = f"cuts tighter than {self.tie_limit:g} rejection" if self.tie_limit else "all cuts"
            notes.append(
                f"ties limit the flatness of {extent}: "
                "pass a tie_key (--tie-key) that separates rows with equal scores and conditions"
            )
        return notes

    def format_support(self, condition_names: Sequence[str] = CONDITION_NAMES) -> list[str]:
        """Format `max_rejection`, `condition_ranges` and `gaps`.

        Parameters
        ----------
        condition_names : sequence of str, optional
            The name of each condition.

        Returns
        -------
        list of str
            One line for each.
        """
        lines = []
        if self.max_rejection is not None:
            # Two digits of the pass rate, however small it is.
            rejection = 1 - float(f"{1 - self.max_rejection:.2g}")
            lines.append(f"tightest supported rejection: {100 * rejection:.8g} %")
        lines += [
            f"supported range of {name}: {low:.4g} to {high:.4g}"
            for name, (low, high) in zip(condition_names, self.condition_ranges, strict=False)
        ]
        return lines + [
            f"no jets in {gap}: flat scores there are NaN; to fill it, pass a base_model (--base-model) "
            "that was fitted on simulation"
            for gap in self.gaps
        ]

    def __str__(self) -> str:
        exclusions = ", ".join(f"{count} for {reason}" for reason, count in self.rows_left_out.items())
        findings = "; ".join([*self.format_input_notes(), *self.format_support(), self.flatness()])
        return (
            f"{self.rows_fitted} jets fitted, {self.rows_held_out} held out, "
            f"excluded: {exclusions or 'none'}; {findings}"
        )


def merge_column_reports(reports: Sequence[FitReport]) -> FitReport:
    """Return the report of the least flat of several separate columns, with the input findings of all."""
    least_flat = max(reports, key=lambda report: (report.is_flat is False, report.chi2_after or 0))
    p_values = [report.p_value for report in reports if report.p_value is not None]
    return replace(
        least_flat,
        # Each column is another trial.
        p_value=min(len(p_values) * min(p_values), 1.0) if p_values else None,
        rows_left_out={
            f"{reason} (map of column {index})": count
            for index, report in enumerate(reports)
            for reason, count in report.rows_left_out.items()
        },
        sentinels=[values for report in reports for values in report.sentinels],
        tie_limit=min((report.tie_limit for report in reports if report.tie_limit is not None), default=None),
        max_rejection=min(report.max_rejection or 0 for report in reports),
        condition_ranges=[
            [max(low for low, _ in ranges), min(high for _, high in ranges)]
            for ranges in zip(*(report.condition_ranges for report in reports), strict=True)
        ],
        gaps=list(dict.fromkeys(gap for report in reports for gap in report.gaps)),
    )


def evaluate_holdout(
    pipeline: Pipeline,
    preprocessed: PreprocessedData,
    directions: np.ndarray,
    only_flat_rejection: float | None,
    step_fraction: float,
) -> FitReport:
    """Apply `pipeline` to the held-out jets and return the report; raise `FitError` if the fit diverged."""
    holdout = preprocessed.holdout
    flat_scores = pipeline.apply_in_chunks(holdout.scores, holdout.conditions, holdout.tie_keys)
    scored_mask = np.isfinite(flat_scores).all(axis=1)
    flat_scores = flat_scores[scored_mask]
    if scored_mask.mean() < 1 - MAX_UNSCORED_FRACTION or (np.ptp(flat_scores, axis=0) == 0).any():
        raise FitError("the fit diverged: the flat scores of the held-out jets are non-finite or constant")

    report = FitReport(
        rows_fitted=preprocessed.fitted_row_count,
        rows_held_out=len(holdout.weights),
        rows_left_out=preprocessed.excluded_counts,
        schedule_share=step_fraction,
        sentinels=preprocessed.score_sentinels,
        tie_limit=preprocessed.tie_limit,
    )
    discriminants = list_discriminants(len(directions), pipeline.decoder.is_multiclass)
    flatness_test = FlatnessTest(
        dict(zip(CONDITION_NAMES, holdout.conditions[scored_mask].T, strict=False)),
        holdout.weights[scored_mask],
        (only_flat_rejection,) if only_flat_rejection else DEFAULT_WORKING_POINTS,
        len(discriminants),
    )

    def evaluate_discriminants(scores: np.ndarray, score_kind: str) -> list[Verdict]:
        verdicts = (
            flatness_test.evaluate_score(
                directions[item.column_index] * item.compute_values(scores, score_kind)
            )
            for item in discriminants
        )
        return [verdict for verdict in verdicts if verdict]

    before = evaluate_discriminants(holdout.scores[scored_mask], pipeline.encoder.kind)
    after = evaluate_discriminants(flat_scores, pipeline.decoder.kind)
    if not after:
        return report
    chi2_after, ndf = _pool_chi2(after)
    floor, scatter = compute_chi2_floor(ndf, report.rows_held_out / report.rows_fitted)
    return replace(
        report,
        chi2_before=_pool_chi2(before)[0] if before else None,
        chi2_after=chi2_after,
        chi2_floor=floor,
        chi2_scatter=scatter,
        p_value=min(verdict.p_value for verdict in after),
    )


def _pool_chi2(verdicts: list[Verdict]) -> tuple[float, float]:
    """Return the worse condition's chi2/ndf over all discriminants and cuts, and the mean ndf of a cut."""
    pooled = []
    for name in CONDITION_NAMES:
        if tests := [
            (test.chi2, test.ndf) for item in verdicts for test in item.tests if test.variable == name
        ]:
            chi2, ndf = np.mean(tests, axis=0).tolist()
            pooled.append((chi2 / ndf, ndf))
    return max(pooled)
