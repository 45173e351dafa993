"""Settings of the pass and fail templates."""

from typing import Literal

from pydantic import Field

from unsculpt.utils.options import Count, Fraction, Interval, Options


class TemplateOptions(Options):
    """The selection, the binning, the cuts and the variations of the templates."""

    mass: str
    """The variable of the histograms, as a column or an expression."""
    mass_range: Interval
    """Limits of the histograms; the upper one is exclusive."""
    bins: Count = Field(ge=2, le=500)
    """Number of equal-width mass bins."""
    rejections: tuple[Fraction, ...] = Field(min_length=1)
    """Background rejections of the cuts, inside `mass_range`."""
    discriminant: str | None = None
    """The discriminant to cut on; required if the model has several."""
    signal_side: Literal["above", "below"] | None = None
    """Side of the cut that passes; by default the model's."""
    where: str | None = None
    """The selection."""
    weight: str | None = None
    """A further weight of the simulation, which multiplies the dataset's."""
    tree: str | None = None
    """The ROOT tree or HDF5 table; by default the dataset's."""
    scores: tuple[str, ...] = ()
    """The expressions of the scores; by default the model's."""
    conditions: tuple[str, ...] = ()
    """The expressions of the conditions; by default the model's."""
    tie_key: str | None = None
    """The expression of the tie key; by default the model's."""
    vary: tuple[str, ...] = ()
    """Variations of the simulation, as NAME:COLUMN=EXPR."""
