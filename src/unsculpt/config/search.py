"""The config sections `templates` and `exports`, with which a run ends."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from unsculpt.config.fields import Names, to_tuple
from unsculpt.datasets.variations import parse_variations
from unsculpt.utils.options import Count, Fraction, Interval, Options

ExportFormat = Literal["onnx", "correctionlib"]


class TemplatesConfig(Options):
    """The pass and fail templates, the pyhf workspaces and the limits, as from `unsculpt templates`."""

    mass_range: Interval | None = None
    """Limits of the histograms; by default about the background's 2 % and 98 % quantiles."""
    bins: Count = Field(default=20, ge=2, le=500)
    """Number of equal-width mass bins."""
    rejections: tuple[Fraction, ...] = Field(default=(0.9, 0.95, 0.99), min_length=1)
    """Background rejections of the cuts, inside `mass_range`. DDT has only its own."""
    discriminants: Names = ()
    """What to cut on; by default each signal's against the background, or without `tables` vb's."""
    decorrelators: Names = ()
    """By default all decorrelators with replicas; of the default ones, only those with the source target."""
    signal_side: Literal["above", "below"] | None = None
    """Side of the cut that passes; by default the model's."""
    where: str | None = None
    """A selection besides that of the run."""
    vary: Names = ()
    """Variations of the simulation, as NAME:COLUMN=EXPR."""
    signals: Names = ()
    """The samples that mu scales; by default all of a dataset's signals, or else the discriminant's class."""
    unblind: bool = False
    """Whether to histogram the dataset's data, for observed limits."""
    signal_share: Fraction = 0.01
    """Without `tables`: the yield of a signal at mu = 1, as a fraction of the background's test jets."""

    @model_validator(mode="after")
    def _validate_variations(self) -> Self:
        parse_variations(self.vary)
        return self


class ExportsConfig(Options):
    """The files of each decorrelator for other runtimes, as from `unsculpt export`."""

    formats: Annotated[tuple[ExportFormat, ...], BeforeValidator(to_tuple)] = ("onnx", "correctionlib")
    """The formats; each is written for the decorrelators that it can hold."""
    working_points: tuple[Fraction, ...] = ()
    """Background rejections, whose cuts on the raw score are written to a further correctionlib file."""
