"""Preprocessing of users' arrays: validation, the holdout split, tie breaking, encoding and weights."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from unsculpt.core.scores import MIN_JETS_PER_COORDINATE, is_multiclass
from unsculpt.decorrelate.options import DecorrelatorOptions
from unsculpt.decorrelate.preprocessing.encoding import RatioDecoder, RatioEncoder, ScoreDecoder, ScoreEncoder
from unsculpt.decorrelate.preprocessing.fit_data import FitData
from unsculpt.decorrelate.preprocessing.gaps import GapValidator, Window
from unsculpt.decorrelate.preprocessing.input_validation import InputValidator
from unsculpt.decorrelate.preprocessing.score_screening import (
    ScreenedScores,
    screen_scores,
)
from unsculpt.decorrelate.preprocessing.tie_breaking import TieBreaker
from unsculpt.decorrelate.preprocessing.tie_limit import compute_tie_limit
from unsculpt.decorrelate.preprocessing.weights import WeightScale
from unsculpt.decorrelate.regression.grid import ConditionGrid, GridLocation
from unsculpt.decorrelate.regression.grid_selection import choose_grid, find_condition_limits, find_core
from unsculpt.errors import InputError

MIN_EFFECTIVE_SIZE = 30


class InputArrays(NamedTuple):
    """Jets as the user passes them, one per row."""

    scores: np.ndarray  # (rows, scores)
    conditions: np.ndarray  # (rows, conditions)
    weights: np.ndarray  # (rows,)
    tie_keys: np.ndarray | None = None  # (rows, 1)
    blind_values: np.ndarray | None = None  # (rows, 1)

    def get_blinded_variable(self) -> np.ndarray:
        """Return `blind_values`, or else the first condition, in the precision that `transform` compares."""
        return (self.conditions if self.blind_values is None else self.blind_values)[:, 0].astype(float)

    def split_columns(self) -> list["InputArrays"]:
        """Return the inputs of each score column alone."""
        return [self._replace(scores=column[:, None]) for column in self.scores.T]

    def select_rows(self, row_indices: np.ndarray | slice) -> "InputArrays":
        arrays: list[Any] = [None if array is None else array[row_indices] for array in self]
        return InputArrays(*arrays)


# One pass over all jets of a fit.
InputChunks = Callable[[], Iterator[InputArrays]]


class BaseModules(Protocol):
    """The parts of a base model's pipeline that a fit on data keeps."""

    encoder: ScoreEncoder
    grid: ConditionGrid
    condition_validator: InputValidator
    gap_validator: GapValidator | None

    def locate_conditions(self, conditions: Tensor) -> tuple[Tensor, GridLocation, Tensor]: ...


@dataclass(frozen=True)
class PreprocessedData:
    """The jets to fit, the held-out jets, and the fitted modules that precede the encoder."""

    fit_data: FitData  # without the held-out jets, and those beyond the supported conditions
    all_data: FitData  # with the held-out jets
    fitted_row_count: int  # the valid rows that are not held out
    holdout: InputArrays
    excluded_counts: dict[str, int]  # by reason
    score_validator: InputValidator
    condition_validator: InputValidator
    gap_validator: GapValidator | None
    tie_breaker: TieBreaker
    score_sentinels: list[list[float]]  # those that occur in each column
    tie_limit: float | None  # see `compute_tie_limit`


class _ValidInputs(NamedTuple):
    """The valid rows of `InputArrays`, with the modules that do not depend on the holdout split."""

    row_indices: np.ndarray
    excluded_counts: dict[str, int]
    screened: ScreenedScores
    condition_validator: InputValidator
    tie_breaker: TieBreaker


