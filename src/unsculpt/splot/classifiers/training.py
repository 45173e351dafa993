"""Training of either model on a `TrainingSet`, with a validation split for early stopping."""

from dataclasses import dataclass

import numpy as np

from unsculpt.errors import InputError
from unsculpt.splot.classifiers.catboost import train_trees
from unsculpt.splot.classifiers.mlp import train_network
from unsculpt.splot.classifiers.options import LearnerOptions
from unsculpt.splot.classifiers.predictors import Predictor, iterate_chunks
from unsculpt.splot.classifiers.training_set import History, MetricsCallback, TrainingSet


@dataclass(frozen=True)
class TrainingResult:
    """A trained predictor and its learning curves."""

    predictor: Predictor
    history: History
    validation_indices: np.ndarray  # the rows that only decided when to stop


def check_finite_features(features: np.ndarray, row_indices: np.ndarray | None = None) -> None:
    """Raise `InputError` unless a network can evaluate `features`, shape (N, F), or its `row_indices`."""
    for chunk in iterate_chunks(len(features if row_indices is None else row_indices)):
        finite_mask = np.isfinite(features[chunk if row_indices is None else row_indices[chunk]])
        if not finite_mask.all():
            raise InputError(
                f"model='network' requires finite features, but feature {finite_mask.all(axis=0).argmin()} "
                "has NaN or infinite values; impute them, or use model='catboost'"
            )


def train_predictor(
    rows: TrainingSet, options: LearnerOptions, compute_metrics: MetricsCallback = lambda _: {}
) -> TrainingResult:
    """Split `rows` at random into a training and a validation set, and train `options.model`."""
    validation_count = round(options.validation_share * len(rows))
    if validation_count == len(rows):
        raise InputError(
            f"validation_share={options.validation_share:g} leaves none of {len(rows)} rows to train on"
        )
    if options.model == "network":
        check_finite_features(rows.features, rows.row_indices)
    rows = rows.replace_rows(np.random.default_rng(options.seed).permutation(rows.row_indices))
    training_set = rows.select_rows(np.s_[validation_count:])
    validation_set = rows.select_rows(np.s_[:validation_count])
    train_model = train_network if options.model == "network" else train_trees
    predictor, history = train_model(
        training_set, validation_set if validation_count else None, options, compute_metrics
    )
    return TrainingResult(predictor, history, validation_set.row_indices.copy())
