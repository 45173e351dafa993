"""The joint map of several scores, as a sequence of one-dimensional optimal maps (sliced transport).

Each slice moves the jets along one direction, so that their projection has the target's distribution at all
conditions. A sweep visits the principal axes, the odds of each class, and last the coordinates, which for
classes are the ratios to the background. So every discriminant that analysts cut on is fitted directly, with
its tail, and a later sweep removes what the other slices disturbed.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from unsculpt.decorrelate.preprocessing.fit_data import FitData, Projection
from unsculpt.decorrelate.preprocessing.targets import Target
from unsculpt.decorrelate.regression.distribution import RESIDUAL_RESOLUTION
from unsculpt.decorrelate.regression.normal_scores import NormalScoreMap
from unsculpt.decorrelate.training.marginals import choose_marginal_targets, fit_source_quantiles
from unsculpt.decorrelate.transforms.base import ConditionalTransform
from unsculpt.decorrelate.transforms.pipeline import transform_fit_data
from unsculpt.decorrelate.transforms.quantile import QuantileTransform
from unsculpt.decorrelate.transforms.sequence import (
    ClassOddsTransform,
    RotatedTransform,
    SignalOddsTransform,
    TransformSequence,
    compute_class_log_odds,
    compute_signal_log_odds,
)

# Returns a network that maps its data to the target, or None if that is not needed.
FitNetwork = Callable[[FitData], ConditionalTransform | None]
# Each of these numbers of jets adds a sweep. Below it, that would add more noise than it removes bias.
SIZE_THRESHOLDS = (10_000, 150_000)
# The sampling noise of a target's quantiles would scramble the directions that a slice does not fit.
TARGET_KNOT_SPACING = 0.5
MAX_COUPLED_DIMENSION_COUNT = 4
MAX_CLASS_CORRELATION = 0.65
CORRELATION_ROW_COUNT = 100_000
CORRELATION_GROUP_COUNT = 30


class _SequenceBuilder:
    """The steps so far, and the jets after them."""

    def __init__(self, data: FitData) -> None:
        self.data = data
        self.steps: list[ConditionalTransform] = []
        # Class coordinates are of order 1, whereas real features can have any offset.
        self.dtype = torch.float32 if data.decoder.is_multiclass else torch.float64

    def add_step(self, step: ConditionalTransform) -> None:
        self.steps.append(step)
        self.data = transform_fit_data(step, self.data)

    def fit_initial_odds_map(self) -> QuantileTransform:
        """Return the map of each signal class's log-odds to their own marginal."""
        sources = self.data.fit_quantiles(
            lambda coordinates: compute_signal_log_odds(torch.from_numpy(coordinates)).numpy(), "initial odds"
        )
        targets = [source.compute_mixture(self.data.node_weights) for source in sources]
        return QuantileTransform.create(sources, targets, self.data.grid.shape, self.dtype)

    def fit_map(
        self,
        project: Projection,
        targets: Sequence[NormalScoreMap] | None,
        name: str,
        uses_stream: bool = False,
    ) -> QuantileTransform:
        """Return the map of the projected coordinates to `targets`, or else to their own marginals."""
        data = self.data if uses_stream else replace(self.data, stream=None)
        sources = data.fit_quantiles(project, name, RESIDUAL_RESOLUTION)
        targets = targets or [source.compute_mixture(self.data.node_weights) for source in sources]
        return QuantileTransform.create_coarse(sources, targets, self.data.grid.shape, self.dtype)


def fit_slices(data: FitData, target: Target, fit_network: FitNetwork | None) -> TransformSequence:
    """Fit the map from `data` to `target`; the first sweep includes the result of `fit_network`."""
    sources = fit_source_quantiles(data)
    marginal_targets = choose_marginal_targets(data, sources, target)
    # A refit starts from the earlier slices, so it must keep their axes.
    projection = data.stages.setdefault("principal axes", _find_principal_axes(target))
    axis_targets = _smooth_targets(projection @ target.coordinates)
    class_indices = range(data.dimension_count + 1) if data.decoder.is_multiclass else ()
    # The source's odds conflict with its ratios in the sparse tail, so there the odds are only made flat.
    odds_targets = [
        None if target.is_source else _smooth_targets(_compute_log_odds(target.coordinates, index))
        for index in class_indices
    ]

    size_level = data.stages.setdefault(
        "size level", int(np.searchsorted(SIZE_THRESHOLDS, data.effective_size))
    )
    # A network does the work of one sweep. With many classes each slice disturbs the others little.
    saved_sweep_count = (fit_network is not None) + (data.dimension_count > MAX_COUPLED_DIMENSION_COUNT)
    sweep_count = max(1 + size_level - saved_sweep_count, 1)

    builder = _SequenceBuilder(data)
    if data.stages.setdefault("starts with odds", size_level > 0 and _has_collinear_classes(data)):
        builder.add_step(SignalOddsTransform(builder.fit_initial_odds_map()))
        sources = builder.data.fit_quantiles(np.asarray, "coordinate")
    builder.add_step(QuantileTransform.create(sources, marginal_targets, data.grid.shape, builder.dtype))
    for sweep_index in range(sweep_count):
        axis_map = builder.fit_map(projection.dot, axis_targets, f"axes {sweep_index}")
        builder.add_step(RotatedTransform.create(projection, axis_map))
        if sweep_index == 0 and fit_network and (network := fit_network(builder.data)):
            builder.add_step(network)
        # Each slice of a stream is a pass over the files, so only those that set the final tails read it.
        is_last = sweep_index == sweep_count - 1
        for class_index, targets in enumerate(odds_targets):
            project = partial(_compute_log_odds, class_index=class_index)
            odds_map = builder.fit_map(project, targets, f"odds {sweep_index} {class_index}", is_last)
            builder.add_step(ClassOddsTransform(class_index, odds_map))
        builder.add_step(builder.fit_map(np.asarray, marginal_targets, f"coordinates {sweep_index}", is_last))
    return TransformSequence(torch.nn.ModuleList(builder.steps))


def _has_collinear_classes(data: FitData) -> bool:
    """Return whether two signal classes' ratios are strongly correlated at some value of the conditions.

    Flat ratios then leave the odds to depend on a small difference, which scrambles their order. A first
    step along the odds prevents that, but makes the dependence harder to fit, so it is taken only then.
    """
    if not data.decoder.is_multiclass:
        return False
    groups = np.array_split(np.argsort(data.positions[0, :CORRELATION_ROW_COUNT]), CORRELATION_GROUP_COUNT)
    correlations = [np.triu(np.corrcoef(data.coordinates[:, rows]), 1).max() for rows in groups]
    return bool(max(correlations) > MAX_CLASS_CORRELATION)


def _find_principal_axes(target: Target) -> np.ndarray:
    """Return the matrix that projects coordinates on the eigenvectors of the target's correlation matrix."""
    eigenvectors = np.linalg.eigh(np.corrcoef(target.coordinates)).eigenvectors
    return eigenvectors.T if target.decoder.is_multiclass else eigenvectors.T / target.coordinates.std(axis=1)


def _smooth_targets(projections: np.ndarray) -> list[NormalScoreMap]:
    return [NormalScoreMap.fit(values).smooth_knots(TARGET_KNOT_SPACING) for values in projections]


def _compute_log_odds(coordinates: np.ndarray, class_index: int) -> np.ndarray:
    return compute_class_log_odds(torch.from_numpy(coordinates), class_index).numpy()
