"""Numerical inverses of conditional maps. Each row is solved independently; a failure gives NaN."""

from collections.abc import Callable

import numpy as np
import torch
from scipy.optimize.elementwise import bracket_root, find_root
from torch import Tensor

from unsculpt.decorrelate.regression.grid import GridLocation

ConditionalFunction = Callable[[Tensor, GridLocation], Tensor]

MAX_BRACKET_STEP_COUNT = 40
BRACKET_GROWTH = 16.0
# By the precision of the function's output. A real score can be arbitrarily small, unlike a class coordinate.
ROOT_TOLERANCES = {
    torch.float64: {"xatol": 1e-300, "xrtol": 1e-13},
    torch.float32: {"xatol": 1e-6, "xrtol": 1e-6, "fatol": 2e-6},
}
MAX_NEWTON_STEP_COUNT = 60
# A row whose step has shrunk below this is at the limit of the precision, or has no solution nearby.
MIN_STEP_FACTOR = 1e-5
# These are relative to the size of the values, and suit maps that are evaluated in single precision.
DIFFERENCE_STEP = 1e-3
NEWTON_TOLERANCE = 2e-6
MAX_RESIDUAL = 1e-3


def invert_increasing(function: ConditionalFunction, outputs: Tensor, location: GridLocation) -> Tensor:
    """Invert a `function` whose output i is an increasing function of input i alone; shape (dims, rows)."""
    dimension_count, row_count = outputs.shape
    targets = outputs.double().flatten().numpy(force=True)

    def compute_residuals(inputs: np.ndarray, indices: np.ndarray) -> np.ndarray:
        elements = torch.tensor(indices.ravel(), device=outputs.device).long()
        columns = torch.tensor(inputs.ravel(), device=outputs.device).expand(dimension_count, -1)
        values = function(columns, location[elements % row_count]).gather(0, elements[None] // row_count)
        return values.double().numpy(force=True).reshape(inputs.shape) - targets[indices.astype(np.intp)]

    arguments = (np.arange(len(targets)),)
    width = 1 + np.abs(targets) / 4
    bracket = bracket_root(
        compute_residuals,
        targets - width,
        targets + width,
        factor=BRACKET_GROWTH,
        args=arguments,
        maxiter=MAX_BRACKET_STEP_COUNT,
    ).bracket
    precision = function(outputs[:, :1].double(), location[:1]).dtype
    roots = find_root(compute_residuals, bracket, args=arguments, tolerances=ROOT_TOLERANCES[precision])
    return torch.tensor(np.where(roots.success, roots.x, np.nan), device=outputs.device).view(outputs.shape)


def invert_by_newton(function: ConditionalFunction, outputs: Tensor, location: GridLocation) -> Tensor:
    """Invert `function` by Newton's method, with finite differences and a step that shrinks on failure."""
    outputs = outputs.double()
    inputs = outputs.nan_to_num()
    residuals = function(inputs, location) - outputs
    step_factors = torch.ones_like(outputs[0])
    sizes = 1 + outputs.norm(dim=0)
    directions = torch.eye(len(outputs), dtype=outputs.dtype, device=outputs.device)[..., None]
    for _ in range(MAX_NEWTON_STEP_COUNT):
        active_mask = (residuals.norm(dim=0) > NEWTON_TOLERANCE * sizes) & (step_factors > MIN_STEP_FACTOR)
        rows = active_mask.nonzero()[:, 0]
        if len(rows) == 0:
            break
        points, residual, row_location = inputs[:, rows], residuals[:, rows], location[rows]
        values = outputs[:, rows] + residual
        differences = DIFFERENCE_STEP * (1 + points.abs())
        columns = [function(points + differences * axis, row_location) - values for axis in directions]
        jacobians = (torch.stack(columns, dim=1) / differences).permute(2, 0, 1)
        steps = torch.linalg.solve_ex(jacobians, residual.T).result.T.nan_to_num(0, 0, 0)
        trial = points - step_factors[rows] * steps
        trial_residual = function(trial, row_location) - outputs[:, rows]
        improved_mask = trial_residual.norm(dim=0) < residual.norm(dim=0)
        inputs[:, rows] = trial.where(improved_mask, points)
        residuals[:, rows] = trial_residual.where(improved_mask, residual)
        step_factors[rows] = (
            (2 * step_factors[rows]).clamp(max=1).where(improved_mask, step_factors[rows] / 4)
        )
    return inputs.where(residuals.norm(dim=0) <= MAX_RESIDUAL * sizes, torch.nan)
