"""Training of a `FoldModel` on arrays, and its results on the rows that each predictor has not seen."""

from collections.abc import Sequence

import numpy as np

from unsculpt.core.weighted_stats import compute_effective_size
from unsculpt.errors import InputError
from unsculpt.splot.classifiers.diagnostics import compare_feature, compute_roc_curve
from unsculpt.splot.classifiers.fold_model import FoldModel
from unsculpt.splot.classifiers.options import LearnerOptions
from unsculpt.splot.classifiers.predictors import CappedPredictor, Predictor, iterate_chunks, to_probabilities
from unsculpt.splot.classifiers.results import ClassifierResult, FoldCurves, ReweightingResult
from unsculpt.splot.classifiers.reweighting import fit_log_ratio
from unsculpt.splot.classifiers.training import train_predictor
from unsculpt.splot.classifiers.training_set import TrainingSet, find_row_indices

MIN_ROW_COUNT = 50
# More rows would not change the ROC curve visibly.
MAX_TEST_ROW_COUNT = 2**18
RATIO_NAME = "weight_ratio"


def _check_folds(fold_indices: np.ndarray, fold_count: int, description: str) -> None:
    counts = [int(np.count_nonzero(fold_indices == index)) for index in range(fold_count)]
    if sum(counts) < MIN_ROW_COUNT * fold_count:
        raise InputError(
            f"training requires at least {MIN_ROW_COUNT * fold_count} usable {description}, got {sum(counts)}"
        )
    if min(counts) < sum(counts) / (4 * fold_count):
        raise InputError(
            f"the remainders of --fold-by on division by {fold_count} must give folds of similar size, "
            f"got {counts} {description}"
        )


def train_fold_classifier(
    rows: TrainingSet,
    sweights: np.ndarray,
    event_weights: np.ndarray,
    component_names: Sequence[str],
    fold_indices: np.ndarray,
    fold_count: int,
    loss_name: str,
    options: LearnerOptions,
) -> tuple[FoldModel, ClassifierResult]:
    """Train one predictor per fold. `sweights`, `event_weights` and `fold_indices` cover all N rows."""
    _check_folds(fold_indices[rows.row_indices], fold_count, "rows")
    for name, prior in zip(component_names, rows.priors, strict=True):
        if prior <= 0:
            raise InputError(f"the sWeights of {name} must have a positive sum, got {prior:.3g} of the total")
    rng = np.random.default_rng(options.seed)
    predictors, curves, test_indices, test_logits = [], [], [], []
    for fold_index in range(fold_count):
        if fold_count == 1:
            result = train_predictor(rows, options)
            indices = result.validation_indices
        else:
            fold_mask = fold_indices[rows.row_indices] == fold_index
            result = train_predictor(rows.select_rows(~fold_mask), options)
            indices = rng.permutation(rows.row_indices[fold_mask])
        predictors.append(result.predictor)
        curves.append(
            FoldCurves(
                *(np.array([step[key] for step in result.history]) for key in ("loss", "validation_loss"))
            )
        )
        test_indices.append(indices[: MAX_TEST_ROW_COUNT // fold_count].copy())
        test_logits.append(result.predictor.predict_logits(rows.features, test_indices[-1]))

    indices = np.concatenate(test_indices)
    probabilities = to_probabilities(np.concatenate(test_logits))
    roc_curves = {
        name: compute_roc_curve(probabilities[:, index], sweights[indices, index], event_weights[indices])
        for index, name in enumerate(component_names if len(component_names) > 2 else component_names[:1])
    }
    model = FoldModel("classifier", tuple(f"p_{name}" for name in component_names), predictors)
    step_name = "Epoch" if options.model == "network" else "Tree"
    return model, ClassifierResult(loss_name, step_name, curves, roc_curves, len(indices))


def train_fold_reweighter(
    features: np.ndarray,
    feature_names: Sequence[str],
    weights: np.ndarray,
    row_mask: np.ndarray,
    fold_indices: np.ndarray,
    fold_count: int,
    seed: int,
) -> tuple[FoldModel, ReweightingResult]:
    """Train on the rows in `row_mask`. The simulation comes first; `fold_indices` has only its rows."""
    simulated_count = len(fold_indices)
    target_mask = np.zeros(len(features), bool)
    target_mask[simulated_count:] = True
    _check_folds(fold_indices[row_mask[:simulated_count]], fold_count, "rows of the simulation")
    _check_folds(np.zeros(np.count_nonzero(row_mask & target_mask), np.int8), 1, "rows of the target")
    for description, mask in (("simulation", row_mask & ~target_mask), ("target", row_mask & target_mask)):
        if (total := weights.sum(where=mask, dtype=float)) <= 0:
            raise InputError(f"the weights of the {description} must have a positive sum, got {total:g}")

    effective_count = compute_effective_size(weights[row_mask & ~target_mask])
    # Truncated importance sampling: a row with a larger ratio would add more variance than it removes bias.
    max_ratio = np.sqrt(max(effective_count, MIN_ROW_COUNT))
    predictors: list[Predictor] = []
    ratios = np.zeros(simulated_count, np.float32)
    for fold_index in range(fold_count):
        fold_mask = row_mask & ~target_mask
        fold_mask[:simulated_count] &= fold_indices == fold_index
        training_mask = row_mask & ~fold_mask if fold_count > 1 else row_mask
        predictor = fit_log_ratio(features, target_mask, weights, find_row_indices(training_mask), seed)
        predictor = CappedPredictor(np.zeros(1), predictor, np.log([max_ratio]))
        indices = find_row_indices(fold_mask)
        for chunk in iterate_chunks(len(indices)):
            ratios[indices[chunk]] = np.exp(predictor.predict_logits(features, indices[chunk])[:, 0])
        mean_ratio = (weights[indices] * ratios[indices]).sum(dtype=float) / weights[indices].sum(dtype=float)
        if not 0 < mean_ratio < np.inf:
            raise InputError(
                f"the simulation has too few rows for its negative weights: the mean ratio is {mean_ratio:g}"
            )
        ratios[indices] /= mean_ratio
        predictors.append(predictor.shift_logits(-np.log(mean_ratio)))

    simulation, target = np.split(features, [simulated_count])
    old_weights, target_weights = np.split(np.where(row_mask, weights, 0), [simulated_count])
    new_weights = old_weights * ratios
    comparisons = [
        compare_feature(
            name, simulation[:, index], old_weights, new_weights, target[:, index], target_weights
        )
        for index, name in enumerate(feature_names)
    ]
    result = ReweightingResult(
        comparisons,
        effective_count,
        compute_effective_size(new_weights),
        float(ratios.max()),
    )
    return FoldModel("reweighter", (RATIO_NAME,), predictors), result
