"""The conditional cumulative distribution of one score."""

from collections.abc import Sequence
from typing import Never

from unsculpt.decorrelate.base import Decorrelator
from unsculpt.decorrelate.options import QuantileMapOptions, ScoreKind
from unsculpt.decorrelate.preprocessing.encoding import ScoreDecoder
from unsculpt.decorrelate.preprocessing.fit_data import FitData
from unsculpt.decorrelate.training.marginals import LOGISTIC_TARGET, fit_source_quantiles
from unsculpt.decorrelate.transforms.base import ConditionalTransform
from unsculpt.decorrelate.transforms.monotone import MonotoneMap
from unsculpt.decorrelate.transforms.quantile import QuantileTransform
from unsculpt.utils.options import Device

_DEFAULTS = QuantileMapOptions()


class QuantileMap(Decorrelator[QuantileMapOptions]):
    """The map s -> F(s | c): the fraction of background jets at the same conditions with a lower score.

    The result is uniform on [0, 1] for the background, for every `score_kind`, so a cut at 0.95 rejects
    95 % of it everywhere. The order of the scores is kept at fixed conditions. Scores that are flattened
    one at a time are not jointly flat; use `Cnots` for several scores.

    Parameters
    ----------
    score_kind : {"probability", "logit", "real"}
        The type of the score: a probability, a logit, or a real-valued feature.
    joint : bool
        False accepts any number of columns, and fits an independent map to each.
    sentinels : sequence of float, optional
        The score values that mean "not computed". They replace the detection; an empty list disables it.
    replica_count : int
        The number of statistical replicas of the map to store; `transform` applies them.
    blind_range : (float, float), optional
        The window of the first condition, or of `blind_values`, whose rows `fit` ignores.
    seed : int
        Seed of the holdout split.
    device : {"auto", "cpu", "cuda"}
        The device that applies the map; "auto" selects a GPU if one is available.

    Raises
    ------
    InputError
        If an option is unknown or invalid.
    """

    method = "quantile"
    options_class = QuantileMapOptions
    transform_classes = (QuantileTransform, MonotoneMap)

    def __init__(
        self,
        *,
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
        return "uniform"

    def _fit_map(self, data: FitData) -> tuple[ConditionalTransform, ScoreDecoder]:
        transform = QuantileTransform.create(fit_source_quantiles(data), [LOGISTIC_TARGET], data.grid.shape)
        return transform, ScoreDecoder("probability", data.decoder.is_multiclass)
