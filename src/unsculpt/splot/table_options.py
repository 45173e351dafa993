"""Options of the sWeights of tables, apart from their stage so that reading them does not import SciPy."""

import re
from pathlib import Path

from unsculpt.splot.mass_fit.options import ParameterOptions
from unsculpt.splot.options import WeightingOptions
from unsculpt.utils.options import Interval, Options

TEMPLATE_PATTERN = re.compile(r"\s*(morphed_)?template(?::(.*)|\s*)", re.IGNORECASE | re.DOTALL)


class SWeightsOptions(Options):
    """What to read and fit: either `mass_range` with `components`, or the stored fit at `fit_path`."""

    mass: str
    """The column or expression to fit."""
    mass_range: Interval | None = None
    """The fit range, in the unit of the mass."""
    components: dict[str, str | None] = {}  # noqa: RUF012 (pydantic copies defaults)
    """The shape of each component; None for one that takes any shape from `shape_paths`."""
    shape_paths: dict[str, Path] = {}  # noqa: RUF012
    """By component, a stored fit that gives its shape."""
    parameters: ParameterOptions = ParameterOptions()
    excluded_ranges: tuple[Interval, ...] = ()
    """Mass ranges that the fit and the weights omit."""
    fit_path: Path | None = None
    """A stored fit to apply, instead of fitting."""
    where: str | None = None
    """The selection."""
    weight: str | None = None
    """The event weight."""
    tree: str | None = None
    """The ROOT tree or HDF5 table, if the file has several."""
    template_where: str | None = None
    """The selection in template files; by default `where`."""
    template_weight: str | None = None
    """The event weight in template files."""
    features: tuple[str, ...] = ()
    """Expressions to test for independence of the mass, and to draw with sWeights."""
    keep: tuple[str, ...] = ()
    """Input columns, or NAME=EXPR, to copy to the output."""
    weighting: WeightingOptions = WeightingOptions()
