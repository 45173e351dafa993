"""The terms of a mass fit's covariance, which comes from the data and from the templates' finite size.

Shapes use K for the number of components and P for the length of the model's `values`.
"""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d

from unsculpt.splot.mass_fit.binning import BIN_COUNT
from unsculpt.splot.mass_fit.model import MassModel
from unsculpt.splot.mass_fit.template import BinnedTemplate

# Regularizes a singular information matrix, so that an undetermined parameter gets a very large error.
RIDGE = 1e-12
# The standard deviation, in fine bins, of the kernel that averages the event weights locally.
SMOOTHING_WIDTH = BIN_COUNT / 64


def compute_scores(jacobian: np.ndarray, expectation: np.ndarray, candidate_count: int) -> np.ndarray:
    """Return the derivatives of log(`expectation`), shape (P, BIN_COUNT), from those of `expectation`."""
    # A component with zero yield can have a large derivative in bins whose expectation is almost zero.
    return jacobian / (expectation + 1e-6 / (BIN_COUNT * candidate_count))


def invert_information(information: np.ndarray) -> np.ndarray:
    """Return the regularized inverse of the Fisher `information`, shape (P, P)."""
    diagonal = information.diagonal() + RIDGE
    scale = np.sqrt(np.outer(diagonal, diagonal))
    return np.linalg.inv(information / scale + RIDGE * np.eye(len(scale))) / scale


def compute_data_variances(
    expectation: np.ndarray, weight_sums: np.ndarray, squared_weight_sums: np.ndarray
) -> np.ndarray:
    """Return the variance of each of `weight_sums`: its expected value times the local sum(w^2) / sum(w)."""
    total_weight = weight_sums.sum()
    local_sums = gaussian_filter1d(weight_sums, SMOOTHING_WIDTH)
    local_squared_sums = gaussian_filter1d(squared_weight_sums, SMOOTHING_WIDTH)
    # The ratio of the whole sample is a prior, which dominates where there are few candidates.
    global_ratio = squared_weight_sums.sum() / total_weight
    prior_sum = global_ratio / SMOOTHING_WIDTH
    local_ratio = (local_squared_sums + prior_sum * global_ratio) / (np.maximum(local_sums, 0) + prior_sum)
    return total_weight * expectation * local_ratio


def compute_template_variances(model: MassModel, values: np.ndarray, total_weight: float) -> np.ndarray:
    """Return the variance of each component's expected counts, shape (K, BIN_COUNT); 0 unless a template."""
    variances = np.zeros((len(model.shapes), BIN_COUNT))
    for index, (shape, parameters) in enumerate(
        zip(model.shapes, model.split_parameters(values), strict=True)
    ):
        if isinstance(shape, BinnedTemplate):
            bin_variances = shape.compute_bin_variances(parameters, model.quadrature.widths)
            variances[index] = (total_weight * values[index]) ** 2 * bin_variances
    return variances


def propagate_template_variances(
    template_variances: np.ndarray, bin_probabilities: np.ndarray, influences: Sequence[np.ndarray]
) -> np.ndarray:
    """Return the (Q, Q) covariance of Q quantities, given each component's (Q, BIN_COUNT) influence."""
    # A template is normalized, so only the difference from its mean influence contributes.
    centered = [
        influence - (influence @ probabilities)[:, None]
        for influence, probabilities in zip(influences, bin_probabilities, strict=True)
    ]
    return np.einsum("cib,cb,cjb->ij", centered, template_variances, centered, optimize=True)
