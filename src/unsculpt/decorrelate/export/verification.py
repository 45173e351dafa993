"""The comparison of an export with `transform`: in every value, and in the pass counts of tight cuts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from unsculpt.core.scores import list_discriminants
from unsculpt.decorrelate.export.flat_distribution import compute_error_scales
from unsculpt.decorrelate.transforms.pipeline import Pipeline
from unsculpt.errors import UnsculptError

REJECTIONS = (0.5, 0.99, 0.999, 0.9999)
PASS_COUNT_TOLERANCE = 0.02
# Where ties leave few rows beyond a cut, one that changes sides could exceed the tolerance by chance.
MAX_FLUCTUATION_SIGMAS = 3


class Agreement(NamedTuple):
    """The largest differences of an export from `transform`."""

    value_error: float
    pass_count_error: float  # relative

    def format_summary(self, runtime: str, row_count: int) -> str:
        return (
            f"largest difference from transform, in {runtime} on {row_count} rows: {self.value_error:.1e} in "
            f"a flat score, {100 * self.pass_count_error:.2f} % in a pass count "
            f"up to {100 * REJECTIONS[-1]:g} % rejection"
        )


def compare_flat_scores(
    pipeline: Pipeline, actual: np.ndarray, expected: np.ndarray, weights: np.ndarray, tolerance: float
) -> Agreement:
    """Compare flat scores of shape (rows, K); raise `UnsculptError` if an error exceeds its tolerance."""
    value_error = compare_values(pipeline, actual, expected, tolerance)
    valid_mask = np.isfinite(expected).all(axis=1) & (weights > 0)
    weights = weights[valid_mask]
    pass_count_errors = [
        compare_pass_counts(actual_mask, expected_mask, weights, rejection)
        for rejection, actual_mask, expected_mask in _iterate_cuts(
            pipeline, actual[valid_mask], expected[valid_mask], weights
        )
    ]
    return Agreement(value_error, max(pass_count_errors))


def compare_values(pipeline: Pipeline, actual: np.ndarray, expected: np.ndarray, tolerance: float) -> float:
    """Return the largest error; raise `UnsculptError` if it exceeds `tolerance`, or the NaNs differ."""
    check_nan_positions(actual, expected)
    max_error = float(
        np.nanmax(np.abs(actual - expected) / compute_error_scales(pipeline, expected), initial=0)
    )
    if max_error > tolerance:
        raise UnsculptError(
            f"the export differs from transform() by {max_error:.1e}; the tolerance is {tolerance:g}"
        )
    return max_error


def check_nan_positions(actual: np.ndarray, expected: np.ndarray) -> None:
    """Raise `UnsculptError` unless the arrays have the same shape, and NaN in the same elements."""
    if actual.shape != expected.shape:
        raise UnsculptError(f"the export returns shape {actual.shape}, expected {expected.shape}")
    if mismatch_count := np.count_nonzero(np.isnan(actual) != np.isnan(expected)):
        raise UnsculptError(f"the export and transform() disagree on NaN in {mismatch_count} values")


def compare_pass_counts(
    actual_mask: np.ndarray, expected_mask: np.ndarray, weights: np.ndarray, rejection: float
) -> float:
    """Return the relative difference of two cuts' pass counts; raise `UnsculptError` if it is too large."""
    expected_count = weights[expected_mask].sum()
    difference = weights[actual_mask].sum() - expected_count
    fluctuation = np.linalg.norm(weights[actual_mask != expected_mask])
    # The nominal count keeps the ratio finite if no row of the sample passes.
    reference_count = expected_count or (1 - rejection) * weights.sum()
    if abs(difference) > max(PASS_COUNT_TOLERANCE * reference_count, MAX_FLUCTUATION_SIGMAS * fluctuation):
        raise UnsculptError(
            f"at {100 * rejection:g} % rejection the export passes {1 + difference / reference_count:.3f} "
            f"times as many jets as transform(); the tolerance is {100 * PASS_COUNT_TOLERANCE:g} %; "
            "try the other format, or refit a model of release 0.2 or earlier"
        )
    return float(abs(difference) / reference_count)


def _iterate_cuts(
    pipeline: Pipeline, actual: np.ndarray, expected: np.ndarray, weights: np.ndarray
) -> Iterator[tuple[float, np.ndarray, np.ndarray]]:
    """Yield the rejection and both masks of passing rows, for either side of every discriminant."""
    for discriminant in list_discriminants(pipeline.score_count, pipeline.decoder.is_multiclass):
        values = [discriminant.compute_values(scores, pipeline.decoder.kind) for scores in (actual, expected)]
        for direction in (1, -1):
            actual_values, expected_values = (direction * item for item in values)
            cuts = np.quantile(expected_values, REJECTIONS, weights=weights, method="inverted_cdf")
            for rejection, cut in zip(REJECTIONS, cuts, strict=True):
                # Midway to the next row, so that the cut equals no value that rounding could move across it.
                next_value = expected_values.min(where=expected_values > cut, initial=np.inf)
                cut = (cut + next_value) / 2
                yield rejection, actual_values > cut, expected_values > cut
