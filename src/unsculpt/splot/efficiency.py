"""The efficiency of a cut, from one mass fit on each side of the cut."""

import numpy as np

from unsculpt.core.estimate import Estimate
from unsculpt.errors import InputError
from unsculpt.splot.mass_fit.result import MassFit


def efficiency_from_fits(passing: MassFit, failing: MassFit, component: str = "signal") -> Estimate:
    """Estimate the efficiency of a cut as N_pass / (N_pass + N_fail).

    sWeights assume that the signal has the same mass shape on both sides of the cut. A tagger score
    violates that even after decorrelation, which acts only on the background: signal jets with a
    misreconstructed mass also get background-like scores. Separate fits do not make this assumption.

    Parameters
    ----------
    passing, failing : MassFit
        Independent fits of the candidates that pass and that fail the cut.
    component : str, default "signal"
        Name of the component whose yields are used.

    Returns
    -------
    Estimate
        Efficiency and its standard error; both are NaN if the yields sum to zero.

    Raises
    ------
    InputError
        If `component` is not in both fits.
    """
    for name, fit in (("passing", passing), ("failing", failing)):
        if component not in fit.names:
            raise InputError(f"component must be one of {name}.names={fit.names}, got {component!r}")
    pass_yield = passing.yields[component]
    fail_yield = failing.yields[component]
    total = pass_yield.value + fail_yield.value
    if total == 0:
        return Estimate(np.nan, np.nan)
    error = np.hypot(fail_yield.value * pass_yield.error, pass_yield.value * fail_yield.error) / total**2
    return Estimate(pass_yield.value / total, float(error))
