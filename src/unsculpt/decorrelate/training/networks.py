"""The three roles of a network in the fast recipes: alone, before a one-score map, or among slices.

A network is trained once. The refit on all jets reuses it, and fits the steps around it again.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch

from unsculpt.decorrelate.preprocessing.fit_data import FitData
from unsculpt.decorrelate.preprocessing.targets import DRAW_COUNT, Target
from unsculpt.decorrelate.training.marginals import fit_one_score
from unsculpt.decorrelate.training.maximum_likelihood import (
    TrainingSettings,
    detect_dependence,
    fit_by_likelihood,
)
from unsculpt.decorrelate.training.slicing import fit_slices
from unsculpt.decorrelate.transforms.base import InvertibleNetwork
from unsculpt.decorrelate.transforms.composite import CalibratedTransform, WhitenedNetworkTransform
from unsculpt.decorrelate.transforms.pipeline import transform_fit_data
from unsculpt.decorrelate.transforms.sequence import TransformSequence

NETWORK_STAGE = "network"
# Between slices the jets already have the target's marginals, so its density must follow them closely.
RESIDUAL_KS_TOLERANCE = 0.01


@dataclass(frozen=True)
class NetworkTrainer:
    """How to train one method's network."""

    label: str
    create_network: Callable[[int, int], InvertibleNetwork]  # from the dimension count and the basis size
    settings: TrainingSettings
    resolve_step_count: Callable[[int], int]
    device: torch.device

    def fit_alone(self, data: FitData, target: Target) -> WhitenedNetworkTransform:
        """Return the network from `data` to `target`, on the CPU."""
        if NETWORK_STAGE not in data.stages:
            data.stages[NETWORK_STAGE] = self._train_network(data, target)
        network: WhitenedNetworkTransform = data.stages[NETWORK_STAGE]
        return network

    def fit_calibrated(self, data: FitData, target: Target) -> CalibratedTransform:
        """Return the network from one score to a Gaussian, followed by the map from there to `target`."""
        normal_target = Target(data.rng.standard_normal((1, DRAW_COUNT)), target.decoder, is_gaussian=True)
        network = self.fit_alone(data, normal_target)
        # The network's output is no longer the source.
        marginal = fit_one_score(transform_fit_data(network, data), replace(target, is_source=False))
        return CalibratedTransform(network, marginal)

    def fit_among_slices(self, data: FitData, target: Target) -> TransformSequence:
        """Return the slices of several scores, with a network for the dependence that they leave."""
        network_target = replace(target, ks_tolerance=RESIDUAL_KS_TOLERANCE)

        def fit_network(sliced: FitData) -> WhitenedNetworkTransform | None:
            if NETWORK_STAGE not in data.stages:
                # Only the original scores show where the conditions need knots.
                sliced = sliced.with_basis(data.basis)
                trained = self._train_network(sliced, network_target)
                data.stages[NETWORK_STAGE] = (
                    trained if detect_dependence(trained, sliced, network_target) else None
                )
            network: WhitenedNetworkTransform | None = data.stages[NETWORK_STAGE]
            return network

        return fit_slices(data, target, fit_network)

    def _train_network(self, data: FitData, target: Target) -> WhitenedNetworkTransform:
        network = self.create_network(data.dimension_count, data.basis.size)
        settings = self.settings.scale_to_sample(data, self.resolve_step_count)
        return fit_by_likelihood(self.label, data, target, network, settings, self.device).cpu()
