"""The evaluation of increasing maps, one per coordinate, from tables.

Locating a row among conditional quantiles would require a search, so the maps are tabulated on fixed
standardized values. Interpolation between increasing tables gives an increasing map.
"""

from collections.abc import Callable, Sequence
from typing import ClassVar, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from unsculpt.decorrelate.regression.grid import GridLocation
from unsculpt.decorrelate.transforms.base import ConditionalTransform

ArrayT = TypeVar("ArrayT", np.ndarray, Tensor)

# Part of the stored format: the outputs of stored models depend on this, so it must never change.
TABLE_CORE_SIGMAS = 3.0  # the table is densest within this many standard deviations of the mean


def compress_values(standardized: ArrayT) -> ArrayT:
    """Map standardized values to (-1, 1), where the entries of a table are evenly spaced."""
    return standardized / (abs(standardized) + TABLE_CORE_SIGMAS)


class TabulatedMap(ConditionalTransform):
    """A map that is tabulated between its outermost quantiles, and has the slope `tail_slope` beyond them."""

    chunk_size: ClassVar[int] = 2**15
    is_separable: ClassVar[bool] = True

    mean: Tensor  # (dimensions, nodes), or (dimensions, 1) if it is the same at all nodes
    std: Tensor
    tail_slope: Tensor  # (dimensions,)
    table_size: int

    def tabulate_function(
        self, bounds: np.ndarray, compute_outputs: Callable[[int, np.ndarray], np.ndarray]
    ) -> None:
        """Fill the table; `bounds`, shape (dimensions, nodes, 2), are the outermost standardized quantiles.

        `compute_outputs(dimension_index, inputs)` maps standardized values (nodes, table_size) within them.
        """
        self.limit = float(np.abs(bounds).max())
        self.index_scale = (self.table_size - 1) * (self.limit + TABLE_CORE_SIGMAS) / (2 * self.limit)
        inputs = self.compute_table_inputs()
        clamped = inputs.clip(bounds[..., :1], bounds[..., 1:])
        outputs = np.array([compute_outputs(index, values) for index, values in enumerate(clamped)])
        tail_slopes = (self.tail_slope[:, None] * self.std).numpy()[..., None]
        self.table = torch.from_numpy(outputs + tail_slopes * (inputs - clamped)).to(self.mean.dtype)

    def compute_table_inputs(self) -> np.ndarray:
        """Return the standardized coordinate of each table entry, shape (table_size,)."""
        compressed = (np.arange(self.table_size) - (self.table_size - 1) / 2) / self.index_scale
        return TABLE_CORE_SIGMAS * compressed / (1 - np.abs(compressed))

    def get_node_shape(self, location: GridLocation) -> Sequence[int]:
        """Return the number of the table's nodes along each axis."""
        return location.shape

    def forward(self, coordinates: Tensor, location: GridLocation) -> Tensor:
        node_shape = self.get_node_shape(location)
        positions = location.signed_positions.to(self.table.dtype).split(1)
        mean, std = self.mean, self.std
        if mean.shape[1] > 1:
            moments = torch.cat([mean, std]).unflatten(1, node_shape)
            mean, std = sample_tables(moments[None], positions)[0].split(len(mean))
        standardized = (coordinates.to(mean.dtype) - mean).div_(std)
        clamped = standardized.clamp(-self.limit, self.limit)
        compressed = compress_values(clamped).mul_(2 * self.index_scale / (self.table_size - 1))
        interpolated = sample_tables(self.table.unflatten(1, (1, *node_shape)), [*positions, compressed])[
            :, 0
        ]
        return interpolated.addcmul_(standardized.sub_(clamped).mul_(std), self.tail_slope[:, None])


def sample_tables(tables: Tensor, positions: Sequence[Tensor]) -> Tensor:
    """Interpolate `tables`, shape (batch, values, 1 to 3 axes...), to shape (batch, values, rows).

    `positions` has one tensor for each axis, of shape (batch, rows) or (1, rows), which spans [-1, 1].
    """
    if tables.ndim == 3:
        # The table has one row, so the position along the added axis has no effect.
        tables = tables[:, :, None]
        positions = [*positions, *positions]
    grid = torch.stack([axis.expand(len(tables), -1) for axis in reversed(positions)], dim=1)
    grid = grid.transpose(1, 2)[:, None]
    if tables.ndim == 5:
        grid = grid[:, None]
    return grid_sample(tables, grid, padding_mode="border", align_corners=True).flatten(2)
