"""The training set of a classifier of two weighted samples, and the removal of negative weights."""

import numpy as np
from scipy.special import expit

from unsculpt.errors import InputError
from unsculpt.splot.classifiers.components import build_component_set
from unsculpt.splot.classifiers.options import LearnerOptions
from unsculpt.splot.classifiers.training import train_predictor
from unsculpt.splot.classifiers.training_set import Loss, TrainingSet


def build_two_sample_set(
    features: np.ndarray, labels: np.ndarray, weights: np.ndarray, row_indices: np.ndarray, loss: Loss
) -> tuple[TrainingSet, float]:
    """Return a set in which both samples have the same total weight, and the log of their actual ratio.

    `labels` is true for sample 1. Without the balance, a sample with small weights would be ignored.
    """
    balanced_weights = np.zeros(len(weights), np.float32)
    balanced_weights[row_indices] = 1
    totals = []
    for label in (False, True):
        sample_mask = (labels == label) & (balanced_weights != 0)
        totals.append(weights.sum(where=sample_mask, dtype=float))
        if not totals[-1] > 0:
            raise InputError(
                f"the weights of class {label:d} must have a sum above zero, "
                f"got {totals[-1]:g} in {np.count_nonzero(sample_mask)} rows"
            )
        np.divide(weights, totals[-1], out=balanced_weights, where=sample_mask)
    balanced_weights *= len(row_indices) / np.abs(balanced_weights).sum(dtype=float)
    rows = TrainingSet(features, labels[:, None], balanced_weights, row_indices, loss, np.full(2, 0.5))
    return rows, float(np.log(totals[1] / totals[0]))


def remove_negative_weights(
    features: np.ndarray,
    weights: np.ndarray,
    event_weights: np.ndarray,
    sample_mask: np.ndarray,
    loss: str,
    options: LearnerOptions,
) -> None:
    """Replace one sample's `weights`, in place, by non-negative ones with the same mean at any features."""
    if (weights[sample_mask] >= 0).all():
        return
    if loss == "likelihood" and (weights != event_weights)[sample_mask].any():
        base_weights = event_weights
    else:
        # The mean of w / |w|, weighted by |w|, is at most 1 for any weights; the mean of w itself is not.
        base_weights = np.abs(weights)
        loss = "constrained_mse"
    rows = build_component_set(
        features, np.where(sample_mask, weights, np.nan)[:, None], base_weights, sample_mask, loss
    )
    logits = train_predictor(rows, options).predictor.predict_logits(features, rows.row_indices)
    weights[sample_mask] = base_weights[sample_mask] * expit(logits[:, 0])
