"""The input of a method's fit: valid coordinates, non-negative weights and a spline basis."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from operator import add
from typing import Any, Self

import numpy as np
import torch

from unsculpt.decorrelate.preprocessing.encoding import ScoreDecoder, ScoreEncoder
from unsculpt.decorrelate.preprocessing.weights import WeightScale
from unsculpt.decorrelate.regression.bootstrap import BinnedScores
from unsculpt.decorrelate.regression.distribution import (
    DEFAULT_RESOLUTION,
    ConditionalDistribution,
    Resolution,
)
from unsculpt.decorrelate.regression.grid import ConditionGrid, GridLocation
from unsculpt.decorrelate.regression.histogram import Binning, ConditionalHistogram
from unsculpt.decorrelate.regression.knot_selection import choose_basis
from unsculpt.decorrelate.regression.moments import Moments, fit_moments
from unsculpt.decorrelate.regression.node_quantiles import NodeQuantiles
from unsculpt.decorrelate.regression.splines import SplineBasis

# From coordinates, shape (dimensions, rows), to the values to fit, shape (directions, rows).
Projection = Callable[[np.ndarray], np.ndarray]
# One pass over jets: the coordinates, the positions and the signed weights of each non-empty chunk.
JetStream = Callable[[], Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]]


@dataclass(frozen=True)
class FitData:
    """The fitted jets, in random order. Derived quantities are computed on first use."""

    coordinates: np.ndarray  # (dimensions, rows)
    positions: np.ndarray  # (conditions, rows), on the axes of `grid`, within [0, 1]
    weights: np.ndarray  # (rows,), in effective jets, for distributions at fixed conditions
    inclusive_weights: np.ndarray  # (rows,), for distributions over all conditions
    signed_weights: np.ndarray  # `weights` before the negative ones were canceled, for their variance
    weight_scale: WeightScale
    grid: ConditionGrid
    encoder: ScoreEncoder
    decoder: ScoreDecoder
    rng: np.random.Generator
    # The result of each stage of a method, by name. The refit on all jets shares it with the first fit.
    stages: dict[str, Any]
    name: str = "source"  # of the coordinates, in `stages`
    stream: JetStream | None = None  # all jets, if the arrays hold only a subsample

    @property
    def effective_size(self) -> float:
        """The effective number of jets, which `weights` is scaled to sum to."""
        return float(self.weights.sum())

    @property
    def dimension_count(self) -> int:
        return len(self.coordinates)

    @property
    def condition_count(self) -> int:
        return len(self.positions)

    @cached_property
    def node_weights(self) -> np.ndarray:
        """The sum of `inclusive_weights` at each node."""
        return np.bincount(self.node_indices, self.inclusive_weights, self.grid.node_count)

    @cached_property
    def location(self) -> GridLocation:
        return self.grid.locate_positions(torch.from_numpy(self.positions))

    @cached_property
    def node_indices(self) -> np.ndarray:
        """The index of the grid node nearest to each jet."""
        return self.location.find_nearest_nodes().numpy()

    @cached_property
    def basis(self) -> SplineBasis:
        return choose_basis(self.coordinates, self.positions, self.weights, self.grid.shape)

    @cached_property
    def moments(self) -> Moments:
        return fit_moments(self.coordinates, self.node_indices, self.weights, self.basis)

    @cached_property
    def binned_coordinates(self) -> list[BinnedScores]:
        return self._bin_projections(np.asarray, self.name)

    @cached_property
    def distributions(self) -> list[ConditionalDistribution]:
        """The conditional distribution of each coordinate."""
        return self._fit_distributions(self.binned_coordinates, self.name, DEFAULT_RESOLUTION)

    def fit_quantiles(
        self, project: Projection, stage_name: str, resolution: Resolution = DEFAULT_RESOLUTION
    ) -> list[NodeQuantiles]:
        """Fit the conditional distribution of each row of `project(coordinates)`.

        If `stages` has an earlier fit of `stage_name`, its binning is reused, and without a `stream` also
        its smoothing.
        """
        distributions = self._fit_distributions(
            self._bin_projections(project, stage_name), stage_name, resolution
        )
        return self.tabulate_distributions(distributions)

    def tabulate_distributions(self, distributions: list[ConditionalDistribution]) -> list[NodeQuantiles]:
        """Return the quantiles of `distributions` at the nodes of the grid."""
        node_positions = self.grid.compute_node_positions().numpy()
        return [NodeQuantiles.from_distribution(item, node_positions) for item in distributions]

    def _bin_projections(self, project: Projection, stage_name: str) -> list[BinnedScores]:
        projections = project(self.coordinates)
        binnings = [item.binning for item in self.stages.get(stage_name, ())] or [
            Binning.fit(values, self.positions) for values in projections
        ]
        if self.stream is None:
            return [
                BinnedScores.from_rows(binning, values, self.positions, self.weights)
                for binning, values in zip(binnings, projections, strict=True)
            ]
        totals: list[ConditionalHistogram] = []
        for coordinates, positions, weights in self.stream():
            histograms = [
                binning.fill_histogram(values, positions, weights)
                for binning, values in zip(binnings, project(coordinates), strict=True)
            ]
            totals = list(map(add, totals, histograms)) if totals else histograms
        return list(map(BinnedScores.from_histogram, binnings, totals))

    def _fit_distributions(
        self, binned: list[BinnedScores], stage_name: str, resolution: Resolution
    ) -> list[ConditionalDistribution]:
        previous: list[ConditionalDistribution] | None = self.stages.get(stage_name)
        # A stream has more jets than the earlier fit, and so resolves more structure.
        if previous and self.stream is None:
            distributions = [
                item.refit(scores.histogram) for item, scores in zip(previous, binned, strict=True)
            ]
        else:
            distributions = [
                ConditionalDistribution.fit(item.binning, item.histogram, resolution, self.stream is not None)
                for item in binned
            ]
        self.stages[stage_name] = distributions
        return distributions

    def with_coordinates(self, coordinates: np.ndarray, stream: JetStream | None = None) -> Self:
        """Return a copy with other `coordinates`, and the `stream` of the same coordinates."""
        data = replace(self, coordinates=coordinates, stream=stream, name="transformed")
        vars(data).update(location=self.location, node_indices=self.node_indices)
        return data

    def with_basis(self, basis: SplineBasis) -> Self:
        """Return a copy that uses `basis`, instead of choosing one."""
        data = self.with_coordinates(self.coordinates)
        vars(data)["basis"] = basis
        return data
