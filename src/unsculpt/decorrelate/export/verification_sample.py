"""The rows on which an export is compared with `transform`: extreme ones, and background jets."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit, softmax
from scipy.stats import norm

from unsculpt.decorrelate.export.flat_distribution import compute_score_range, estimate_marginals
from unsculpt.decorrelate.transforms.pipeline import Pipeline
from unsculpt.decorrelate.transforms.separate import FittedMap, list_pipelines

EXTREME_ROW_COUNT = 10_000
SPECIAL_ROW_COUNT = 250
INVALID_VALUES = (np.nan, np.inf, -np.inf, -1, -10, -999, 1e30)
# The inverse of a joint map is slow, and it is exported only to ONNX, which approximates nothing.
ONE_SCORE_JET_COUNT = 20_000
JOINT_JET_COUNT = 3000
MAX_NORMAL_SCORE = 4.3


class VerificationSample(NamedTuple):
    """Float32 inputs of shape (rows, columns), and each row's fraction of the background."""

    inputs: dict[str, np.ndarray]  # "scores", "conditions", and "tie_key" if the model takes one
    weights: np.ndarray  # 0 for the extreme rows, which come first

    @property
    def columns(self) -> list[np.ndarray]:
        """All input columns in float64."""
        return list(np.hstack(list(self.inputs.values())).T.astype(float))


def generate_sample(fitted_map: FittedMap) -> VerificationSample:
    """Return invalid, special and extreme rows, followed by background jets with oversampled tails."""
    rng = np.random.default_rng(0)
    pipelines = list_pipelines(fitted_map)
    extreme_scores = [_add_special_scores(item, _generate_scores(item, rng), rng) for item in pipelines]
    extreme_rows = np.hstack([*extreme_scores, _generate_conditions(pipelines[0], rng)])
    for column_index in range(extreme_rows.shape[1]):
        start = len(INVALID_VALUES) * column_index
        extreme_rows[start : start + len(INVALID_VALUES), column_index] = INVALID_VALUES

    normal_scores, weights = _draw_normal_scores(pipelines[0], rng)
    positions = torch.from_numpy(rng.random((fitted_map.condition_count, len(weights))))
    conditions = pipelines[0].grid.compute_conditions(positions)
    jet_scores = [_compute_raw_scores(item, normal_scores, conditions) for item in pipelines]
    rows = np.vstack([extreme_rows, torch.cat([*jet_scores, conditions]).T.numpy()]).astype(np.float32)
    scores, conditions_array = map(np.ascontiguousarray, np.hsplit(rows, [fitted_map.score_count]))
    inputs = {"scores": scores, "conditions": conditions_array}
    if fitted_map.uses_tie_key:
        inputs["tie_key"] = rng.uniform(-np.pi, np.pi, (len(rows), 1)).astype(np.float32)
        inputs["tie_key"][-len(INVALID_VALUES) :, 0] = INVALID_VALUES
    return VerificationSample(inputs, np.r_[np.zeros(EXTREME_ROW_COUNT), weights / weights.sum()])


def _draw_normal_scores(pipeline: Pipeline, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return normal scores (dimensions, rows), one per row uniform, and their importance weights."""
    dimension_count = pipeline.score_count - pipeline.decoder.is_multiclass
    row_count = ONE_SCORE_JET_COUNT if pipeline.score_count == 1 else JOINT_JET_COUNT
    normal_scores = rng.standard_normal((dimension_count, row_count))
    row_indices = np.arange(row_count)
    uniform = np.linspace(-MAX_NORMAL_SCORE, MAX_NORMAL_SCORE, row_count)
    normal_scores[row_indices % dimension_count, row_indices] = uniform
    return normal_scores, 1 / (1 / norm.pdf(normal_scores)).sum(axis=0)


@torch.inference_mode()
def _compute_raw_scores(
    pipeline: Pipeline, normal_scores: np.ndarray, conditions: torch.Tensor
) -> torch.Tensor:
    """Return the scores, rounded as the fitted ones were, whose flat coordinates have `normal_scores`."""
    marginals = estimate_marginals(pipeline, pipeline.transform)
    flat = np.array([item.inverse_transform(row) for item, row in zip(marginals, normal_scores, strict=True)])
    coordinates = pipeline.transform.invert(torch.from_numpy(flat), pipeline.locate_conditions(conditions)[1])
    return pipeline.tie_breaker.round_scores(pipeline.encoder.invert(coordinates, pipeline.score_count))


def _generate_scores(pipeline: Pipeline, rng: np.random.Generator) -> np.ndarray:
    """Return probabilities that include exact zeros and ones, or other scores in and beyond their range."""
    score_count = pipeline.score_count
    if pipeline.encoder.kind != "probability":
        minimum, maximum = compute_score_range(pipeline)
        return minimum + (maximum - minimum) * rng.uniform(-0.2, 1.2, (EXTREME_ROW_COUNT, score_count))
    logits = rng.normal(size=(EXTREME_ROW_COUNT, score_count)) * rng.uniform(0.5, 6, (EXTREME_ROW_COUNT, 1))
    scores = expit(logits) if score_count == 1 else softmax(logits, axis=1)
    scores[-100:] = np.eye(score_count + 1)[rng.integers(score_count + 1, size=100), :score_count]
    return scores


def _add_special_scores(pipeline: Pipeline, scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Round half of `scores` as the fitted ones were, and set some to tied values and to sentinels."""
    tie_breaker = pipeline.tie_breaker
    scores[::2] = tie_breaker.round_scores(torch.from_numpy(scores[::2].T)).T.numpy()
    for index, column in enumerate(scores.T):
        special = [tie_breaker.starts[index], tie_breaker.stops[index]]
        # Probabilities of formats 1 and 2 have one validator column for all scores.
        special.append(pipeline.score_validator.sentinels.expand(-1, len(scores.T), 1)[:, index, 0])
        values = torch.cat(special).numpy()
        if len(values := values[np.isfinite(values)]):
            row_indices = rng.integers(len(column), size=SPECIAL_ROW_COUNT)
            column[row_indices] = rng.choice(values, SPECIAL_ROW_COUNT)
    return scores


def _generate_conditions(pipeline: Pipeline, rng: np.random.Generator) -> np.ndarray:
    """Return conditions inside the grid, on its edges and beyond them."""
    positions = rng.uniform(-0.1, 1.1, (EXTREME_ROW_COUNT, pipeline.condition_count))
    positions[1000:1200] = rng.integers(2, size=(200, pipeline.condition_count))
    return pipeline.grid.compute_conditions(torch.from_numpy(positions.T)).T.numpy()
