"""The comparisons of losses by Borisyak and Kazeev, on toy candidates. Every AUC uses the true labels.

As on their slides, no model stops early, and the network is Adam's last iterate, without averaging.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from unsculpt.errors import InputError
from unsculpt.metrics.roc import weighted_auc
from unsculpt.splot.classifiers.catboost import train_trees
from unsculpt.splot.classifiers.components import LOSSES_BY_NAME, build_component_set
from unsculpt.splot.classifiers.estimators import TwoSampleClassifier
from unsculpt.splot.classifiers.mlp import train_network
from unsculpt.splot.classifiers.options import LearnerOptions, ModelName, StudyOptions
from unsculpt.splot.classifiers.predictors import Predictor
from unsculpt.splot.classifiers.training_set import History
from unsculpt.splot.mass_fit.fit import fit_mass
from unsculpt.splot.results import EpochMetrics, LearningCurves, SizeScan
from unsculpt.splot.sweights import SPlot
from unsculpt.splot.toy import MASS_RANGE, Candidates, compute_two_sample_log_odds, generate_study_candidates
from unsculpt.utils.options import Device

BATCH_SIZE = 512  # the slides do not state it
TEST_ROW_COUNT = 20_000
# Outside the range of valid seeds, so that no training sample equals the test sample.
TEST_SEED = 2**32
TWO_SAMPLE_LOSSES = ("constrained_mse", "sweights", "ignore")


@dataclass(frozen=True)
class _Comparison:
    """The results of training with each loss on the same sample."""

    best_auc: float
    histories: dict[str, History]  # the last entry of each has the test AUC

    @property
    def aucs(self) -> dict[str, float]:
        return {loss: history[-1]["auc"] for loss, history in self.histories.items()}


def _compute_signal_sweights(toy: Candidates) -> np.ndarray:
    return SPlot(fit_mass(toy.mass, MASS_RANGE)).weights(toy.mass)["signal"]


def _compare_one_sample_losses(
    row_count: int, signal_fraction: float, options: LearnerOptions, monitor_epochs: bool = False
) -> _Comparison:
    toy = generate_study_candidates(row_count, signal_fraction, options.seed)
    sweights = _compute_signal_sweights(toy)
    test = generate_study_candidates(TEST_ROW_COUNT, signal_fraction, TEST_SEED)
    train_model = (
        partial(train_network, averaged_step_fraction=0) if options.model == "network" else train_trees
    )

    def compute_metrics(predictor: Predictor) -> dict[str, float]:
        auc = weighted_auc(test.label, predictor.predict_logits(test.features)[:, 0])
        return {"auc": auc.value, "auc_error": auc.error}

    histories = {}
    for loss in LOSSES_BY_NAME:
        targets = toy.label.astype(float) if loss == "labels" else sweights
        rows = build_component_set(
            toy.features, targets[:, None], np.ones(row_count), np.isfinite(targets), loss
        )
        predictor, history = train_model(
            rows, None, options, compute_metrics if monitor_epochs else lambda _: {}
        )
        history[-1] |= compute_metrics(predictor)
        histories[loss] = history
    return _Comparison(weighted_auc(test.label, test.signal_probability).value, histories)


def _compare_two_sample_losses(
    row_count: int, signal_fraction: float, options: LearnerOptions
) -> _Comparison:
    toys = [
        generate_study_candidates(row_count // 2, signal_fraction, options.seed, sample) for sample in (0, 1)
    ]
    features = np.concatenate([toy.features for toy in toys])
    sweights = np.concatenate([_compute_signal_sweights(toy) for toy in toys])
    labels = np.repeat([0, 1], row_count // 2)
    test_toys = [generate_study_candidates(TEST_ROW_COUNT // 2, 1, TEST_SEED, sample) for sample in (0, 1)]
    test_features = np.concatenate([toy.features for toy in test_toys])
    test_labels = np.repeat([0, 1], TEST_ROW_COUNT // 2)
    histories = {
        loss: TwoSampleClassifier(loss=loss, **options.model_dump())
        .fit(features, labels, sweights, monitor=(test_features, test_labels))
        .history_
        for loss in TWO_SAMPLE_LOSSES
    }
    return _Comparison(weighted_auc(test_labels, compute_two_sample_log_odds(test_features)).value, histories)


def compute_learning_curves(options: StudyOptions, seed: int, device: Device) -> LearningCurves:
    """Train a network with each loss, and record the test AUC of every epoch."""
    learner_options = LearnerOptions(
        seed=seed, device=device, epochs=options.curve_epochs, batch_size=BATCH_SIZE
    )
    comparison = _compare_one_sample_losses(
        options.curve_size, options.signal_share, learner_options, monitor_epochs=True
    )
    histories = {
        loss: [EpochMetrics(**metrics) for metrics in history]
        for loss, history in comparison.histories.items()
    }
    return LearningCurves(options.curve_size, comparison.best_auc, comparison.aucs, histories)


def scan_training_sizes(
    problem: str, model: ModelName, options: StudyOptions, seed: int, device: Device
) -> SizeScan:
    """Train `model` with each loss at each of its sizes in `options`."""
    comparison_functions: dict[str, Callable[[int, float, LearnerOptions], _Comparison]] = {
        "one_sample": _compare_one_sample_losses,
        "two_samples": _compare_two_sample_losses,
    }
    if problem not in comparison_functions:
        raise InputError(f"problem must be one of {', '.join(comparison_functions)}, got {problem!r}")
    learner_options = LearnerOptions(
        model=model,
        seed=seed,
        device=device,
        epochs=options.epochs,
        batch_size=BATCH_SIZE,
        trees=options.trees,
        validation_share=0,
    )
    sizes = options.sizes if model == "network" else options.catboost_sizes
    comparisons = [
        comparison_functions[problem](size, options.signal_share, learner_options) for size in sizes
    ]
    aucs = {
        loss: np.array([comparison.aucs[loss] for comparison in comparisons]) for loss in comparisons[0].aucs
    }
    return SizeScan(problem, model, list(sizes), comparisons[0].best_auc, aucs)
