"""Settings of an evaluation. They are apart from its code, which imports SciPy and PyTorch."""

from typing import Literal

from unsculpt.decorrelate.options import ScoreKind
from unsculpt.evaluation.results import TrainingPenalty
from unsculpt.utils.options import Interval, Options


class EvaluationSettings(Options):
    """The information that the evaluated tables do not hold."""

    mass_range: Interval | None = None
    """Limits of the mass bins; by default the background's 0.1 % and 99.9 % quantiles."""
    unit: str | None = None
    """Unit of the mass."""
    class_names: tuple[str, ...] = ()
    """Names of the classes, indexed by label."""
    condition_names: tuple[str, ...] = ()
    """Names of the conditions; by default those of their columns."""
    score_kind: ScoreKind | None = None
    """Kind of the scores; by default the model's, or probability if there is no model."""
    joint: bool = True
    """False if several scores are separate discriminants, not classes; by default the model's."""
    signal_side: Literal["above", "below"] | None = None
    """Side of a cut that passes; by default inferred from the labels, or else above."""
    blind_on: str | None = None
    """Expression that the model's `blind_range` applies to; by default the model's."""
    in_training: TrainingPenalty | None = None
    """The penalty with which the tagger was trained."""
