"""Decorrelation by optimal transport."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Never, Self

import numpy as np
from numpy.typing import ArrayLike

from unsculpt.decorrelate.base import Decorrelator
from unsculpt.decorrelate.options import (
    MAX_SCORE_COUNT,
    SAMPLE_TARGET,
    CnotsOptions,
    Recipe,
    ScoreKind,
    TargetName,
)
from unsculpt.decorrelate.paper.minimax import PUBLISHED_STEP_COUNT, fit_by_minimax
from unsculpt.decorrelate.paper.picnn import PICNN
from unsculpt.decorrelate.paper.schedule import TrainingRun
from unsculpt.decorrelate.paper.transport import PAPER_TRANSFORM_CLASSES, make_paper_decoder
from unsculpt.decorrelate.preprocessing.encoding import ScoreDecoder
from unsculpt.decorrelate.preprocessing.fit_data import FitData
from unsculpt.decorrelate.preprocessing.targets import make_target
from unsculpt.decorrelate.training.marginals import fit_one_score
from unsculpt.decorrelate.training.maximum_likelihood import TrainingSettings
from unsculpt.decorrelate.training.networks import NetworkTrainer
from unsculpt.decorrelate.training.slicing import fit_slices
from unsculpt.decorrelate.transforms.base import ConditionalTransform
from unsculpt.decorrelate.transforms.composite import COMPOSITE_TRANSFORM_CLASSES
from unsculpt.decorrelate.transforms.convex_potential import ConvexPotential
from unsculpt.errors import InputError
from unsculpt.utils.options import Device
from unsculpt.utils.validation import as_columns

# The numbers of groups and of planes in each: of a potential alone, and of one among slices.
POTENTIAL_SIZE = (8, 12)
RESIDUAL_SIZE = (4, 8)
POTENTIAL_SETTINGS = TrainingSettings(
    step_count=1600, batch_size=2048, peak_learning_rate=0.08, smoothing_penalty=0.2
)
RESIDUAL_SETTINGS = TrainingSettings(
    step_count=300, batch_size=2048, peak_learning_rate=0.06, smoothing_penalty=5
)
_DEFAULTS = CnotsOptions()


class Cnots(Decorrelator[CnotsOptions]):
    """Optimal transport of the scores at each value of the conditions to one target (arXiv:2307.05187).

    One score is mapped by matching quantiles, and real features by x -> grad g(x, c) with g convex in x;
    both are monotone at fixed conditions. Class scores are mapped along each of their discriminants in turn,
    which keeps the signal-like tail. The scores must have a density: features that are functions of each
    other cannot be mapped to a target.

    Parameters
    ----------
    target : "source", "uniform", "dirichlet", "normal", or array_like of shape (M,) or (M, K)
        The distribution of the flat scores. "source" is the inclusive distribution of the fitted scores.
        An array holds at least 100 rows of scores to match; `save` does not store it. With `joint=False`
        it has one column for each score, or one for all.
    concentration : float or sequence of float
        The parameter of `target="dirichlet"`: one value for all classes, or one per class.
    recipe : {"fast", "paper"}
        The solver: this package's, or the published one.
    steps : int, optional
        The number of training steps; by default the recipe chooses it. The fast recipe trains no network
        for one score or two classes, so `fit` then raises `InputError` if `steps` is set. For three
        classes it trains one only if `steps` is set.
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
        The device that trains the network and applies the map; "auto" selects a GPU if one is available.

    Raises
    ------
    InputError
        If an option is unknown or invalid.
    """

    method = "cnots"
    options_class = CnotsOptions
    transform_classes = (*COMPOSITE_TRANSFORM_CLASSES, ConvexPotential, *PAPER_TRANSFORM_CLASSES, PICNN)

    def __init__(
        self,
        *,
        target: TargetName | ArrayLike = _DEFAULTS.target,
        concentration: float | Sequence[float] = _DEFAULTS.concentration,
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
        self._target_sample: np.ndarray | None = None
        if not isinstance(target, str):
            self._target_sample = as_columns(target, "target", MAX_SCORE_COUNT).copy()
            target = SAMPLE_TARGET
        super().__init__(
            target=target,
            concentration=concentration,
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

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep)
        if self._target_sample is not None:
            params["target"] = self._target_sample.copy()
        return params

    def target_name(self, columns: int) -> str:
        return self.options.target

    def _create_column_model(self, column_index: int, column_count: int) -> Self:
        model = super()._create_column_model(column_index, column_count)
        if self._target_sample is not None and self._target_sample.shape[1] == column_count:
            model._target_sample = self._target_sample[:, [column_index]]
        return model

    def _fit_map(self, data: FitData) -> tuple[ConditionalTransform, ScoreDecoder]:
        if self.options.target == SAMPLE_TARGET and self._target_sample is None:
            raise InputError(
                f"target must be the array of scores itself, got {SAMPLE_TARGET!r}; "
                "a loaded model does not hold the array, so pass it with set_params(target=...)"
            )
        target = make_target(data, self.options, self._target_sample)
        if self.options.recipe == "paper":
            run = TrainingRun(
                self._resolve_step_count(PUBLISHED_STEP_COUNT), self.device, self.checkpoint_directory
            )
            transform = fit_by_minimax(data, target, self.options.target, run)
            return transform, make_paper_decoder(target.decoder, data.dimension_count)
        if data.dimension_count == 1:
            # In one dimension the optimal map is known: it matches quantiles.
            return fit_one_score(data, target), target.decoder
        if not data.decoder.is_multiclass:
            return self._create_trainer(POTENTIAL_SETTINGS, *POTENTIAL_SIZE).fit_alone(
                data, target
            ), target.decoder
        if data.dimension_count == 2 and self.options.steps is None:
            # The slices cover a plane densely, and a network would only add noise to the tails.
            return fit_slices(data, target, fit_network=None), target.decoder
        return self._create_trainer(RESIDUAL_SETTINGS, *RESIDUAL_SIZE).fit_among_slices(
            data, target
        ), target.decoder

    def _create_trainer(
        self, settings: TrainingSettings, group_count: int, plane_count: int
    ) -> NetworkTrainer:
        create_potential = partial(
            ConvexPotential.create_near_identity, group_count=group_count, plane_count=plane_count
        )
        return NetworkTrainer("Cnots", create_potential, settings, self._resolve_step_count, self.device)
