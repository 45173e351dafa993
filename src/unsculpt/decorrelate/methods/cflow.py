"""Decorrelation by a conditional normalizing flow."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Never

import torch

from unsculpt.decorrelate.base import Decorrelator
from unsculpt.decorrelate.options import CFlowOptions, Recipe, ScoreKind
from unsculpt.decorrelate.paper.flow import PaperFlow, count_published_steps, fit_paper_flow
from unsculpt.decorrelate.paper.schedule import TrainingRun
from unsculpt.decorrelate.paper.transport import PAPER_TRANSFORM_CLASSES, make_paper_decoder
from unsculpt.decorrelate.preprocessing.encoding import ScoreDecoder
from unsculpt.decorrelate.preprocessing.fit_data import FitData
from unsculpt.decorrelate.preprocessing.targets import make_source_target
from unsculpt.decorrelate.training.maximum_likelihood import TrainingSettings
from unsculpt.decorrelate.training.networks import NetworkTrainer
from unsculpt.decorrelate.transforms.base import ConditionalTransform
from unsculpt.decorrelate.transforms.composite import COMPOSITE_TRANSFORM_CLASSES
from unsculpt.decorrelate.transforms.coupling_flow import CouplingFlow
from unsculpt.utils.options import Device

HIDDEN_WIDTH = 32
BIN_COUNT = 8
TRAINING_SETTINGS = TrainingSettings(
    step_count=500, batch_size=2048, peak_learning_rate=0.05, smoothing_penalty=10, displacement_penalty=0.5
)
_DEFAULTS = CFlowOptions()


def _create_flow(dimension_count: int, basis_size: int) -> CouplingFlow:
    # With two layers for each bit of a coordinate's index, every coordinate depends on every other.
    layer_count = 2 * (dimension_count - 1).bit_length() + 1
    return CouplingFlow(dimension_count, basis_size, layer_count, HIDDEN_WIDTH, BIN_COUNT)


class CFlow(Decorrelator[CFlowOptions]):
    """An invertible spline flow x -> f(x, c), fitted by maximum likelihood (arXiv:2211.02486).

    The fast recipe is trained towards the inclusive distribution of the scores; the published one gives
    a uniform score, or the softmax of normal logits. One score keeps its order at fixed conditions. For
    several scores the map is not guaranteed to be monotone.

    Parameters
    ----------
    recipe : {"fast", "paper"}
        The solver: this package's, or the published one.
    steps : int, optional
        The number of training steps; by default the recipe chooses it.
    score_kind : {"probability", "logit", "real"}
        The type of the scores: probabilities, logits, or real-valued features.
    joint : bool
        Whether several columns get one joint map. False fits an independent one-score map to each.
    sentinels : sequence of float, optional
        The score values that mean "not computed". They replace the detection; an empty list disables it.
    replica_count : int
        The number of statistical replicas of the map to store; `transform` applies them.
    blind_range : (float, float), optional
        The window of the first condition, or of `blind_values`, whose rows `fit` ignores.
    seed : int
        Seed of the holdout split, the initial weights and the batches.
    device : {"auto", "cpu", "cuda"}
        The device that trains the network and applies the map; "auto" selects a GPU if one is available,
        except for the training of the fast recipe, which is faster on the CPU.

    Raises
    ------
    InputError
        If an option is unknown or invalid.
    """

    method = "cflow"
    options_class = CFlowOptions
    transform_classes = (*COMPOSITE_TRANSFORM_CLASSES, CouplingFlow, *PAPER_TRANSFORM_CLASSES, PaperFlow)

    def __init__(
        self,
        *,
        recipe: Recipe = _DEFAULTS.recipe,
        steps: int | None = _DEFAULTS.steps,
        score_kind: ScoreKind = _DEFAULTS.score_kind,
        joint: bool = _DEFAULTS.joint,
        sentinels: Sequence[float] | None = _DEFAULTS.sentinels,
        replica_count: int = _DEFAULTS.replica_count,
        blind_range: tuple[float, float] | None = _DEFAULTS.blind_range,
        seed: int = _DEFAULTS.seed,
        device: Device = _DEFAULTS.device,
        **unknown_options: Never,
    ) -> None:
        super().__init__(
            recipe=recipe,
            steps=steps,
            score_kind=score_kind,
            joint=joint,
            sentinels=sentinels,
            replica_count=replica_count,
            blind_range=blind_range,
            seed=seed,
            device=device,
            **unknown_options,
        )

    def target_name(self, columns: int) -> str:
        if self.options.recipe == "fast":
            return "source"
        return "uniform" if columns <= 2 or not self.options.joint else "normal"

    def _fit_map(self, data: FitData) -> tuple[ConditionalTransform, ScoreDecoder]:
        return self._fit_paper_recipe(data) if self.options.recipe == "paper" else self._fit_fast_recipe(data)

    def _fit_fast_recipe(self, data: FitData) -> tuple[ConditionalTransform, ScoreDecoder]:
        target = make_source_target(data)
        # Without a CUDA graph, launching this flow's many small kernels is slower than running on the CPU.
        device = torch.device("cpu") if self.options.device == "auto" else self.device
        trainer = NetworkTrainer("CFlow", _create_flow, TRAINING_SETTINGS, self._resolve_step_count, device)
        fit_transform = trainer.fit_calibrated if data.dimension_count == 1 else trainer.fit_among_slices
        return fit_transform(data, target), target.decoder

    def _fit_paper_recipe(self, data: FitData) -> tuple[ConditionalTransform, ScoreDecoder]:
        decoder = replace(data.decoder, kind="probability") if data.dimension_count == 1 else data.decoder
        step_count = self._resolve_step_count(count_published_steps(data))
        transform = fit_paper_flow(data, TrainingRun(step_count, self.device, self.checkpoint_directory))
        return transform, make_paper_decoder(decoder, data.dimension_count)
