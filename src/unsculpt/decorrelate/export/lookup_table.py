"""A transform of one score as a multilinear lookup table, with few grid lines where it is nearly linear."""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
import torch

from unsculpt.decorrelate.export.flat_distribution import (
    compute_error_scales,
    compute_score_range,
    estimate_marginals,
    list_steps,
)
from unsculpt.decorrelate.export.onnx_tables import fold_coefficients
from unsculpt.decorrelate.regression.grid import GridLocation
from unsculpt.decorrelate.regression.normal_scores import NormalScoreMap
from unsculpt.decorrelate.transforms.base import ConditionalTransform
from unsculpt.decorrelate.transforms.composite import WhitenedNetworkTransform
from unsculpt.decorrelate.transforms.displacement import MAX_TABLE_POSITION, DisplacementMaps
from unsculpt.decorrelate.transforms.pipeline import Pipeline
from unsculpt.decorrelate.transforms.quantile import QuantileTransform
from unsculpt.decorrelate.transforms.tabulated import TabulatedMap

ArrayFunction = Callable[[np.ndarray], np.ndarray]

# By the number of conditions: the error that the removal of grid lines may add on each axis, as a relative
# change of the pass rate at fixed conditions.
AXIS_TOLERANCES = {1: (3e-4, 7e-4), 2: (3e-3, 2e-3, 5e-3)}
# The points at which a network is evaluated; their maximum is by the number of conditions.
INITIAL_POINT_COUNT = 33
MAX_POINT_COUNTS = {1: 1024, 2: 320}
# A network is not linear between the few nodes of the second axis.
NETWORK_REFINEMENT = 3
LOG_ODDS_LIMIT = 25.0
SIGMA_LIMIT = 20.0
# Beyond this normal score, a rejection of 99.997 %, the tolerance grows by its own size in each interval.
TAIL_START_SIGMAS = 4.0
TAIL_INTERVAL_SIGMAS = 0.1
DERIVATIVE_STEP_SIGMAS = 0.01
# A displacement's standardized coordinate is only roughly the conditional normal score.
DISPLACEMENT_SAFETY_FACTOR = 2.0


@dataclass(frozen=True)
class Table:
    """A piecewise linear function on one axis, whose pieces may have different lines on the next axes."""

    edges: np.ndarray
    # For each interval a `Table`, or on the last axis the values at the corners, shape (2,) * axes.
    cells: "list[Table] | np.ndarray"


@dataclass(frozen=True)
class LookupTable:
    """Flat coordinates on a grid of the positions and the standardized coordinate (x - mean) / std."""

    table: Table
    mean: np.ndarray  # on evenly spaced nodes, with one axis per condition
    std: np.ndarray


@torch.inference_mode()
def tabulate_transform(pipeline: Pipeline, transform: ConditionalTransform) -> LookupTable:
    """Tabulate one step of `pipeline` to within `AXIS_TOLERANCES`, after its warp if it has one."""
    compute_sensitivities = partial(
        _compute_sensitivities, pipeline, _find_output_marginal(pipeline, transform)
    )
    grid = pipeline.grid
    if isinstance(transform, TabulatedMap):
        shape = moment_shape = transform.get_node_shape(GridLocation(torch.empty(0), tuple(grid.shape)))
        mean, std = transform.mean[0].numpy(), transform.std[0].numpy()
        tail_slopes = transform.tail_slope.item() * std[:, None]
        points, values = _add_tails(transform.compute_table_inputs(), transform.table[0].numpy(), tail_slopes)
    else:
        moment_shape = grid.shape
        shape = [grid.shape[0], *(NETWORK_REFINEMENT * (size - 1) + 1 for size in grid.shape[1:])]
        location = grid.locate_positions(replace(grid, shape=shape).compute_node_positions())
        mean, std, points = _choose_standardization(pipeline, transform)
        evaluate = _create_network_function(transform, location, mean, std)
        points, values = _refine_points(evaluate, compute_sensitivities, points, len(shape))
    values = values.reshape(*shape, -1)
    table = _compress_curves(points, values, compute_sensitivities(values))
    moment_shape = moment_shape if mean.size > 1 else [1] * len(shape)
    return LookupTable(table, mean.reshape(moment_shape), std.reshape(moment_shape))


