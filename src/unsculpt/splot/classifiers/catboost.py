"""CatBoost with the losses for sWeighted data.

CatBoost passes one target per row to a custom loss, and rejects negative weights. It therefore gets
the row index as its target, and the loss uses that index to look up the actual targets and weight.

Its multiclass interface calls Python once per row, which is too slow. The logits therefore take turns:
each gets a few trees while the others are fixed.
"""

import json
import math
import warnings
from collections.abc import Iterator
from dataclasses import fields
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from scipy.special import expit

from unsculpt.errors import InputError
from unsculpt.splot.classifiers.options import LearnerOptions
from unsculpt.splot.classifiers.predictors import TreePredictor, iterate_chunks
from unsculpt.splot.classifiers.training_set import History, MetricsCallback, TrainingSet
from unsculpt.utils.optional_imports import import_optional
from unsculpt.utils.progress import create_progress_bar

DEFAULT_LEARNING_RATE = 0.05
DEPTH = 6
MAX_FEATURE_VALUE = 1e37
TREES_PER_TURN = 25
# Training stops after this number of trees per logit without an improvement of the validation loss.
EARLY_STOPPING_TREE_COUNT = 50
# CatBoost needs several times the memory of its features, so beyond this number each turn gets other rows.
MAX_ROW_COUNT = 2**19
# The training loss is only for display, so a sample of this size is enough.
HISTORY_ROW_COUNT = 2**14


class _Objective:
    """CatBoost's interface of a custom loss, for an increment of one logit while the others are fixed.

    CatBoost calls it for every few hundred rows, so whatever is constant is computed beforehand.
    """

    def __init__(self, rows: TrainingSet, logits: np.ndarray, logit_index: int) -> None:
        self._compute_derivatives = rows.loss.compute_derivatives
        self._logit_index = logit_index
        self._targets = rows.gather_targets()
        self._weights = rows.gather_weights()
        # The log-odds of this class against the rest, and the shares of the other classes in that rest.
        self._log_odds = np.empty(len(rows))
        self._shares = np.empty_like(self._targets)
        for chunk in iterate_chunks(len(rows)):
            other_logits = np.pad(logits[chunk], ((0, 0), (0, 1)))
            other_logits[:, logit_index] = -np.inf
            log_sums = np.logaddexp.reduce(other_logits, axis=1)
            self._log_odds[chunk] = logits[chunk, logit_index] - log_sums
            self._shares[chunk] = np.exp(other_logits - log_sums[:, None])

    def calc_ders_range(
        self, approxes: np.ndarray, row_indices: np.ndarray, _weights: object
    ) -> list[tuple[float, float]]:
        indices = np.asarray(row_indices, np.intp)
        probability = expit(self._log_odds[indices] + approxes)
        probabilities = self._shares.take(indices, axis=0) * (1 - probability)[:, None]
        probabilities[:, self._logit_index] = probability
        targets = self._targets.take(indices, axis=0)
        gradient, hessian = self._compute_derivatives(probabilities, targets, self._logit_index)
        weights = self._weights[indices]
        # CatBoost maximizes its objective, so both derivatives are negated.
        return list(zip((-weights * gradient).tolist(), (-np.abs(weights) * hessian).tolist(), strict=True))


class _LossTracker:
    """The loss of some rows after each tree."""

    def __init__(self, rows: TrainingSet) -> None:
        self._rows = rows
        self._features = rows.gather_features()
        self._logits = np.tile(rows.initial_logits, (len(rows), 1))

    def add_trees(self, trees: TreePredictor) -> list[float]:
        losses = []
        for logit_index, outputs in trees.iterate_tree_outputs(self._features):
            self._logits[:, logit_index] += outputs
            losses.append(float(self._rows.compute_losses(self._logits).mean()))
        return losses


