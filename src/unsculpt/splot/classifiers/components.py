"""The training set of a classifier of the components of one sWeighted sample."""

import numpy as np

from unsculpt.errors import InputError
from unsculpt.splot.classifiers.predictors import iterate_chunks
from unsculpt.splot.classifiers.training_set import (
    CONSTRAINED_MSE,
    LIKELIHOOD,
    LOG_LOSS,
    TrainingSet,
    find_row_indices,
)
from unsculpt.splot.probabilities import probabilities_from_sweights

LOSSES_BY_NAME = {
    "constrained_mse": CONSTRAINED_MSE,
    "likelihood": LIKELIHOOD,
    "sweights": LOG_LOSS,
    "labels": LOG_LOSS,
}
# The map from sWeights to densities is linear, so a sample of this size determines it.
RECOVERY_ROW_COUNT = 2**18
# In a sample of pure signal, a fit can give the signal slightly more than the total weight.
MAX_COMPONENT_FRACTION = 1.05


def sum_sweights(sweights: np.ndarray) -> np.ndarray:
    """Return the event weights that `sweights`, shape (N, K), imply: their sum, or 1 for a single column."""
    return sweights.sum(axis=1) if sweights.shape[1] > 1 else np.broadcast_to(1.0, len(sweights))


def find_weighted_rows(sweights: np.ndarray, event_weights: np.ndarray) -> np.ndarray:
    """Return the mask of the rows with finite `sweights`, shape (N, K), and a nonzero event weight."""
    return np.isfinite(sweights).all(axis=1) & np.isfinite(event_weights) & (event_weights != 0)


def build_component_set(
    features: np.ndarray,
    sweights: np.ndarray,
    event_weights: np.ndarray,
    row_mask: np.ndarray,
    loss: str,
    densities: np.ndarray | None = None,
    class_count: int = 2,
) -> TrainingSet:
    """Build the training set of the rows in `row_mask`, a subset of `find_weighted_rows`.

    `sweights` has a column for each of the first `class_count` - 1 components or more, and includes the
    `event_weights`. The last class is the sum of all other components. The likelihood recovers `densities`,
    shape (N, `class_count`), from the sWeights of all rows if they are None.
    """
    row_indices = find_row_indices(row_mask)
    total_weight = event_weights.sum(where=row_mask, dtype=float)
    if total_weight <= 0:
        raise InputError(
            "the rows with an sWeight must have a total sample_weight above zero, "
            f"got {total_weight:g} in {len(row_indices)} rows"
        )
    class_sweights = sweights[:, : class_count - 1]
    fractions = class_sweights.sum(axis=0, where=row_mask[:, None], dtype=float) / total_weight
    if fractions.sum() > MAX_COMPONENT_FRACTION:
        raise InputError(
            f"the sWeights sum to {fractions.sum():.3g} times the total event weight; "
            "if they include event weights, pass those too, as sample_weight or --weight"
        )
    density_map = None
    if loss == "likelihood" and densities is None:
        density_map = _recover_density_map(sweights, event_weights, class_count)

    targets = np.zeros(class_sweights.shape, np.float32)
    absolute_weight_sum = 0.0
    for chunk in iterate_chunks(len(row_indices)):
        indices = row_indices[chunk]
        unit_sweights = sweights[indices] / event_weights[indices, None]
        absolute_weight_sum += np.abs(event_weights[indices]).sum(dtype=float)
        if density_map is not None:
            recovered_densities = (_complete_sweights(unit_sweights) @ density_map).clip(min=0)
            targets[indices] = _normalize_densities(recovered_densities)
        elif loss == "likelihood" and densities is not None:
            targets[indices] = _normalize_densities(densities[indices])
        else:
            targets[indices] = unit_sweights[:, : class_count - 1]
    if event_weights.min() == event_weights.max():
        weights = np.broadcast_to(np.float32(1), len(targets))  # takes no memory
    else:
        weights = np.divide(event_weights, absolute_weight_sum / len(row_indices), dtype=np.float32)
    priors = np.append(fractions, 1 - fractions.sum())
    return TrainingSet(features, targets, weights, row_indices, LOSSES_BY_NAME[loss], priors)


def _complete_sweights(unit_sweights: np.ndarray) -> np.ndarray:
    """Add the background's column to that of the signal alone."""
    return np.hstack([unit_sweights, 1 - unit_sweights]) if unit_sweights.shape[1] == 1 else unit_sweights


def _recover_density_map(sweights: np.ndarray, event_weights: np.ndarray, class_count: int) -> np.ndarray:
    """Return the matrix that maps sWeights to p(m | class), up to an irrelevant factor per row."""
    indices = find_row_indices(find_weighted_rows(sweights, event_weights))
    np.random.default_rng(0).shuffle(indices)
    indices = indices[:RECOVERY_ROW_COUNT]
    weights = event_weights[indices].astype(float)
    try:
        probabilities = probabilities_from_sweights(sweights[indices], weights)
    except InputError as error:
        raise InputError(f"{error}. Pass the fit's densities, or use the loss 'constrained_mse'") from None
    probabilities = np.add.reduceat(probabilities, np.arange(class_count), axis=1)
    densities = probabilities / np.average(probabilities, axis=0, weights=weights)
    return np.linalg.lstsq(_complete_sweights(sweights[indices] / weights[:, None]), densities)[0]


def _normalize_densities(densities: np.ndarray) -> np.ndarray:
    """Return the likelihood's targets, shape (N, K - 1), for `densities` of shape (N, K)."""
    density_sums = densities.sum(axis=1, keepdims=True)
    invalid_rows = densities[~((densities >= 0) & (density_sums > 0) & np.isfinite(density_sums)).all(axis=1)]
    if len(invalid_rows):
        raise InputError(
            "densities must be non-negative with a positive sum in every row that has an sWeight, "
            f"got {invalid_rows[0].tolist()}"
        )
    return densities[:, :-1] / density_sums
