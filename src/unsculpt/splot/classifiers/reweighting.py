"""The density ratio of sWeighted data to simulation: splines, and a network for what they miss."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from unsculpt.splot.classifiers.options import LearnerOptions
from unsculpt.splot.classifiers.predictors import Predictor, SumPredictor, iterate_chunks
from unsculpt.splot.classifiers.spline_fit import fit_splines
from unsculpt.splot.classifiers.training import train_predictor
from unsculpt.splot.classifiers.training_set import RATIO_LOSS, TrainingSet, find_row_indices
from unsculpt.splot.classifiers.two_samples import build_two_sample_set

CORRECTION_OPTIONS = LearnerOptions(
    hidden=(32, 32), epochs=30, batch_size=1024, learning_rate=0.01, early_stopping_epochs=4, device="cpu"
)
# The network is kept only if it lowers the validation loss by this number of standard errors.
MIN_CORRECTION_SIGNIFICANCE = 2.5
MIN_NEGATIVE_ROW_COUNT = 50
BACKGROUND_ITERATION_COUNT = 4
# The background's sum of squared sWeights, relative to that of its negative ones; about 2 to 5.
BACKGROUND_VARIANCE_FACTOR = 3


def fit_log_ratio(
    features: np.ndarray, target_mask: np.ndarray, weights: np.ndarray, row_indices: np.ndarray, seed: int
) -> Predictor:
    """Learn the log of the ratio of two normalized densities: the rows in `target_mask` over the others."""
    rows, _ = build_two_sample_set(features, target_mask, weights, row_indices, RATIO_LOSS)
    _downweight_background(rows, seed)
    splines = fit_splines(rows, seed)
    correction = _train_correction(rows, splines, seed)
    return splines if correction is None else SumPredictor(np.zeros(1), [splines, correction])


def _downweight_background(rows: TrainingSet, seed: int) -> None:
    """Scale the weights of both samples, in place, by the inverse of the target's local noise.

    A factor that depends only on the features leaves the ratio unchanged. Without it, the fit follows the
    fluctuations of the sWeights where the background is large. Negative sWeights show where that is.
    """
    target_mask = rows.targets[:, 0]
    negative_mask = target_mask & (rows.weights < 0)
    if np.count_nonzero(negative_mask) < MIN_NEGATIVE_ROW_COUNT:
        return
    variances = np.square(rows.weights)
    noise_fraction = BACKGROUND_VARIANCE_FACTOR * variances.sum(where=negative_mask) / variances.sum()
    del variances
    indices = find_row_indices(negative_mask | (~target_mask & (rows.weights != 0)))
    noise_rows, _ = build_two_sample_set(rows.features, target_mask, np.abs(rows.weights), indices, rows.loss)
    noise_ratio = fit_splines(noise_rows, seed, BACKGROUND_ITERATION_COUNT).shift_logits(
        np.log(noise_fraction)
    )
    for chunk in iterate_chunks(len(rows)):
        indices = rows.row_indices[chunk]
        rows.weights[indices] *= expit(-noise_ratio.predict_logits(rows.features, indices)[:, 0])


def _train_correction(rows: TrainingSet, base: Predictor, seed: int) -> Predictor | None:
    """Return a network that adds to the logits of `base`, or None if it brings no significant gain."""
    base_logits = np.zeros(rows.targets.shape, np.float32)
    for chunk in iterate_chunks(len(rows)):
        base_logits[rows.row_indices[chunk]] = base.predict_logits(rows.features, rows.row_indices[chunk])
    rows = replace(rows, base_logits=base_logits)
    result = train_predictor(rows, CORRECTION_OPTIONS.model_copy(update={"seed": seed}))
    validation_set = rows.replace_rows(result.validation_indices)
    logits = result.predictor.predict_logits(rows.features, result.validation_indices)
    gains = validation_set.compute_losses(np.zeros_like(logits)) - validation_set.compute_losses(logits)
    return result.predictor if gains.sum() > MIN_CORRECTION_SIGNIFICANCE * np.linalg.norm(gains) else None