def train_trees(
    training_set: TrainingSet,
    validation_set: TrainingSet | None,
    options: LearnerOptions,
    compute_metrics: MetricsCallback,
) -> tuple[TreePredictor, History]:
    """Train, with one history entry per tree; with a `validation_set`, drop the trees after the best one."""
    logit_count = len(training_set.initial_logits)
    trackers = {"loss": _LossTracker(training_set.select_rows(np.s_[:HISTORY_ROW_COUNT]))}
    if validation_set is not None:
        trackers["validation_loss"] = _LossTracker(validation_set.select_rows(np.s_[:MAX_ROW_COUNT]))
    curves: dict[str, list[float]] = {key: [] for key in trackers}
    turns = []
    with create_progress_bar("train", options.trees * logit_count, "trees") as progress_bar:
        for trees in _iterate_turns(training_set, options):
            turns.append(trees)
            for key, tracker in trackers.items():
                curves[key] += tracker.add_trees(trees)
            progress_bar.update(len(trees.thresholds))
            tree_count = len(curves["loss"])
            best_tree_count = (
                tree_count if validation_set is None else int(np.argmin(curves["validation_loss"])) + 1
            )
            if tree_count - best_tree_count >= EARLY_STOPPING_TREE_COUNT * logit_count:
                break
    arrays = {
        field.name: np.concatenate([getattr(trees, field.name) for trees in turns])[:best_tree_count]
        for field in fields(TreePredictor)
        if field.name != "offset"
    }
    predictor = TreePredictor(training_set.initial_logits, **arrays)
    history = [dict(zip(curves, losses, strict=True)) for losses in zip(*curves.values(), strict=True)]
    history[-1] |= compute_metrics(predictor)
    return predictor, history


def _iterate_turns(rows: TrainingSet, options: LearnerOptions) -> Iterator[TreePredictor]:
    """Yield the trees of each turn, without an offset, until every logit has `options.trees`."""
    catboost = import_optional("catboost", extra="catboost")
    thread_count = torch.get_num_threads()
    logits = np.tile(rows.initial_logits, (len(rows), 1))
    subset_count = math.ceil(len(rows) / MAX_ROW_COUNT)
    seeds = count(options.seed)
    try:
        for turn_index, start in enumerate(range(0, options.trees, TREES_PER_TURN)):
            selection = np.s_[turn_index % subset_count :: subset_count]
            subset = rows.select_rows(selection)
            if turn_index == 0 or subset_count > 1:
                pool = catboost.Pool(
                    _gather_finite_features(subset), np.arange(len(subset), dtype=np.float32)
                )
                pool.quantize(random_seed=options.seed)
            for logit_index in range(logits.shape[1]):
                model = catboost.CatBoost(
                    {
                        "loss_function": _Objective(subset, logits[selection], logit_index),
                        # CatBoost requires a metric; this one is cheap, and its value is not used.
                        "eval_metric": "RMSE",
                        "iterations": min(TREES_PER_TURN, options.trees - start),
                        "depth": DEPTH,
                        "learning_rate": options.learning_rate or DEFAULT_LEARNING_RATE,
                        "leaf_estimation_method": "Newton",
                        "leaf_estimation_iterations": 1,
                        "random_seed": next(seeds),
                        "thread_count": thread_count,
                        "allow_writing_files": False,
                        "logging_level": "Silent",
                    }
                )
                with warnings.catch_warnings():
                    # CatBoost warns that it cannot compile the loss with Numba; it is vectorized instead.
                    warnings.filterwarnings("ignore", ".*(numba|optimi?ze method)")
                    model.fit(pool)
                trees = _convert_trees(model, logit_index, logits.shape[1])
                for chunk in iterate_chunks(len(rows)):
                    logits[chunk] += trees.predict_logits(rows.features, rows.row_indices[chunk])
                yield trees
    except catboost.CatBoostError as error:
        raise InputError(f"CatBoost cannot train on these features: {error}") from None


def _gather_finite_features(rows: TrainingSet) -> np.ndarray:
    """Return the features without infinities, which could become thresholds that JSON cannot hold."""
    features = rows.gather_features()
    # Like NaN, minus infinity exceeds no threshold.
    return np.nan_to_num(features, copy=False, nan=np.nan, posinf=MAX_FEATURE_VALUE, neginf=np.nan)


def _convert_trees(model: Any, logit_index: int, logit_count: int) -> TreePredictor:
    """Read the trees of a CatBoost `model` from its JSON format; a shallow tree is padded to `DEPTH`."""
    with TemporaryDirectory() as directory:
        path = Path(directory) / "model.json"
        model.save_model(str(path), format="json")
        stored_trees = json.loads(path.read_text())["oblivious_trees"]
    tree_count = len(stored_trees)
    trees = TreePredictor(
        offset=np.zeros(logit_count),
        feature_indices=np.zeros((tree_count, DEPTH), np.int32),
        thresholds=np.full((tree_count, DEPTH), np.inf, np.float32),
        leaf_values=np.zeros((tree_count, 2**DEPTH)),
        logit_indices=np.full(tree_count, logit_index, np.int32),
    )
    for tree_index, tree in enumerate(stored_trees):
        trees.leaf_values[tree_index, : len(tree["leaf_values"])] = tree["leaf_values"]
        for depth, split in enumerate(tree["splits"] or []):
            trees.feature_indices[tree_index, depth] = split["float_feature_index"]
            trees.thresholds[tree_index, depth] = split["border"]
    return trees
