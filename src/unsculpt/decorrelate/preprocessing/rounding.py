"""The grid of values that a score's storage can represent, such as 10-bit floats or two decimals."""

import math
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from unsculpt.decorrelate.stored_module import StoredModule

FLOAT32_MANTISSA_BITS = 23
MIN_FINE_MANTISSA_BITS = 14
FLOAT32_MIN_STEP = 2.0**-149
FLOAT64_MANTISSA_BITS = 52
MAX_DECIMAL_COUNT = 9
# The error of a grid value that was computed in float32, relative to the largest one.
RELATIVE_TOLERANCE = 2.0**-22
MAX_TOLERANCE_IN_STEPS = 0.25
# A grid is tested on this many values first, which rejects a continuous score at no cost.
PROBE_VALUE_COUNT = 256
# A float's step has a lower limit if the smallest value would otherwise have a step this much finer.
MIN_SUBNORMAL_RATIO = 8

# Part of the stored format: the outputs of stored models depend on these, so they must never change.
# The bias makes every exponent positive, and its fraction absorbs the rounding error of the logarithm.
EXPONENT_BIAS = 200 + 1e-9
MIN_MAGNITUDE = 2.0**-150


class GridParameters(NamedTuple):
    """The values offset + n * step(x), with step(x) = max(min_step, relative_step * 2**floor(log2 |x|))."""

    min_step: float
    relative_step: float = 0.0
    offset: float = 0.0
    tolerance: float = 0.0  # the maximum distance of a stored value from the grid

    @property
    def is_fine(self) -> bool:
        """Whether this is a float so precise that ties occur only in a very narrow distribution."""
        return 0 < self.relative_step <= 2.0**-MIN_FINE_MANTISSA_BITS

    def compute_steps(self, values: np.ndarray) -> np.ndarray:
        """Return the step of the grid at each of `values`."""
        powers = np.ldexp(0.5 * (values != 0), np.frexp(values)[1])
        return np.maximum(self.min_step, self.relative_step * powers)


# No distance is within its tolerance, so it contains no value.
EMPTY_GRID = GridParameters(min_step=1.0, tolerance=-1.0)


def detect_grid(values: np.ndarray) -> GridParameters | None:
    """Return the coarsest grid that contains the sorted, distinct `values`; None if they need float64."""
    if len(values) < 2:
        return None
    probe = values[:: max(1, len(values) // PROBE_VALUE_COUNT)]
    grids = [grid for grid in (*_detect_uniform_grids(values, probe), _detect_float_grid(values)) if grid]
    return max(grids, key=lambda grid: np.log(grid.compute_steps(probe)).mean(), default=None)


def _detect_float_grid(values: np.ndarray) -> GridParameters | None:
    used_bits = int(np.bitwise_or.reduce(values.view(np.uint64))) | 1 << FLOAT64_MANTISSA_BITS
    relative_step = (used_bits & -used_bits) * 2.0**-FLOAT64_MANTISSA_BITS
    if relative_step < 2.0**-FLOAT32_MANTISSA_BITS:
        return None
    # The subnormal numbers of float16, and differences from 1, have a constant step near zero.
    zero_index = int(np.searchsorted(values, 0))
    nearest = values[max(zero_index - PROBE_VALUE_COUNT, 0) : zero_index + PROBE_VALUE_COUNT]
    mantissas, exponents = np.frexp(np.abs(nearest[nearest != 0]))
    integers = np.ldexp(mantissas, FLOAT64_MANTISSA_BITS + 1).astype(np.int64)
    min_step = np.ldexp((integers & -integers).astype(float), exponents - FLOAT64_MANTISSA_BITS - 1).min()
    has_min_step = min_step >= MIN_SUBNORMAL_RATIO * np.ldexp(relative_step / 2, exponents.min())
    return GridParameters(float(min_step) if has_min_step else FLOAT32_MIN_STEP, relative_step)


def _detect_uniform_grids(values: np.ndarray, probe: np.ndarray) -> list[GridParameters]:
    """Return the grids of fixed decimals, and that of the smallest gap, that contain `values`."""
    tolerance = RELATIVE_TOLERANCE * float(max(-values[0], values[-1]))
    min_step = tolerance / MAX_TOLERANCE_IN_STEPS
    candidates = [(10.0**-decimal_count, 0.0) for decimal_count in range(MAX_DECIMAL_COUNT + 1)]
    gaps = np.diff(values)
    if gaps.min() > min_step:
        step_count = np.round(gaps / gaps[gaps < 1.5 * gaps.min()].mean()).sum()
        candidates.append((float((values[-1] - values[0]) / step_count), float(values[0])))

    def is_on_grid(points: np.ndarray, step: float, offset: float) -> bool:
        return bool(np.abs(np.round((points - offset) / step) * step + offset - points).max() <= tolerance)

    return [
        GridParameters(step, offset=offset, tolerance=tolerance)
        for step, offset in candidates
        if step > min_step and is_on_grid(probe, step, offset) and is_on_grid(values, step, offset)
    ]


class RoundingCells(NamedTuple):
    """The grid value nearest to each score, and the interval that rounds to it; all have shape (K, N)."""

    values: Tensor
    starts: Tensor
    stops: Tensor


class RoundingGrid(StoredModule):
    """The `GridParameters` of each column, as tensors of shape (columns, 1)."""

    stored_type = "RoundingGrid"

    min_step: Tensor
    relative_step: Tensor
    offset: Tensor
    tolerance: Tensor

    def __post_init__(self) -> None:
        self.is_empty = bool((self.tolerance < 0).all())
        self.has_floats = bool(self.relative_step.any())

    @classmethod
    def from_parameters(cls, grids: list[GridParameters]) -> Self:
        return cls(*(torch.tensor(field, dtype=torch.float64)[:, None] for field in zip(*grids, strict=True)))

    def forward(self, scores: Tensor) -> RoundingCells:
        shifted = scores - self.offset
        magnitudes = shifted.abs()
        steps = inner_steps = self.min_step
        if self.has_floats:
            exponents = (magnitudes.clamp(min=MIN_MAGNITUDE).log() / math.log(2) + EXPONENT_BIAS).floor()
            # The conversion to float32 makes the powers of two exact.
            powers = ((exponents - int(EXPONENT_BIAS)) * math.log(2)).exp().float().double()
            relative_steps = powers * self.relative_step
            steps = relative_steps.maximum(self.min_step)
            # A float's step halves below each power of two.
            inner_steps = (relative_steps / 2).maximum(self.min_step).where(magnitudes == powers, steps)
        rounded = (magnitudes / steps + 0.5).floor() * steps
        is_positive = shifted > 0
        values = rounded.where(is_positive, -rounded) + self.offset
        starts = values - inner_steps.where(is_positive, steps) / 2
        return RoundingCells(values, starts, values + steps.where(is_positive, inner_steps) / 2)
