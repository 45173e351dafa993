"""Small increasing maps of the input coordinates: replicas, and the correction of data to simulation.

Each takes one conditional distribution to a similar one. Only the displacement is tabulated, so a coarse
table in half precision suffices, and a zero table is exactly the identity.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from unsculpt.decorrelate.regression.grid import GridLocation
from unsculpt.decorrelate.regression.node_quantiles import NodeQuantiles
from unsculpt.decorrelate.transforms.base import ConditionalTransform
from unsculpt.decorrelate.transforms.quantile import MAX_NORMAL_SCORE, interpolate_knots, stack_knots
from unsculpt.decorrelate.transforms.tabulated import sample_tables

MIN_SCALE = 1e-3

# Part of the stored format: the outputs of stored models depend on this, so it must never change.
MAX_TABLE_POSITION = 4.0


class DisplacementMaps(ConditionalTransform):
    """Maps t -> t + table(t), for t = asinh((inclusive normal score - center) / scale) of each coordinate."""

    stored_type = "DisplacementMaps"
    chunk_size: ClassVar[int] = 2**15
    is_separable: ClassVar[bool] = True

    knots: Tensor  # (dimensions, 2, knots): the values, and their inclusive normal scores
    moments: Tensor  # (dimensions, 2, nodes): the center and the scale
    tables: Tensor  # (maps, dimensions, nodes, points), evenly spaced in t up to `MAX_TABLE_POSITION`
    node_shape: list[int]

    @classmethod
    def create(
        cls,
        typical_inputs: Sequence[NodeQuantiles],
        inputs: Iterable[Sequence[NodeQuantiles]],
        outputs: Sequence[NodeQuantiles],
        node_shape: list[int],
        point_count: int,
        dtype: torch.dtype,
    ) -> Self:
        """Return one map from each of `inputs` to `outputs`; all share their levels and normal scores."""
        low, center, high = np.stack([item.interpolate_levels([-1, 0, 1]).T for item in typical_inputs], 1)
        moments = np.stack([center, np.maximum((high - low) / 2, MIN_SCALE)], axis=1)
        points = _space_points(point_count)

        def tabulate_map(sources: Sequence[NodeQuantiles]) -> Tensor:
            table = []
            for source, output, frame in zip(sources, outputs, moments, strict=True):
                starts, stops = (_to_positions(item.quantiles, frame) for item in (source, output))
                table.append([np.interp(points, *node) for node in zip(starts, stops - starts, strict=True)])
            return torch.tensor(np.array(table), dtype=dtype)

        knots = stack_knots([item.normal_score_map for item in outputs])
        return cls(knots, torch.tensor(moments), torch.stack(list(map(tabulate_map, inputs))), node_shape)

    def forward(self, coordinates: Tensor, location: GridLocation, map_index: int = 0) -> Tensor:
        values, scores = self.knots.unbind(dim=1)
        positions = location.signed_positions.split(1)
        center, scale = sample_tables(self.moments.unflatten(2, self.node_shape), positions).unbind(dim=1)
        normal_scores = interpolate_knots(coordinates, values, scores)
        standardized = (normal_scores.clamp(-MAX_NORMAL_SCORE, MAX_NORMAL_SCORE) - center) / scale
        # asinh and sinh in terms of functions that every runtime of an export has.
        growth = standardized.abs() + (standardized.square() + 1).sqrt()
        starts = growth.log() * standardized.sign()
        table = self.tables[map_index].double().unflatten(1, (1, *self.node_shape))
        table_positions = [*positions, starts / MAX_TABLE_POSITION]
        stops = (starts + sample_tables(table, table_positions)[:, 0]).exp()
        return interpolate_knots(center + scale * (stops - 1 / stops) / 2, scores, values)

    def compute_inputs(self, outputs: NodeQuantiles, map_index: int, dimension_index: int) -> NodeQuantiles:
        """Return the quantiles at the nodes that one map takes to `outputs`."""
        table = self.tables[map_index, dimension_index].double().numpy()
        frame = self.moments[dimension_index].numpy()
        stops = _to_positions(outputs.quantiles, frame)
        table_stops = _space_points(table.shape[1]) + table
        starts = stops - [np.interp(*node) for node in zip(stops, table_stops, table, strict=True)]
        center, scale = frame[..., None]
        return replace(outputs, quantiles=center + scale * np.sinh(starts))


def _space_points(point_count: int) -> np.ndarray:
    return np.linspace(-MAX_TABLE_POSITION, MAX_TABLE_POSITION, point_count)


def _to_positions(quantiles: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """Convert `quantiles`, shape (nodes, levels), to t; `moments` has shape (2, nodes)."""
    center, scale = moments[..., None]
    return np.arcsinh((quantiles - center) / scale)