def compute_holdout_size(row_count: int) -> int:
    """Return a tenth of a small sample, and a twentieth of a large one."""
    return max(min(row_count // 10, 10_000), row_count // 20)


def find_tie_limit(inputs: InputArrays, options: DecorrelatorOptions, directions: np.ndarray) -> float | None:
    """Return the `tie_limit` of `preprocess_inputs`, without the rest of its work."""
    return _compute_tie_limit(inputs, _validate_inputs(inputs, options), directions)


def preprocess_inputs(
    inputs: InputArrays, options: DecorrelatorOptions, directions: np.ndarray, base: BaseModules | None = None
) -> PreprocessedData:
    """Exclude invalid rows, shuffle and split the others, and fit every module except the transform."""
    kind = options.score_kind
    valid = _validate_inputs(inputs, options, base)
    rng = np.random.default_rng(options.seed)
    row_indices = rng.permutation(valid.row_indices)
    scores = to_column_tensor(inputs.scores.take(row_indices, axis=0))
    conditions = to_column_tensor(inputs.conditions.take(row_indices, axis=0))
    _check_not_constant(scores, "score")
    _check_not_constant(conditions, "condition")
    decoder = ScoreDecoder(kind, is_multiclass(len(scores), kind))

    score_validator = valid.screened.validator
    if kind != "probability":
        score_validator = score_validator.restrict_to_range(scores, add_codes=options.sentinels is None)
    untied_scores = valid.tie_breaker.dither_randomly(scores, rng)
    uses_ratios = decoder.is_multiclass and len(scores) > 2 and not options.is_published_recipe
    encoder = (
        base.encoder if base else (RatioEncoder if uses_ratios else ScoreEncoder).fit(untied_scores, kind)
    )
    if uses_ratios:
        decoder = RatioDecoder(kind, is_multiclass=True)
    coordinates = _clip_outliers(encoder(untied_scores).contiguous().numpy())
    if base:
        grid, condition_limits = base.grid, _restrict_base_limits(base, conditions, inputs, options)
    else:
        grid, condition_limits = choose_grid(conditions.numpy(), coordinates)
    condition_validator = valid.condition_validator.restrict_to_range(conditions, tuple(condition_limits))
    positions = grid.compute_positions(conditions)
    supported_mask = (condition_validator(conditions) & grid.contains_positions(positions)).numpy()
    if base:
        gap_validator = base.gap_validator
    else:
        window = None
        if options.blind_range:
            window = Window(*options.blind_range, inputs.get_blinded_variable()[row_indices[supported_mask]])
        gap_validator = GapValidator.fit(
            conditions.numpy().compress(supported_mask, axis=1),
            positions.numpy().compress(supported_mask, axis=1),
            grid,
            window,
        )
    stages: dict[str, Any] = {}

    def select_fit_data(first_index: int) -> FitData:
        indices = first_index + np.flatnonzero(supported_mask[first_index:])
        arrays = coordinates.take(indices, axis=1), positions.numpy().take(indices, axis=1).clip(0, 1)
        event_weights = inputs.weights[row_indices[indices]]
        weight_scale = WeightScale.fit(event_weights, arrays[1])
        weights = weight_scale.compute_fit_weights(event_weights, *arrays)
        return FitData(*arrays, *weights, weight_scale, grid, encoder, decoder, rng, stages)

    holdout_size = compute_holdout_size(len(row_indices))
    fit_data = select_fit_data(holdout_size)
    if fit_data.effective_size < MIN_EFFECTIVE_SIZE:
        raise InputError(
            f"too few jets: sample_weight must give at least {MIN_EFFECTIVE_SIZE} effective jets, "
            f"got {fit_data.effective_size:.0f}"
        )
    return PreprocessedData(
        fit_data=fit_data,
        all_data=select_fit_data(0),
        fitted_row_count=len(row_indices) - holdout_size,
        holdout=inputs.select_rows(row_indices[:holdout_size]),
        excluded_counts=valid.excluded_counts,
        score_validator=score_validator,
        condition_validator=condition_validator,
        gap_validator=gap_validator,
        tie_breaker=valid.tie_breaker,
        score_sentinels=valid.screened.sentinels,
        tie_limit=_compute_tie_limit(inputs, valid, directions),
    )


def _restrict_base_limits(
    base: BaseModules, conditions: Tensor, inputs: InputArrays, options: DecorrelatorOptions
) -> np.ndarray:
    """Return the limits, shape (2, conditions), that both `base` and the data with their window support."""
    limits = np.transpose([find_condition_limits(values) for values in conditions.numpy()])
    if options.blind_range and inputs.blind_values is None:
        window = np.r_[limits[:, 0], options.blind_range]
        limits[:, 0] = window.min(), window.max()
    return limits.clip(base.condition_validator.low.numpy().T, base.condition_validator.high.numpy().T)


def _validate_inputs(
    inputs: InputArrays, options: DecorrelatorOptions, base: BaseModules | None = None
) -> _ValidInputs:
    screened = screen_scores(to_column_tensor(inputs.scores), options)
    conditions = to_column_tensor(inputs.conditions)
    condition_validator, condition_mask = _validate_conditions(conditions)
    condition_masks = {"invalid condition": condition_mask}
    if base:
        supported_mask = base.locate_conditions(conditions)[2].numpy()
        condition_masks["conditions that base_model does not support"] = supported_mask
    row_indices, excluded_counts = select_valid_rows(inputs.weights, screened.valid_mask, condition_masks)
    _check_row_count(len(row_indices), options.count_dimensions(inputs.scores.shape[1]), excluded_counts)
    is_probability = options.score_kind == "probability"
    tie_breaker = TieBreaker.fit(screened.columns, is_probability, has_tie_key=inputs.tie_keys is not None)
    return _ValidInputs(row_indices, excluded_counts, screened, condition_validator, tie_breaker)


def _compute_tie_limit(inputs: InputArrays, valid: _ValidInputs, directions: np.ndarray) -> float | None:
    if not valid.tie_breaker.is_active:
        return None
    rows = inputs.select_rows(valid.row_indices)
    keys = rows.conditions if rows.tie_keys is None else np.hstack([rows.conditions, rows.tie_keys])
    return compute_tie_limit(
        to_column_tensor(rows.scores).numpy(), to_column_tensor(keys).numpy(), directions
    )


def _clip_outliers(coordinates: np.ndarray) -> np.ndarray:
    """Limit each coordinate to one length beyond its core, so that no row can dominate a moment."""
    low, high = np.transpose([find_core(values) for values in coordinates])[..., None]
    return coordinates.clip(2 * low - high, 2 * high - low)


def to_column_tensor(rows: np.ndarray) -> Tensor:
    """Copy `rows`, shape (rows, columns), to a float64 tensor of shape (columns, rows)."""
    return torch.from_numpy(np.array(rows.T, float, order="C"))


def _validate_conditions(conditions: Tensor) -> tuple[InputValidator, np.ndarray]:
    """Return the validator of `conditions`, and the mask of their valid rows."""
    validator = InputValidator.fit(conditions)
    return validator, validator(conditions).numpy()


def select_valid_rows(
    weights: np.ndarray, score_mask: np.ndarray, condition_masks: dict[str, np.ndarray]
) -> tuple[np.ndarray, dict[str, int]]:
    """Return the indices of the valid rows, and the number of other rows by the first reason that applies."""
    masks_by_reason = {
        "invalid score": score_mask,
        **condition_masks,
        "zero or non-finite weight": np.isfinite(weights) & (weights != 0),
    }
    valid_mask = np.ones(len(weights), bool)
    excluded_counts = {}
    for reason, mask in masks_by_reason.items():
        if excluded_count := int((valid_mask & ~mask).sum()):
            excluded_counts[reason] = excluded_count
        valid_mask &= mask
    return np.flatnonzero(valid_mask), excluded_counts


def _check_row_count(row_count: int, dimension_count: int, excluded_counts: dict[str, int]) -> None:
    min_row_count = MIN_JETS_PER_COORDINATE * dimension_count
    if row_count < min_row_count:
        exclusions = "".join(f"; {count} excluded for {reason}" for reason, count in excluded_counts.items())
        raise InputError(
            f"too few jets: these scores require at least {min_row_count} valid rows, "
            f"got {row_count}{exclusions}"
        )


def _check_not_constant(columns: Tensor, name: str) -> None:
    for index, column in enumerate(columns):
        if column.min() == column.max():
            raise InputError(f"{name} column {index} is constant ({column[0]:g}); a fit requires it to vary")
