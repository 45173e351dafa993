"""The distribution of the background's flat coordinates, which defines the tight cuts of an export."""

import numpy as np

from unsculpt.decorrelate.paper.transport import PaperTransform
from unsculpt.decorrelate.preprocessing.input_validation import RANGE_MARGIN
from unsculpt.decorrelate.regression.normal_scores import NormalScoreMap
from unsculpt.decorrelate.transforms.base import ConditionalTransform
from unsculpt.decorrelate.transforms.composite import CalibratedTransform, WhitenedNetworkTransform
from unsculpt.decorrelate.transforms.monotone import MonotoneMap
from unsculpt.decorrelate.transforms.pipeline import Pipeline
from unsculpt.decorrelate.transforms.quantile import QuantileTransform
from unsculpt.decorrelate.transforms.sequence import TransformSequence

# The spacing of a `MonotoneMap`'s levels, which it does not store, is between this and 7 % more.
FORMAT1_LEVEL_SPACING_SIGMAS = 0.15
SIGMAS_PER_SCORE_RANGE = 8


def list_steps(transform: ConditionalTransform) -> list[ConditionalTransform]:
    """Return the transforms that `transform` applies in turn."""
    if isinstance(transform, TransformSequence):
        return [step for child in transform.steps for step in list_steps(child)]  # type: ignore[arg-type]
    return (
        [transform.joint, transform.marginal] if isinstance(transform, CalibratedTransform) else [transform]
    )


def get_target_marginals(transform: ConditionalTransform) -> list[NormalScoreMap] | None:
    """Return the background's distribution of each output of `transform`; None if it does not store them."""
    last_step = list_steps(transform)[-1]
    if isinstance(last_step, QuantileTransform):
        return [NormalScoreMap(*knots) for knots in last_step.target_knots.numpy()]
    return None


def estimate_marginals(pipeline: Pipeline, transform: ConditionalTransform) -> list[NormalScoreMap]:
    """Return `get_target_marginals` of a `transform` in `pipeline`, or else ones of a similar scale."""
    if marginals := get_target_marginals(transform):
        return marginals
    last_step = list_steps(transform)[-1]
    if isinstance(last_step, MonotoneMap):
        levels = np.arange(last_step.outputs.shape[1]) * FORMAT1_LEVEL_SPACING_SIGMAS
        # Quantiles of a tied target can be equal.
        outputs = last_step.outputs.numpy() + 1e-9 * levels
        return [NormalScoreMap(values, levels - levels.mean()) for values in outputs]
    if isinstance(last_step, WhitenedNetworkTransform | PaperTransform):
        target = last_step.target if isinstance(last_step, PaperTransform) else last_step.gaussian.target
        mean, std = target.mean.numpy(), target.scale.numpy()
    elif pipeline.encoder.kind == "probability":
        mean, std = np.zeros((1, 1)), np.ones((1, 1))
    else:
        std = np.ptp(compute_score_range(pipeline), axis=0)[:, None] / SIGMAS_PER_SCORE_RANGE
        mean = np.zeros_like(std)
    normal_scores = np.array([0.0, 1.0])
    return [NormalScoreMap(values, normal_scores) for values in mean + std * normal_scores]


def compute_score_range(pipeline: Pipeline) -> np.ndarray:
    """Return the minimum and the maximum fitted value of scores that are not probabilities, shape (2, K)."""
    low = pipeline.score_validator.low[:, 0].numpy()
    high = pipeline.score_validator.high[:, 0].numpy()
    margin = (high - low) * RANGE_MARGIN / (1 + 2 * RANGE_MARGIN)
    return np.array([low + margin, high - margin])


def compute_error_scales(pipeline: Pipeline, flat_scores: np.ndarray) -> np.ndarray:
    """Return the unit of errors in `flat_scores`, shape (..., K): their magnitude or their spread."""
    if pipeline.decoder.kind == "probability" or pipeline.decoder.is_multiclass:
        return np.maximum(np.abs(flat_scores), 1)
    widths = [marginal.compute_width() for marginal in estimate_marginals(pipeline, pipeline.transform)]
    return np.maximum(np.abs(flat_scores), widths)
