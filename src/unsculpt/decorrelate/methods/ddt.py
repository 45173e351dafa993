"""The designed decorrelated tagger: one working point made flat by a shift."""

from collections.abc import Sequence
from typing import Never

import numpy as np
import torch

from unsculpt.decorrelate.base import Decorrelator
from unsculpt.decorrelate.options import DDTOptions, ScoreKind, SignalSide
from unsculpt.decorrelate.preprocessing.encoding import ScoreDecoder
from unsculpt.decorrelate.preprocessing.fit_data import FitData
from unsculpt.decorrelate.training.marginals import fit_source_quantiles
from unsculpt.decorrelate.transforms.base import ConditionalTransform
from unsculpt.decorrelate.transforms.shift import QuantileShift
from unsculpt.errors import InputError
from unsculpt.utils.options import Device

MIN_TAIL_JET_COUNT = 5
_DEFAULTS = DDTOptions()


class DDT(Decorrelator[DDTOptions]):
    """The shift x -> x - q(c), where q is the cut that rejects a fraction `rejection` of the background.

    The flat cut lies at 0. Probabilities are shifted in log-odds, so that they remain probabilities, and
    their flat cut lies at 0.5. No other cut is flat.

    Parameters
    ----------
    rejection : float
        The fraction of background jets that fail the cut, between 0 and 1.
    signal_side : {"above", "below"}
        The side of the cut that passes: "above" for a tagger's score, "below" for tau21 or N2.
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

    method = "ddt"
    options_class = DDTOptions
    transform_classes = (QuantileShift,)

    def __init__(
        self,
        *,
        rejection: float = _DEFAULTS.rejection,
        signal_side: SignalSide = _DEFAULTS.signal_side,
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
            rejection=rejection,
            signal_side=signal_side,
            score_kind=score_kind,
            joint=joint,
            sentinels=sentinels,
            replica_count=replica_count,
            blind_range=blind_range,
            seed=seed,
            device=device,
            **unknown_options,
        )

    @property
    def only_flat_rejection(self) -> float:
        return self.options.rejection

    def directions(self, columns: int) -> np.ndarray:
        return super().directions(columns) * (1 if self.options.signal_side == "above" else -1)

    def _fit_map(self, data: FitData) -> tuple[ConditionalTransform, ScoreDecoder]:
        rejection = self.options.rejection
        if data.effective_size * min(rejection, 1 - rejection) < MIN_TAIL_JET_COUNT:
            raise InputError(
                f"too few jets: rejection={rejection:g} requires {MIN_TAIL_JET_COUNT} effective jets on each "
                f"side of the cut, got {data.effective_size:.0f} in total"
            )
        level = rejection if self.options.signal_side == "above" else 1 - rejection
        (source,) = fit_source_quantiles(data)
        return QuantileShift(torch.tensor(source.compute_cut(level))), data.decoder
