"""The options of the decorrelators, apart from the methods so that reading them does not import PyTorch."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, field_validator

from unsculpt.core.scores import is_multiclass
from unsculpt.errors import InputError
from unsculpt.utils.options import (
    Count,
    Device,
    Fraction,
    Interval,
    OptionError,
    Options,
    Positive,
    Seed,
    WholeNumber,
)

MAX_SCORE_COUNT = 10
MAX_CONDITION_COUNT = 2
MAX_REPLICA_COUNT = 1000
# The value of `CnotsOptions.target` in a model whose target was an array. It is not a choice for users.
SAMPLE_TARGET = "sample"

ScoreKind = Literal["probability", "logit", "real"]
Recipe = Literal["fast", "paper"]
TargetName = Literal["source", "uniform", "dirichlet", "normal"]
SignalSide = Literal["above", "below"]


class DecorrelatorOptions(Options):
    """The options of every method."""

    max_dimension_count: ClassVar[int] = MAX_SCORE_COUNT

    seed: Seed = 0
    """Seed of the holdout split, the initial weights and the batches."""
    score_kind: ScoreKind = "probability"
    """The type of the scores: probabilities, logits, or real-valued features."""
    joint: bool = True
    """Whether several scores get one joint map; false fits an independent map to each."""
    sentinels: tuple[float, ...] | None = None
    """The score values that mean "not computed"; by default they are detected."""
    replica_count: Annotated[WholeNumber, Field(le=MAX_REPLICA_COUNT)] = 0
    """The number of statistical replicas of the map to store, for its uncertainty."""
    blind_range: Interval | None = None
    """The window of the first condition, or of the blinded variable, whose rows the fit must not see."""
    device: Device = "auto"
    """The device that trains networks and applies the map; auto selects a GPU if one is available."""

    def get_map_options(self) -> dict[str, Any]:
        """Return the options that define the map's outputs, which a fit must share with its base model."""
        return self.model_dump(
            exclude={"seed", "sentinels", "replica_count", "blind_range", "device", "steps"}
        )

    def has_classes(self, score_count: int) -> bool:
        """Return whether `score_count` scores are treated as one probability or logit per class."""
        return self.joint and is_multiclass(score_count, self.score_kind)

    @property
    def is_published_recipe(self) -> bool:
        """Whether the method's published recipe is selected."""
        return False

    def can_stream(self, score_count: int) -> bool:
        """Return whether a fit takes `chunks`; a map that is only a network needs all jets in memory."""
        return not self.is_published_recipe and (
            self.count_dimensions(score_count) == 1 or self.has_classes(score_count)
        )

    def count_dimensions(self, score_count: int) -> int:
        """Return the degrees of freedom of each map of `score_count` scores; K classes have K - 1."""
        return score_count - self.has_classes(score_count) if self.joint else 1

    def check_applicable(self, score_count: int) -> None:
        """Raise `InputError` unless a fit of `score_count` scores is possible and uses every option.

        This is not a pydantic validator, because stored models may hold options that had no effect.
        """
        if self.count_dimensions(score_count) > self.max_dimension_count:
            raise InputError(
                f"this method takes one score, got {score_count}; use Cnots or CFlow for a joint map, "
                "or joint=False (--separate) for one map per score"
            )


class NetworkOptions(DecorrelatorOptions):
    """The options of the methods that train a network."""

    recipe: Recipe = "fast"
    """The solver: this package's, or the published one."""
    steps: Count | None = None
    """The number of training steps; by default the recipe chooses it."""

    @property
    def is_published_recipe(self) -> bool:
        return self.recipe == "paper"


class CnotsOptions(NetworkOptions):
    """The options of `Cnots`."""

    target: TargetName = "source"
    """The distribution of the flat scores."""
    concentration: Positive | Annotated[tuple[Positive, ...], Field(min_length=2)] = 1.0
    """The parameter of the Dirichlet target: one value for all classes, or one per class."""

    @field_validator("target", mode="wrap")
    @classmethod
    def _validate_target(cls, value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        """Accept `SAMPLE_TARGET`, which the annotation omits so that no list of choices shows it."""
        return value if isinstance(value, str) and value == SAMPLE_TARGET else validate(value)

    @field_validator("concentration", mode="wrap")
    @classmethod
    def _validate_concentration(cls, value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        """Replace pydantic's errors, one for each member of the union, with a single one."""
        try:
            return validate(value)
        except ValidationError:
            raise ValueError(f"must be a positive number, or one per class, got {value!r}") from None

    def check_applicable(self, score_count: int) -> None:
        super().check_applicable(score_count)
        if self.steps is not None and self.recipe == "fast" and self.count_dimensions(score_count) == 1:
            raise OptionError(
                "steps", f"Cnots trains no network for one score or two classes, got {self.steps}; omit it"
            )
        if self.concentration != 1 and self.target != "dirichlet":
            raise OptionError("concentration", f"requires target='dirichlet', got target={self.target!r}")


class CFlowOptions(NetworkOptions):
    """The options of `CFlow`."""


class QuantileMapOptions(DecorrelatorOptions):
    """The options of `QuantileMap`."""

    max_dimension_count: ClassVar[int] = 1


class DDTOptions(DecorrelatorOptions):
    """The options of `DDT`."""

    max_dimension_count: ClassVar[int] = 1

    rejection: Fraction = 0.95
    """The fraction of background jets that fail the cut."""
    signal_side: SignalSide = "above"
    """The side of the cut that passes: above for a tagger's score, below for tau21 or N2."""
