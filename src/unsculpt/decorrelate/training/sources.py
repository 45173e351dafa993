"""The two ways to estimate the distribution of the fitted jets: from scratch, or from a base model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from unsculpt.decorrelate.preprocessing.fit_data import FitData
from unsculpt.decorrelate.regression.bootstrap import BootstrapReplica
from unsculpt.decorrelate.regression.correction import CorrectedDistribution
from unsculpt.decorrelate.regression.grid import GridLocation
from unsculpt.decorrelate.regression.node_quantiles import NodeQuantiles
from unsculpt.decorrelate.transforms.base import ConditionalTransform
from unsculpt.decorrelate.transforms.displacement import DisplacementMaps
from unsculpt.decorrelate.transforms.pipeline import Pipeline
from unsculpt.decorrelate.transforms.sequence import TransformSequence

REPLICA_POINT_COUNT = 49
CORRECTION_POINT_COUNT = 129
MIN_STEP_FRACTION = 0.1
# Beyond every seed option. A base model can have the same seed and row count, as when both fits are streamed.
CORRECTION_SEED_OFFSET = 2**32


@dataclass(frozen=True)
class SourceEstimate:
    """The conditional quantiles of each coordinate of `data`, on the coarse nodes of its grid."""

    data: FitData
    # A map of one score that a network has learned, and whose own error the replicas must include.
    network: ConditionalTransform | None

    @cached_property
    def quantiles(self) -> list[NodeQuantiles]:
        positions = self.data.grid.locate_coarse_nodes().positions.numpy()
        return [NodeQuantiles.from_distribution(item, positions) for item in self.data.distributions]

    def draw_replicas(self, replica_count: int, seed: int) -> DisplacementMaps:
        """Return maps that each take a plausible true distribution of the coordinates to the fitted one.

        Followed by the nominal map, each is a replica of it with the same target, whatever the method.
        """
        weights = self.data.signed_weights
        replicas = (BootstrapReplica(weights, seed, index) for index in range(replica_count))
        draws = self._draw_quantiles(replicas)
        return DisplacementMaps.create(
            self.quantiles, draws, self.quantiles, self._node_shape, REPLICA_POINT_COUNT, torch.float16
        )

    @property
    def _node_shape(self) -> list[int]:
        return list(self.data.grid.locate_coarse_nodes().shape)

    def _draw_quantiles(self, replicas: Iterator[BootstrapReplica]) -> Iterator[list[NodeQuantiles]]:
        data = self.data
        positions = data.grid.locate_coarse_nodes().positions.numpy()
        samplers = [
            distribution.create_sampler(scores)
            for distribution, scores in zip(data.distributions, data.binned_coordinates, strict=True)
        ]
        deviations = None if self.network is None else self._measure_deviations(self.network)
        for replica in replicas:
            draws = [NodeQuantiles.from_distribution(draw(replica), positions) for draw in samplers]
            if deviations is not None:
                draws = [_shift_quantiles(draws[0], replica.rng.standard_normal() * deviations)]
            yield draws

    @torch.no_grad()
    def _measure_deviations(self, network: ConditionalTransform) -> np.ndarray:
        """Return the quantiles that `network` implies minus the estimated ones, shape (nodes, levels)."""
        (source,) = self.quantiles
        node_count, level_count = source.quantiles.shape
        nodes = self.data.grid.locate_coarse_nodes()
        node_indices = GridLocation(self.data.location.positions, nodes.shape).find_nearest_nodes()
        node_weights = np.bincount(node_indices.numpy(), self.data.inclusive_weights, node_count)
        location = self.data.grid.locate_positions(nodes.positions.repeat_interleave(level_count, dim=1))
        flat_values = network(torch.from_numpy(source.compute_values()).view(1, -1), location)
        flat_cuts = np.average(flat_values.view(node_count, -1).numpy(), axis=0, weights=node_weights)
        implied = network.invert(torch.from_numpy(flat_cuts).repeat(1, node_count), location)
        implied_quantiles = source.normal_score_map.transform(implied.view(node_count, -1).numpy())
        return np.asarray(np.nan_to_num(implied_quantiles - source.quantiles))


@dataclass(frozen=True)
class CorrectedEstimate(SourceEstimate):
    """The quantiles of `data` as a smooth correction of those that the pipeline `base` was fitted on."""

    base: Pipeline

    @cached_property
    def quantiles(self) -> list[NodeQuantiles]:
        return [correction.compute_quantiles() for correction in self._corrections]

    def draw_replicas(self, replica_count: int, seed: int) -> DisplacementMaps:
        return super().draw_replicas(replica_count, CORRECTION_SEED_OFFSET + seed)

    def create_transform(self) -> TransformSequence:
        """Return the map of the jets to the distribution of the base, followed by the base's transform."""
        outputs = [correction.base for correction in self._corrections]
        correction = DisplacementMaps.create(
            self.quantiles, [self.quantiles], outputs, self._node_shape, CORRECTION_POINT_COUNT, torch.float32
        )
        return TransformSequence(torch.nn.ModuleList([correction, self.base.transform]))

    @cached_property
    def _corrections(self) -> list[CorrectedDistribution]:
        data = self.data
        assert self.base.source is not None
        return [
            CorrectedDistribution.fit(base, data.grid.locate_coarse_nodes(), scores)
            for base, scores in zip(self.base.source.list_quantiles(), data.binned_coordinates, strict=True)
        ]

    def _draw_quantiles(self, replicas: Iterator[BootstrapReplica]) -> Iterator[list[NodeQuantiles]]:
        base_replicas = self.base.replicas
        assert base_replicas is not None
        samplers = [
            (correction.create_sampler(scores), correction.base)
            for correction, scores in zip(self._corrections, self.data.binned_coordinates, strict=True)
        ]
        for replica in replicas:
            yield [
                draw(replica, base_replicas.compute_inputs(base, replica.index, dimension_index))
                for dimension_index, (draw, base) in enumerate(samplers)
            ]


def _shift_quantiles(source: NodeQuantiles, shifts: np.ndarray) -> NodeQuantiles:
    """Add `shifts` as far as the quantiles stay increasing.

    The limit acts from the median outward, so that a large shift in a sparse tail cannot reach the core.
    """
    middle = shifts.shape[1] // 2
    offsets = MIN_STEP_FRACTION * source.quantiles
    shifted = source.quantiles + shifts - offsets
    lower = np.minimum.accumulate(shifted[:, middle::-1], axis=1)[:, :0:-1]
    upper = np.maximum.accumulate(shifted[:, middle:], axis=1)
    return replace(source, quantiles=np.hstack([lower, upper]) + offsets)
