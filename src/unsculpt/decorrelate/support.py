"""The cuts and the conditions that a fit sample supports."""

from dataclasses import replace

import torch

from unsculpt.decorrelate.diagnostics import CONDITION_NAMES, FitReport
from unsculpt.decorrelate.preprocessing.preparation import PreprocessedData

# The effective number of fit jets beyond a supported cut, which fixes its inclusive pass rate to 10 %.
MIN_TAIL_JET_COUNT = 100


def add_support(report: FitReport, preprocessed: PreprocessedData, effective_size: float) -> FitReport:
    """Return `report` with its `max_rejection`, `condition_ranges` and `gaps`."""
    rejection = max(1 - MIN_TAIL_JET_COUNT / effective_size, 0)
    validator = preprocessed.condition_validator
    intervals = preprocessed.gap_validator.list_intervals() if preprocessed.gap_validator else []
    return replace(
        report,
        max_rejection=rejection if report.tie_limit is None else min(rejection, report.tie_limit),
        condition_ranges=torch.hstack([validator.low, validator.high]).tolist(),
        gaps=[_describe_gap(*interval) for interval in intervals],
    )


def _describe_gap(condition_index: int | None, low: float, high: float) -> str:
    if condition_index is None:
        return "a diagonal band of the two conditions"
    return f"{low:.4g} to {high:.4g} of the {CONDITION_NAMES[condition_index]}"
