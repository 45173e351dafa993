"""Recovery of the per-candidate component probabilities from existing sWeights."""

import numpy as np
from numpy.typing import ArrayLike

from unsculpt.errors import InputError
from unsculpt.splot.mass_fit.model import MAX_COMPONENT_COUNT
from unsculpt.utils.validation import as_columns, as_weights

# A probability may be negative by the rounding of stored sWeights, plus this number of standard errors.
ROUNDING_TOLERANCE = 2e-3
MAX_SIGNIFICANCE = 5
SUM_TOLERANCE = 10 * ROUNDING_TOLERANCE
# NumPy's default is below the rounding error of a sum over many rows.
RANK_TOLERANCE = 1e-11


def probabilities_from_sweights(sweights: ArrayLike, sample_weight: ArrayLike | None = None) -> np.ndarray:
    """Compute p(component | mass) from sWeights W, as P = W (W^T W)^-1 diag(column sums of W).

    The rows must be the whole fitted sample or a random subset of it. A cut after the fit biases
    the result, and not every cut can be detected.

    Parameters
    ----------
    sweights : array-like of shape (N, K) or (N,)
        Classic sWeights, one column per component. For two components, the signal's column is sufficient.
    sample_weight : array-like of shape (N,), optional
        Event weights, if `sweights` includes them as a factor.

    Returns
    -------
    ndarray of shape (N, K)
        Probabilities; NaN in rows with a NaN sWeight or a zero event weight.

    Raises
    ------
    InputError
        If the sWeights are constant, or imply probabilities that are negative or do not sum to 1.
    """
    all_sweights = as_columns(sweights, "sweights", MAX_COMPONENT_COUNT).astype(float)
    event_weights = as_weights(sample_weight, len(all_sweights), "sweights")
    valid_mask = np.isfinite(all_sweights).all(axis=1) & np.isfinite(event_weights) & (event_weights != 0)
    event_weights = event_weights[valid_mask]
    unit_sweights = all_sweights[valid_mask] / event_weights[:, None]
    if unit_sweights.shape[1] == 1:
        unit_sweights = np.hstack([unit_sweights, 1 - unit_sweights])

    gram = (unit_sweights.T * event_weights) @ unit_sweights
    rank = np.linalg.matrix_rank(gram, rtol=RANK_TOLERANCE)
    if rank < len(gram):
        raise InputError(
            f"sweights must vary between rows: {len(gram)} components require rank {len(gram)}, got {rank}"
        )
    inverse_gram = np.linalg.inv(gram)
    probabilities = unit_sweights @ inverse_gram * (event_weights @ unit_sweights)
    if not _is_valid_probability_matrix(probabilities, unit_sweights, event_weights, inverse_gram):
        raise InputError(
            "sweights must come from one complete fit, but imply probabilities that are negative or do not "
            "sum to 1: a cut was applied after the fit, a component is missing, or sample_weight is missing"
        )
    probabilities = probabilities.clip(min=0)
    result = np.full((len(all_sweights), len(gram)), np.nan)
    result[valid_mask] = probabilities / probabilities.sum(axis=1, keepdims=True)
    return result


def _is_valid_probability_matrix(
    probabilities: np.ndarray, sweights: np.ndarray, event_weights: np.ndarray, inverse_gram: np.ndarray
) -> bool:
    """Return whether the rows sum to 1 and are non-negative, within the sampling error of a random subset."""
    for component_index, row_index in enumerate(probabilities.argmin(axis=0)):
        # The influence of each row on this component's smallest probability.
        coefficients = inverse_gram @ sweights[row_index]
        through_gram = sweights @ coefficients * probabilities[:, component_index]
        through_yield = coefficients[component_index] * sweights[:, component_index]
        error = np.linalg.norm(event_weights * (through_gram - through_yield))
        if probabilities[row_index, component_index] < -ROUNDING_TOLERANCE - MAX_SIGNIFICANCE * error:
            return False
    return bool(np.abs(probabilities.sum(axis=1) - 1).max() < SUM_TOLERANCE)
