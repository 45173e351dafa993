"""Options of a mass fit's parameters. The command line imports them at start-up, so SciPy must not load."""

from typing import Annotated

from pydantic import AfterValidator, Field

from unsculpt.utils.options import Options, Positive


def _check_limits(limits: tuple[float, float]) -> tuple[float, float]:
    if not limits[0] < limits[1]:
        raise ValueError(f"the lower limit must be below the upper one, got {limits[0]:g} to {limits[1]:g}")
    return limits


_Limit = Annotated[float, Field(allow_inf_nan=True)]


class ParameterOptions(Options):
    """What is known about a fit's parameters, by "component.parameter" and in physical units."""

    fixed: dict[str, float] = {}  # noqa: RUF012 (pydantic copies defaults)
    """The values of fixed parameters."""
    limits: dict[str, Annotated[tuple[_Limit, _Limit], AfterValidator(_check_limits)]] = {}  # noqa: RUF012
    """Limits that replace the defaults."""
    constraints: dict[str, tuple[float, Positive]] = {}  # noqa: RUF012
    """The value and the error of Gaussian constraints."""
    ties: dict[str, str] = {}  # noqa: RUF012
    """Expressions of other parameters."""
