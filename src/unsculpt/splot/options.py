"""Options of the sWeights and of the workflow's pseudo-data."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from unsculpt.utils.options import Count, Fraction, Interval, Options

TEMPLATE_SHAPE = "template"
MAX_COW_DEGREE = 6


def validate_shape(specification: str) -> str:
    """Return `specification`, or raise `InputError` if it names no shape."""
    if specification != TEMPLATE_SHAPE:
        # Imported here, because the command line reads these options at start-up and SciPy loads slowly.
        from unsculpt.splot.mass_fit.shape_names import parse_shape

        parse_shape(specification)
    return specification


ShapeName = Annotated[str, AfterValidator(validate_shape)]


class WeightingOptions(Options):
    """The options of `SPlot`."""

    method: Literal["sweights", "cows"] = "sweights"
    """Classic sWeights, or custom orthogonal weight functions (COWs)."""
    degree: int = Field(default=0, ge=0, le=MAX_COW_DEGREE)
    """COWs only: degree of the polynomial by which the last component's shape may vary with the features."""
    variance: Literal["fit", "uniform"] = "fit"
    """COWs only: the variance function. The fitted spectrum gives the smallest errors."""

    @model_validator(mode="after")
    def _check_cow_options(self) -> Self:
        for name in ("degree", "variance"):
            value = getattr(self, name)
            if self.method != "cows" and value != type(self).model_fields[name].default:
                raise ValueError(f"{name}={value!r} requires method='cows', got method={self.method!r}")
        return self


class PseudoDataOptions(Options):
    """The workflow's pseudo-data, a mixture of signal and QCD test jets, and its mass fit."""

    mass_range: Interval = (50.0, 150.0)
    """Fit range, in GeV."""
    signal_label: Count = 2
    """Label of the signal: 2 for W and Z jets, 1 for top jets."""
    signal_share: Fraction = 0.1
    """Signal fraction of the jets in the fit range."""
    signal: ShapeName = TEMPLATE_SHAPE
    """Shape of the signal. Its template is built from the test jets that are not in the pseudo-data."""
    background: ShapeName = TEMPLATE_SHAPE
    """Shape of the background. Its template is built from the fit split."""
    feature: str = "eta"
    """Column whose sWeighted distribution is compared with the true one."""
