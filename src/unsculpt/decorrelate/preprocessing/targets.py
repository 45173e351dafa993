"""The target distributions of the flat scores, each as a sample of coordinates."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import softmax

from unsculpt.decorrelate.options import CnotsOptions
from unsculpt.decorrelate.preprocessing.encoding import ScoreDecoder
from unsculpt.decorrelate.preprocessing.fit_data import FitData
from unsculpt.decorrelate.preprocessing.input_validation import compute_probability_mask
from unsculpt.decorrelate.preprocessing.weights import resample_indices
from unsculpt.errors import InputError

DRAW_COUNT = 2**18
MIN_TARGET_ROW_COUNT = 100
SOURCE_KS_TOLERANCE = 0.03


@dataclass(frozen=True)
class Target:
    """A target distribution, and the decoder from its coordinates to scores."""

    coordinates: np.ndarray  # (dimensions, draws), unweighted and in random order
    decoder: ScoreDecoder
    ks_tolerance: float = 0.012  # the maximum KS distance of a smooth approximation, in each coordinate
    is_gaussian: bool = False
    is_source: bool = False


def make_source_target(data: FitData) -> Target:
    """Return the inclusive distribution of the fitted jets."""
    draw_count = min(len(data.weights), 4 * DRAW_COUNT)
    row_indices = resample_indices(data.inclusive_weights, draw_count, data.rng)
    return Target(
        data.coordinates.take(row_indices, axis=1), data.decoder, SOURCE_KS_TOLERANCE, is_source=True
    )


def make_target(data: FitData, options: CnotsOptions, target_sample: np.ndarray | None) -> Target:
    """Return the target that `options` names, or that of the scores `target_sample` (rows, columns)."""
    shape = (data.dimension_count, DRAW_COUNT)
    if options.target == "source":
        return make_source_target(data)
    if target_sample is not None:
        return Target(_encode_target_sample(data, target_sample), data.decoder)
    if options.target == "normal" and not data.decoder.is_multiclass:
        return Target(data.rng.standard_normal(shape), data.decoder, is_gaussian=True)
    if options.target == "uniform" and data.decoder.kind == "real":
        return Target(data.rng.logistic(size=shape), ScoreDecoder("probability", is_multiclass=False))

    if options.target == "normal":
        draws = softmax(data.rng.standard_normal((data.dimension_count + 1, DRAW_COUNT)), axis=0)
    else:
        draws = data.rng.dirichlet(_get_concentrations(data, options), DRAW_COUNT).T
    probabilities = torch.tensor(draws)
    return Target(data.encoder.fit(probabilities, "probability")(probabilities).numpy(), data.decoder)


def _get_concentrations(data: FitData, options: CnotsOptions) -> np.ndarray:
    """Return the Dirichlet parameter of each class."""
    class_count = data.dimension_count + 1
    if options.target == "uniform":
        return np.ones(class_count)
    if data.decoder.kind == "real":
        raise InputError("target='dirichlet' requires score_kind='probability' or 'logit', got 'real'")
    value_count = np.size(options.concentration)
    if value_count not in (1, class_count):
        raise InputError(
            f"concentration must have one value, or one per class, got {value_count} values "
            f"for {class_count} classes"
        )
    return np.broadcast_to(options.concentration, class_count)


def _encode_target_sample(data: FitData, target_sample: np.ndarray) -> np.ndarray:
    """Validate and shuffle `target_sample`, and return its coordinates, shape (dimensions, rows)."""
    kind = data.decoder.kind
    row_count, column_count = target_sample.shape
    score_count = data.dimension_count + data.decoder.is_multiclass
    if column_count != score_count:
        raise InputError(f"target has {column_count} columns, but the scores have {score_count}")
    if row_count < MIN_TARGET_ROW_COUNT:
        raise InputError(f"target must have at least {MIN_TARGET_ROW_COUNT} rows, got {row_count}")
    scores = torch.tensor(data.rng.permutation(target_sample).T.astype(float))
    valid_mask = compute_probability_mask(scores) if kind == "probability" else scores.isfinite().all(dim=0)
    if not valid_mask.all():
        raise InputError(
            f"target must hold valid scores of score_kind={kind!r}, "
            f"got {int((~valid_mask).sum())} invalid rows"
        )
    coordinates = data.encoder.fit(scores, kind)(scores).numpy()
    if (np.ptp(coordinates, axis=1) == 0).any():
        raise InputError("target must vary in every column, got a constant column")
    return coordinates
