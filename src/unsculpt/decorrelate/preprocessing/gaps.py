"""Regions inside the range of the conditions where a fit has no jets, and its map is therefore unknown."""

from typing import NamedTuple, Self

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

from unsculpt.decorrelate.regression.grid import ConditionGrid
from unsculpt.decorrelate.stored_module import StoredModule

# A gap is wide if it covers this fraction of the jets' range on the grid: 9 GeV at 85 GeV, for masses of
# 20 to 450 GeV. That is about the narrowest structure that a tagger has.
MIN_GAP_FRACTION = 0.035
# A spacing is no fluctuation if it exceeds the median of its neighbors by this factor.
MIN_SPACING_RATIO = 40.0
NEIGHBOR_COUNT = 50
DIRECTION_ROW_COUNT = 5000
ANGLE_COUNT = 90
MIN_OVERLAP_FRACTION = 0.9


class Gap(NamedTuple):
    """The band low <= direction . (conditions, grid positions) <= high."""

    direction: np.ndarray  # (2 * conditions,)
    low: float
    high: float

    @classmethod
    def create_for_condition(cls, index: int, condition_count: int, low: float, high: float) -> Self:
        return cls(np.eye(2 * condition_count)[index], low, high)

    @classmethod
    def create_diagonal(cls, direction: np.ndarray, low: float, high: float) -> Self:
        """Return the band between the projections `low` and `high` of grid positions on `direction`."""
        # The margin keeps the jets at the limits outside, whatever the order of a sum.
        margin = 1e-9 * (high - low)
        return cls(np.r_[np.zeros_like(direction), direction], low + margin, high - margin)

    def resembles_gap(self, other: "Gap") -> bool:
        """Return whether both are diagonal, or cover nearly the same interval of one condition."""
        half = len(self.direction) // 2
        if not np.array_equal(self.direction[:half], other.direction[:half]):
            return False
        overlap = min(self.high, other.high) - max(self.low, other.low)
        return bool(self.direction[half:].any() or overlap > MIN_OVERLAP_FRACTION * (other.high - other.low))


class Window(NamedTuple):
    """A blinded range, and the blinded variable of the rows outside it."""

    low: float
    high: float
    values: np.ndarray


class GapValidator(StoredModule):
    """A test that a row lies in no `Gap`."""

    stored_type = "GapValidator"

    directions: Tensor  # (gaps, 2 * conditions, 1)
    limits: Tensor  # (gaps, 2, 1)

    @classmethod
    def fit(
        cls, conditions: np.ndarray, positions: np.ndarray, grid: ConditionGrid, window: Window | None
    ) -> Self | None:
        """Find the gaps of jets in random order, shape (conditions, rows); return None if there are none.

        A blinded `window` is a gap however narrow it is.
        """
        gaps = _find_wide_gaps(conditions, positions, grid)
        if window and (blinded := _locate_window(conditions, positions, window)):
            # The window's exact limits replace those that its nearest jets give.
            gaps = [blinded, *(gap for gap in gaps if not blinded.resembles_gap(gap))]
        if not gaps:
            return None
        directions = np.array([gap.direction for gap in gaps])
        limits = np.array([[gap.low, gap.high] for gap in gaps], float)
        return cls(torch.tensor(directions[..., None]), torch.tensor(limits[..., None]))

    def forward(self, conditions: Tensor, positions: Tensor) -> Tensor:
        """Return the mask of valid rows, shape (N,); both arguments have shape (conditions, N)."""
        projections = (self.directions * torch.cat([conditions, positions])).sum(dim=1)
        return ((projections < self.limits[:, 0]) | (projections > self.limits[:, 1])).all(dim=0)

    def list_intervals(self) -> list[tuple[int | None, float, float]]:
        """Return each gap's condition index and limits; the index is None for a diagonal band."""
        directions = self.directions[:, : self.directions.shape[1] // 2, 0]
        return [
            (int(direction.argmax()) if direction.any() else None, low, high)
            for direction, (low, high) in zip(directions, self.limits[..., 0].tolist(), strict=True)
        ]


def _find_wide_gaps(conditions: np.ndarray, positions: np.ndarray, grid: ConditionGrid) -> list[Gap]:
    gaps = []
    discrete_count = 0
    for index, values in enumerate(conditions):
        distinct = np.unique(values)
        discrete_count += len(distinct) < NEIGHBOR_COUNT
        axis = np.log1p((distinct - grid.low[index].item()) / grid.scale[index].item())
        gaps += [
            Gap.create_for_condition(index, len(conditions), *np.nextafter(limits, limits[::-1]))
            for limits in distinct[_find_wide_spacings(axis)]
        ]
    if gaps or discrete_count or len(conditions) == 1:
        return gaps
    # A window in the mass is a diagonal band in (rho, pT).
    direction = _find_widest_direction(positions[:, :DIRECTION_ROW_COUNT])
    projections = np.unique(direction @ positions)
    return [Gap.create_diagonal(direction, *pair) for pair in projections[_find_wide_spacings(projections)]]


def _locate_window(conditions: np.ndarray, positions: np.ndarray, window: Window) -> Gap | None:
    """Return the gap that `window` leaves; None if rows outside it cover all conditions."""
    values = window.values
    for index, column in enumerate(conditions):
        if np.array_equal(column, values):
            return Gap.create_for_condition(index, len(conditions), window.low, window.high)
    is_above = values > window.high
    if is_above.all() or not is_above.any():
        return None
    # The logarithm of a mass is linear in the axes of rho and pT.
    response = np.log(values) if values.min() > 0 else values
    direction = np.linalg.lstsq(np.vstack([positions, np.ones(len(values))]).T, response)[0][:-1]
    projections = direction @ positions
    low, high = projections[~is_above].max(), projections[is_above].min()
    return Gap.create_diagonal(direction, low, high) if low < high else None


def _find_wide_spacings(values: np.ndarray) -> np.ndarray:
    """Return the indices that bound each wide gap of the sorted, distinct `values`, shape (gaps, 2)."""
    spacings = np.diff(values)
    min_width = MIN_GAP_FRACTION * np.ptp(values)
    # Stray rows split a gap, so narrower spacings count if they are adjacent.
    indices = np.array(
        [
            index
            for index in np.flatnonzero(spacings > min_width / NEIGHBOR_COUNT)
            if NEIGHBOR_COUNT // 2 <= index < len(spacings) - NEIGHBOR_COUNT // 2
            and spacings[index]
            > MIN_SPACING_RATIO * np.median(spacings[max(index - NEIGHBOR_COUNT, 0) : index + NEIGHBOR_COUNT])
        ],
        np.intp,
    )
    runs = np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1)
    bounds = np.array([[run[0], run[-1] + 1] for run in runs if len(run)], np.intp).reshape(-1, 2)
    return bounds[np.diff(values[bounds])[:, 0] >= min_width]


def _find_widest_direction(positions: np.ndarray) -> np.ndarray:
    """Return the unit vector along which `positions`, shape (2, rows), have their largest inner spacing."""
    end_count = min(NEIGHBOR_COUNT, positions.shape[1] // 4)

    def compute_loss(angle: float) -> float:
        projections = np.sort(np.array([np.cos(angle), np.sin(angle)]) @ positions)
        return float(-np.diff(projections[end_count:-end_count]).max())

    spacing = np.pi / ANGLE_COUNT
    best_index = np.argmin([compute_loss(spacing * index) for index in range(ANGLE_COUNT)])
    angle = minimize_scalar(compute_loss, bounds=spacing * (best_index + np.array([-1, 1]))).x
    return np.array([np.cos(angle), np.sin(angle)])