def tabulate_displacement(transform: DisplacementMaps) -> LookupTable:
    """Tabulate the map t -> t + table(t), where t is the asinh of the standardized normal score."""
    table = transform.tables[0, 0].double().numpy()
    inputs = np.linspace(-MAX_TABLE_POSITION, MAX_TABLE_POSITION, table.shape[1])
    points, values = _add_tails(inputs, inputs + table, 1.0)
    values = values.reshape(*transform.node_shape, -1)
    sensitivities = DISPLACEMENT_SAFETY_FACTOR * compute_hazards(np.sinh(values)) * np.cosh(values)
    center, scale = transform.moments[0].unflatten(1, transform.node_shape).numpy()
    return LookupTable(_compress_curves(points, values, sensitivities), center, scale)


def _add_tails(
    points: np.ndarray, values: np.ndarray, slopes: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """Return `points` around 0 and their `values` (nodes, points), with one more in each linear tail."""
    tails = values[:, [0, -1]] + slopes * points[[0, -1]]
    return np.r_[2 * points[0], points, 2 * points[-1]], np.hstack([tails[:, :1], values, tails[:, 1:]])


def _compress_curves(points: np.ndarray, values: np.ndarray, sensitivities: np.ndarray) -> Table:
    axes = [*(np.linspace(0, 1, size) for size in values.shape[:-1]), points]
    return compress_table(axes, values, sensitivities, AXIS_TOLERANCES[len(axes) - 1])


def _find_output_marginal(pipeline: Pipeline, transform: ConditionalTransform) -> NormalScoreMap:
    """Return the distribution of the outputs of `transform`, which the next step may store as its input's."""
    for step, next_step in pairwise(list_steps(pipeline.transform)):
        if step is transform and isinstance(next_step, QuantileTransform):
            return NormalScoreMap(*next_step.source_knots[0].numpy())
    return estimate_marginals(pipeline, transform)[0]


def _choose_standardization(
    pipeline: Pipeline, network: ConditionalTransform
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean and std, at each node or for all, and standardized points that reach both tails."""
    uniform = np.linspace(-1, 1, INITIAL_POINT_COUNT)
    if isinstance(network, WhitenedNetworkTransform):
        gaussian = network.gaussian
        standardized_mean, whitening, _ = gaussian.split_table_rows(gaussian.table)
        mean = gaussian.source.inverse_transform(standardized_mean)[0]
        std = gaussian.source.scale[0] / whitening[0, 0]
        return mean.numpy(), std.numpy(), SIGMA_LIMIT * np.sinh(3 * uniform) / np.sinh(3)
    if pipeline.encoder.kind == "probability":
        return np.zeros(1), np.ones(1), LOG_ODDS_LIMIT * np.sinh(2 * uniform) / np.sinh(2)
    minimum, maximum = compute_score_range(pipeline)
    return (minimum + maximum) / 2, (maximum - minimum) / 2, np.sinh(2 * uniform)


def _create_network_function(
    network: ConditionalTransform, location: GridLocation, mean: np.ndarray, std: np.ndarray
) -> ArrayFunction:
    """Return the function from standardized points to the outputs at `location`, shape (rows, points)."""
    if isinstance(network, WhitenedNetworkTransform):
        network = deepcopy(network)
        fold_coefficients(network)
    row_mean, row_std = (
        location.interpolate_table(torch.tensor(item).expand(math.prod(location.shape)))[None]
        for item in (mean, std)
    )
    return lambda points: np.column_stack(
        [network(row_mean + row_std * point, location)[0] for point in points]
    )


def _refine_points(
    evaluate: ArrayFunction, compute_sensitivities: ArrayFunction, points: np.ndarray, condition_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Halve the intervals between `points` until all are nearly linear; return them and their values."""
    values = evaluate(points)
    errors = np.full(len(points) - 1, np.inf)
    while True:
        indices = np.argsort(-errors)[: MAX_POINT_COUNTS[condition_count] - len(points)]
        indices = np.sort(indices[errors[indices] > AXIS_TOLERANCES[condition_count][-1]])
        if len(indices) == 0:
            return points, values
        midpoints = (points[indices] + points[indices + 1]) / 2
        midpoint_values = evaluate(midpoints)
        differences = midpoint_values - (values[:, indices] + values[:, indices + 1]) / 2
        # The error of each half is about a quarter of this.
        errors[indices] = (np.abs(differences) * compute_sensitivities(midpoint_values)).max(axis=0)
        errors = np.insert(errors, indices, errors[indices])
        points = np.insert(points, indices + 1, midpoints)
        values = np.insert(values, indices + 1, midpoint_values, axis=1)


def compute_hazards(normal_scores: np.ndarray) -> np.ndarray:
    """Return the relative change of the pass or fail rate per sigma, reduced in the far tails."""
    relaxations = 1 + (np.abs(normal_scores) - TAIL_START_SIGMAS).clip(min=0) / TAIL_INTERVAL_SIGMAS
    # This approximates the derivative of the log-odds of a Gaussian's distribution function.
    return np.hypot(1.6, normal_scores) / relaxations


def _compute_sensitivities(pipeline: Pipeline, marginal: NormalScoreMap, values: np.ndarray) -> np.ndarray:
    """Return the error that a unit change of each of `values`, which follow `marginal`, causes.

    That is the larger of the change of the flat score, and the relative one of the rate at which the
    background passes or fails a cut there. An absolute error alone would ignore the tails.
    """
    normal_scores = marginal.transform(values)
    below, above = (
        marginal.inverse_transform(normal_scores + sign * DERIVATIVE_STEP_SIGMAS) for sign in (-1, 1)
    )
    rate_changes = 2 * DERIVATIVE_STEP_SIGMAS * compute_hazards(normal_scores)
    flat_below, flat_above = (pipeline.decoder(torch.from_numpy(item)).numpy() for item in (below, above))
    score_changes = (flat_above - flat_below) / compute_error_scales(pipeline, flat_above)
    return np.maximum(rate_changes, score_changes) / (above - below)


def compress_table(
    axes: list[np.ndarray], values: np.ndarray, sensitivities: np.ndarray, tolerances: tuple[float, ...]
) -> Table:
    """Return the table of `values` on `axes`, without the lines that interpolation reproduces.

    On each axis, the errors times `sensitivities` stay below its entry of `tolerances`.
    """
    return _compress_cells(axes, values[None], 1 / sensitivities[None], tolerances)[0]


def _compress_cells(
    axes: list[np.ndarray], values: np.ndarray, scales: np.ndarray, tolerances: tuple[float, ...]
) -> list[Table]:
    """Compress several cells; the arrays have shape (cells, `axes`..., corners of earlier axes...)."""
    keep_mask = _select_lines(axes[0], values, tolerances[0] * scales)
    cell_indices, line_indices = np.nonzero(keep_mask)
    is_interval = cell_indices[:-1] == cell_indices[1:]
    corner_indices = np.column_stack([line_indices[:-1], line_indices[1:]])[is_interval]
    corner_values, corner_scales = (
        np.moveaxis(array[cell_indices[:-1][is_interval, None], corner_indices], 1, -1)
        for array in (values, scales)
    )
    cells = (
        _compress_cells(axes[1:], corner_values, corner_scales, tolerances[1:]) if axes[1:] else corner_values
    )
    offsets = np.r_[0, (keep_mask.sum(axis=1) - 1).cumsum()]
    return [
        Table(axes[0][mask], cells[start:stop])
        for mask, (start, stop) in zip(keep_mask, pairwise(offsets), strict=True)
    ]


def _select_lines(points: np.ndarray, values: np.ndarray, max_errors: np.ndarray) -> np.ndarray:
    """Return the mask, shape (cells, points), of the ends of chords within `max_errors` of `values`.

    Each chord is extended while its slope lies in the range that all points so far allow.
    """
    cell_count, point_count = values.shape[:2]
    values, max_errors = (
        np.moveaxis(array.reshape(cell_count, point_count, -1), 1, 0) for array in (values, max_errors)
    )
    keep_mask = np.zeros((cell_count, point_count), bool)
    keep_mask[:, [0, -1]] = True
    start_points = np.full((cell_count, 1), points[0])
    start_values = values[0].copy()
    min_slopes, max_slopes = np.full_like(start_values, -np.inf), np.full_like(start_values, np.inf)
    for index in range(1, point_count):
        slopes = (values[index] - start_values) / (points[index] - start_points)
        restart_mask = ((slopes < min_slopes) | (slopes > max_slopes)).any(axis=1)
        keep_mask[restart_mask, index - 1] = True
        start_points[restart_mask] = points[index - 1]
        start_values[restart_mask] = values[index - 1, restart_mask]
        min_slopes[restart_mask], max_slopes[restart_mask] = -np.inf, np.inf
        rises, distances = values[index] - start_values, points[index] - start_points
        min_slopes = np.maximum(min_slopes, (rises - max_errors[index]) / distances)
        max_slopes = np.minimum(max_slopes, (rises + max_errors[index]) / distances)
    return keep_mask
