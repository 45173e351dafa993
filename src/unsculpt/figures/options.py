"""Settings of the figures."""

from typing import Literal

from pydantic import Field

from unsculpt.utils.options import Count, Options


class FigureOptions(Options):
    """The style and the resolution of the figures."""

    style: Literal["ROOT", "ATLAS", "CMS", "LHCb2"] = "ROOT"
    """The mplhep style."""
    label: str | None = Field(default=None, max_length=100)
    """Text above every figure, such as your experiment's name; by default none."""
    dpi: Count = Field(default=110, le=600)
    """Resolution of the PNG files, in dots per inch."""
