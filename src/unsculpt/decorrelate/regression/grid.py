"""A fine grid over the conditions; every fitted function of them is a table on its nodes."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from unsculpt.decorrelate.stored_module import StoredModule


@dataclass(frozen=True)
class GridLocation:
    """The location of rows in a grid of `shape`. Derived quantities are computed on first use."""

    positions: Tensor  # (axes, rows), in [0, 1]
    shape: tuple[int, ...]

    @cached_property
    def signed_positions(self) -> Tensor:
        """The positions in [-1, 1]."""
        return 2 * self.positions - 1

    @cached_property
    def _strides(self) -> list[int]:
        return [math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))]

    @cached_property
    def _cells(self) -> tuple[Tensor, Tensor]:
        """The index of the node below each row, and the fractions of the distance to the next, by axis."""
        last_indices = self.positions.new_tensor(self.shape)[:, None] - 1
        fractional_indices = self.positions * last_indices
        below = fractional_indices.floor().minimum(last_indices - 1)
        return self._flatten_indices(below), fractional_indices - below

    def _flatten_indices(self, indices: Tensor) -> Tensor:
        return (indices.long() * indices.new_tensor(self._strides, dtype=torch.long)[:, None]).sum(dim=0)

    def interpolate_table(self, table: Tensor) -> Tensor:
        """Interpolate `table` of shape (nodes,) or (nodes, values) to shape (rows,) or (rows, values)."""
        return self._interpolate_from_axis(0, table, self._cells[1].to(table.dtype))

    def _interpolate_from_axis(self, axis: int, table: Tensor, fractions: Tensor) -> Tensor:
        # Not a closure: a recursive one is a reference cycle, which would delay freeing each chunk's tensors.
        if axis == len(self._strides):
            if table.ndim == 1:
                return table.gather(0, self._cells[0])
            return table.index_select(0, self._cells[0])
        # Shifting the table costs nothing, unlike shifting every row's node index.
        below = self._interpolate_from_axis(axis + 1, table, fractions)
        above = self._interpolate_from_axis(axis + 1, table[self._strides[axis] :], fractions)
        return below.lerp(above, fractions[axis] if table.ndim == 1 else fractions[axis, :, None])

    def __getitem__(self, rows: slice | Tensor) -> "GridLocation":
        return GridLocation(self.positions[:, rows], self.shape)

    def find_nearest_nodes(self) -> Tensor:
        """Return the index of the node nearest to each row, shape (rows,)."""
        return self._flatten_indices(
            (self.positions * (self.positions.new_tensor(self.shape)[:, None] - 1)).round()
        )


def _space_nodes(shape: list[int]) -> Tensor:
    axes = [torch.linspace(0, 1, size) for size in shape]
    return torch.cartesian_prod(*axes).reshape(math.prod(shape), -1).T


class ConditionGrid(StoredModule):
    """Nodes evenly spaced in a = log(1 + (c - low) / scale) of each condition c.

    With two conditions, the first axis is a[first_axis] + shear * a[other], and the second is a[other].
    """

    stored_type = "ShearedGrid"

    low: Tensor  # (conditions, 1), as is `scale`
    scale: Tensor
    start: Tensor  # (axes, 1), as is `length`
    length: Tensor
    first_axis: int
    shear: float
    shape: list[int]

    @classmethod
    def from_format1(cls, low: Tensor, scale: Tensor, length: Tensor, nodes_per_axis: int) -> Self:
        """Return the grid that formats 1 and 2 store, which has no shear."""
        return cls(low, scale, torch.zeros_like(low), length, 0, 0.0, [nodes_per_axis] * len(low))

    @property
    def node_count(self) -> int:
        return math.prod(self.shape)

    def compute_positions(self, conditions: Tensor) -> Tensor:
        """Map `conditions`, shape (conditions, rows), to the axes, on which the grid spans [0, 1]."""
        axes = ((conditions - self.low) / self.scale + 1).clamp(min=1).log()
        if self.first_axis or self.shear:
            second = axes[1 - self.first_axis]
            axes = torch.stack([axes[self.first_axis] + self.shear * second, second]) - self.start
        return axes / self.length

    def contains_positions(self, positions: Tensor) -> Tensor:
        """Return False for rows beyond the ends of a sheared axis, which no single condition limits."""
        return (
            (positions[0] >= 0) & (positions[0] <= 1)
            if self.shear
            else torch.ones_like(positions[0], dtype=torch.bool)
        )

    def compute_conditions(self, positions: Tensor) -> Tensor:
        """Invert `compute_positions`."""
        axes = self.start + self.length * positions
        axes[0] -= self.shear * axes[-1]
        return self.low + self.scale * axes.roll(self.first_axis, dims=0).expm1()

    def compute_node_positions(self) -> Tensor:
        """Return the positions of all nodes, shape (axes, nodes)."""
        return _space_nodes(self.shape).to(self.low)

    def locate_coarse_nodes(self) -> GridLocation:
        """Return every second node of each axis, as located in the grid of only those nodes."""
        shape = [size // 2 + 1 for size in self.shape]
        return GridLocation(_space_nodes(shape).to(self.low), tuple(shape))

    def locate_positions(self, positions: Tensor) -> GridLocation:
        """Locate `positions`, shape (axes, rows); those outside [0, 1] are clamped."""
        return GridLocation(positions.clamp(0, 1), tuple(self.shape))

    def forward(self, conditions: Tensor) -> GridLocation:
        """Locate `conditions`, shape (conditions, rows)."""
        return self.locate_positions(self.compute_positions(conditions))
