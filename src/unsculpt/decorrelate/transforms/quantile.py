"""Increasing maps, one per coordinate, that take its conditional distribution to a fixed one."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from unsculpt.decorrelate.regression.grid import GridLocation
from unsculpt.decorrelate.regression.node_quantiles import NodeQuantiles
from unsculpt.decorrelate.regression.normal_scores import NormalScoreMap
from unsculpt.decorrelate.transforms.tabulated import TabulatedMap, compress_values

TABLE_SIZES = {1: 512, 2: 256}  # by the number of conditions
COARSE_TABLE_SIZE = 256
COARSE_STRIDES = {1: (4,), 2: (2, 2)}
MIN_INTERVALS_PER_SIGMA = 2.0
UNRESOLVED_NODE_FRACTION = 0.1

# Part of the stored format: the outputs of stored models depend on this, so it must never change.
MAX_NORMAL_SCORE = 1e6


class QuantileTransform(TabulatedMap):
    """The map of each coordinate to its conditional normal score, and from that to a target."""

    stored_type = "QuantileTransform"

    # The fields of each coordinate's `NodeQuantiles`, and its target; a map is its two rows of knots.
    source_knots: Tensor  # (dimensions, 2, knots)
    quantiles: Tensor  # (dimensions, nodes, levels)
    levels: Tensor  # (dimensions, levels)
    target_knots: Tensor  # (dimensions, 2, knots)
    # Whether the table is indexed by the inclusive normal score, which costs a search for each row.
    is_warped: bool
    node_shape: list[int]  # the nodes span the same range as those of the grid, but can be fewer

    def __post_init__(self) -> None:
        stored_sources = unstack_quantiles(self.source_knots, self.quantiles, self.levels)
        sources = _get_table_sources(stored_sources, self.is_warped)
        mean = self.mean.double().numpy()[..., None]
        std = self.std.double().numpy()[..., None]

        def compute_outputs(index: int, inputs: np.ndarray) -> np.ndarray:
            normal_scores = sources[index].compute_normal_scores(mean[index] + std[index] * inputs)
            return NormalScoreMap(*self.target_knots[index].numpy()).inverse_transform(normal_scores)

        bounds = np.array([source.compute_values()[:, [0, -1]] for source in sources])
        self.tabulate_function((bounds - mean) / std, compute_outputs)

    @classmethod
    def create(
        cls,
        sources: Sequence[NodeQuantiles],
        targets: Sequence[NormalScoreMap],
        node_shape: list[int],
        dtype: torch.dtype = torch.float64,
        has_common_moments: bool = False,
    ) -> Self:
        """Return the map from `sources` to the distributions for which `targets` give normal scores."""
        table_size = COARSE_TABLE_SIZE if has_common_moments else TABLE_SIZES[len(node_shape)]
        is_warped = not all(_is_resolved(source, table_size) for source in sources)
        table_sources = _get_table_sources(sources, is_warped)
        mean, std = np.stack([source.compute_moments() for source in table_sources], axis=1)
        if has_common_moments:
            mean, std = np.median([mean, std], axis=2, keepdims=True)
        tail_slopes = [
            target.compute_width() / source.normal_score_map.compute_width()
            for source, target in zip(table_sources, targets, strict=True)
        ]
        return cls(
            mean=torch.tensor(mean, dtype=dtype),
            std=torch.tensor(std, dtype=dtype),
            tail_slope=torch.tensor(tail_slopes, dtype=dtype),
            table_size=table_size,
            source_knots=stack_knots([source.normal_score_map for source in sources]),
            quantiles=torch.tensor(np.array([source.quantiles for source in sources]), dtype=torch.float32),
            levels=torch.tensor(np.array([source.levels for source in sources])),
            target_knots=stack_knots(targets),
            is_warped=is_warped,
            node_shape=node_shape,
        )

    @classmethod
    def create_coarse(
        cls,
        sources: Sequence[NodeQuantiles],
        targets: Sequence[NormalScoreMap],
        node_shape: list[int],
        dtype: torch.dtype,
    ) -> Self:
        """Return a map that is smaller and faster, for `sources` that depend little on the conditions."""
        strides = tuple(slice(None, None, stride) for stride in COARSE_STRIDES[len(node_shape)])
        node_indices = np.arange(math.prod(node_shape)).reshape(node_shape)[strides]
        sources = [replace(source, quantiles=source.quantiles[node_indices.ravel()]) for source in sources]
        return cls.create(sources, targets, list(node_indices.shape), dtype, has_common_moments=True)

    def get_node_shape(self, location: GridLocation) -> Sequence[int]:
        return self.node_shape

    def forward(self, coordinates: Tensor, location: GridLocation) -> Tensor:
        if self.is_warped:
            warped = interpolate_knots(coordinates, *self.source_knots.unbind(dim=1))
            coordinates = warped.clamp(-MAX_NORMAL_SCORE, MAX_NORMAL_SCORE)
        return super().forward(coordinates, location)


def _get_table_sources(sources: Sequence[NodeQuantiles], is_warped: bool) -> Sequence[NodeQuantiles]:
    """Return the distributions of the values that index the table."""
    identity = NormalScoreMap(np.array([0.0, 1.0]), np.array([0.0, 1.0]))
    return [replace(source, normal_score_map=identity) for source in sources] if is_warped else sources


def _is_resolved(source: NodeQuantiles, table_size: int) -> bool:
    """Return False if many jets would share a table interval, as for a score that spans many decades."""
    mean, std = source.compute_moments()[..., None]
    steps = np.diff(compress_values((source.compute_values() - mean) / std)) * table_size / 2
    # The outermost levels are extrapolated, and hold no jets.
    resolution = (steps / np.diff(source.levels))[:, 1:-1].min(axis=1)
    return bool(np.quantile(resolution, UNRESOLVED_NODE_FRACTION) > MIN_INTERVALS_PER_SIGMA)


def stack_knots(maps: Sequence[NormalScoreMap]) -> Tensor:
    """Return the values and the normal scores of each map, shape (maps, 2, knots)."""
    return torch.tensor(np.array([[item.values, item.normal_scores] for item in maps]))


def unstack_quantiles(knots: Tensor, quantiles: Tensor, levels: Tensor) -> list[NodeQuantiles]:
    """Return the `NodeQuantiles` of each dimension from their stored fields."""
    return [
        NodeQuantiles(NormalScoreMap(*map_knots.numpy()), table.double().numpy(), map_levels.numpy())
        for map_knots, table, map_levels in zip(knots, quantiles, levels, strict=True)
    ]


def interpolate_knots(inputs: Tensor, knots: Tensor, outputs: Tensor) -> Tensor:
    """Map `inputs` (dimensions, rows) linearly between `knots` and `outputs`, both (dimensions, knots)."""
    inputs = inputs.double().contiguous()
    segments = torch.searchsorted(knots[:, 1:-1].contiguous(), inputs, right=True)
    slopes = ((outputs[:, 1:] - outputs[:, :-1]) / (knots[:, 1:] - knots[:, :-1])).gather(1, segments)
    return outputs.gather(1, segments) + slopes * (inputs - knots.gather(1, segments))
