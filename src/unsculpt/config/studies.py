"""The config sections of the optional targets `paper` and `rivals`."""

from typing import Literal, Self

from pydantic import model_validator

from unsculpt.tagger.options import TrainingPenaltyName, TrainingPenaltyOptions
from unsculpt.utils.options import Count, Options, Positive

StudyName = Literal["paper", "rivals", "sweights_study"]


class PaperOptions(Options):
    """The `paper` target, which adds the published recipes. A value of null selects the full schedule."""

    cnots_rounds: Count | None = 768
    """Number of rounds of minimax training; the paper's schedule has 76,800."""
    cflow_steps: Count | None = 3000
    """Number of optimizer steps of the flow; the paper's schedule has 300 epochs with batches of 512."""


class RivalsOptions(Options):
    """The `rivals` target, which trains one tagger for each strength of each in-training method."""

    strengths: dict[TrainingPenaltyName, tuple[Positive, ...]] = {  # noqa: RUF012 (pydantic copies defaults)
        "planing": (0.5, 1.0),
        "disco": (1.0, 3.0),
        "mode": (10.0, 30.0),
        "adversary": (0.3, 2.0, 10.0),
    }
    """The strengths to scan, by method."""
    under_cnots: TrainingPenaltyOptions = TrainingPenaltyOptions(method="disco", strength=1.0)
    """The tagger whose scores are also decorrelated with Cnots; by default DisCo at strength 1."""

    @property
    def scanned_penalties(self) -> list[TrainingPenaltyOptions]:
        """The options of each method at each of its strengths."""
        return [
            TrainingPenaltyOptions.from_mapping({"method": method, "strength": strength})
            for method, strengths in self.strengths.items()
            for strength in strengths
        ]

    @model_validator(mode="after")
    def _validate_strengths(self) -> Self:
        # Reading the property also validates each strength against its method's range.
        if not self.scanned_penalties:
            raise ValueError(f"strengths must contain at least one value, got {self.strengths}")
        return self
