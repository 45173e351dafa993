"""Upper limits and fits of a workspace, with pyhf's asymptotic CLs test."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pyhf
from scipy.interpolate import PchipInterpolator
from scipy.optimize import brentq

from unsculpt.core.estimate import Estimate
from unsculpt.errors import FitError
from unsculpt.search.names import is_map_parameter
from unsculpt.search.optimizer import use_least_squares
from unsculpt.search.results import Limits, UpperLimit
from unsculpt.search.workspace import Workspace

TEST_SIZE = 0.05
# Of the observed limit.
RELATIVE_TOLERANCE = 1e-4
# The ratio of successive values of mu in a scan; the interpolation between them is accurate to 0.1 %.
SCAN_FACTOR = 1.4
MAX_SCAN_LENGTH = 100
# Far from the limit CLs rounds to 0 or 1, whose double logarithm is infinite.
CLS_LIMITS = (1e-300, 1 - 1e-15)

# From mu to the observed CLs, followed by the expected ones from -2 to +2 standard deviations.
CLsFunction = Callable[[float], np.ndarray]


def _build_model(workspace: Workspace) -> tuple[Any, list[float]]:
    """Return the pyhf model and its data."""
    parsed = pyhf.Workspace(workspace)
    model = parsed.model(validate=False)
    return model, parsed.data(model)


def _build_fit_arguments(model: Any, lower_bound: float, has_map_uncertainty: bool) -> dict[str, Any]:
    """Return the keywords of pyhf's fits, in which mu starts at 0 and has no upper bound."""
    config = model.config
    initial, bounds, fixed = config.suggested_init(), config.suggested_bounds(), config.suggested_fixed()
    initial[config.poi_index], bounds[config.poi_index] = 0.0, (lower_bound, np.inf)
    for index, name in enumerate(config.par_names):
        fixed[index] = not has_map_uncertainty and is_map_parameter(name)
    return {"init_pars": initial, "par_bounds": bounds, "fixed_params": fixed}


def _fit_signal_strength(model: Any, data: list[float], has_map_uncertainty: bool) -> Estimate:
    arguments = _build_fit_arguments(model, -np.inf, has_map_uncertainty)
    parameters = pyhf.infer.mle.fit(data, model, return_uncertainties=True, **arguments)
    return Estimate(*parameters[model.config.poi_index].tolist())


def fit_signal_strength(workspace: Workspace, has_map_uncertainty: bool = True) -> Estimate:
    """Return the maximum-likelihood estimate of mu, which may be negative, and its error."""
    with use_least_squares():
        return _fit_signal_strength(*_build_model(workspace), has_map_uncertainty)


def _bracket_limits(compute_cls: CLsFunction, start: float, curves: slice) -> list[float]:
    """Return ascending values of mu around `start`, between which all of `curves` cross `TEST_SIZE`."""
    scan = [start]
    while len(scan) < MAX_SCAN_LENGTH:
        if not (compute_cls(scan[0])[curves] > TEST_SIZE).all():
            scan.insert(0, scan[0] / SCAN_FACTOR)
        elif not (compute_cls(scan[-1])[curves] < TEST_SIZE).all():
            scan.append(scan[-1] * SCAN_FACTOR)
        else:
            return scan
    raise FitError(f"CLs does not cross {TEST_SIZE} for mu between {scan[0]:.3g} and {scan[-1]:.3g}")


def _find_expected_limits(compute_cls: CLsFunction, start: float) -> tuple[float, ...]:
    """Interpolate all five limits from one scan; pyhf's root finder would take five times as many fits."""
    scan = _bracket_limits(compute_cls, start, slice(1, None))
    # Nearly linear in log(mu).
    curves = np.log(-np.log(np.clip([compute_cls(mu)[1:] for mu in scan], *CLS_LIMITS))).T
    level = np.log(-np.log(TEST_SIZE))
    roots = (PchipInterpolator(np.log(scan), curve).solve(level, extrapolate=False)[0] for curve in curves)
    return tuple(float(np.exp(root)) for root in roots)


def _find_observed_limit(compute_cls: CLsFunction, start: float) -> float:
    low, *_, high = _bracket_limits(compute_cls, start, slice(1))
    return brentq(lambda mu: compute_cls(mu)[0] - TEST_SIZE, low, high, xtol=RELATIVE_TOLERANCE * low)


def _compute_limit(model: Any, data: list[float], is_observed: bool, has_map_uncertainty: bool) -> UpperLimit:
    arguments = _build_fit_arguments(model, 0, has_map_uncertainty)

    @cache
    def compute_cls(mu: float) -> np.ndarray:
        observed, expected = pyhf.infer.hypotest(mu, data, model, return_expected_set=True, **arguments)
        return np.array([observed, *expected])

    # The workspace starts mu at its expected error, and a Gaussian limit is twice that.
    band = _find_expected_limits(compute_cls, 2 * model.config.suggested_init()[model.config.poi_index])
    median = band[len(band) // 2]
    if not is_observed:
        return UpperLimit(median, band)
    best_fit = _fit_signal_strength(model, data, has_map_uncertainty)
    return UpperLimit(
        median, band, _find_observed_limit(compute_cls, median + max(best_fit.value, 0)), best_fit
    )


def compute_limits(workspace: Workspace, is_observed: bool) -> Limits:
    """Return the limits with the map's parameters profiled, and with them fixed to 0."""
    with use_least_squares():
        model, data = _build_model(workspace)
        return Limits(*(_compute_limit(model, data, is_observed, flag) for flag in (True, False)))
