"""The pyhf workspace of a search, as JSON values.

In bin i, with a free factor gamma_i per bin and one free transfer factor:

    fail_i = gamma_i * nominal_fail_i + mu * signal_fail_i
    pass_i = gamma_i * transfer_factor * nominal_pass_i(map parameters) + mu * signal_pass_i
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from unsculpt.errors import InputError
from unsculpt.search import names
from unsculpt.search.background import BackgroundModel, compute_shape_precision
from unsculpt.search.templates import FAIL, NOMINAL, PASS, REGIONS

Workspace = dict[str, Any]

MEASUREMENT_NAME = "search"
# Of the free factors, which start at 1.
FACTOR_BOUNDS = (1e-6, 100.0)
# The upper bound of mu is this many standard errors above its estimate, and at least pyhf's default.
BOUND_IN_STANDARD_ERRORS = 20
MIN_UPPER_BOUND = 10.0


def build_workspace(
    background: BackgroundModel,
    signals: Mapping[str, np.ndarray],
    nuisances: Mapping[str, names.Nuisance],
    observed: np.ndarray | None = None,
) -> Workspace:
    """Return the workspace in which mu scales all `signals`, each the `sums` of its `SampleTemplates`.

    Without `observed` counts, shape (2, B), it holds the Asimov data of mu = 0.
    """
    signals = {name: sums.clip(min=0) for name, sums in signals.items()}
    data = background.counts if observed is None else observed
    estimate, error = _estimate_signal_strength(background, np.sum(list(signals.values()), 0)[NOMINAL], data)
    upper_bound = max(max(estimate, 0) + BOUND_IN_STANDARD_ERRORS * error, MIN_UPPER_BOUND)
    background_name = "background"
    while background_name in signals:
        background_name += "_"
    channels = [
        {
            "name": region,
            "samples": [
                _build_background(background_name, background, index),
                *(_build_signal(name, sums[:, index], nuisances) for name, sums in signals.items()),
            ],
        }
        for index, region in enumerate(REGIONS)
    ]
    parameters = [
        {"name": names.SIGNAL_STRENGTH, "inits": [_round(error)], "bounds": [[0.0, _round(upper_bound)]]},
        {"name": names.TRANSFER_FACTOR, "bounds": [list(FACTOR_BOUNDS)]},
        {"name": names.BACKGROUND_SHAPE, "bounds": [list(FACTOR_BOUNDS)] * data.shape[1]},
    ]
    return {
        "channels": channels,
        "observations": [{"name": region, "data": data[i].tolist()} for i, region in enumerate(REGIONS)],
        "measurements": [
            {"name": MEASUREMENT_NAME, "config": {"poi": names.SIGNAL_STRENGTH, "parameters": parameters}}
        ],
        "version": "1.0.0",
    }


def _round(value: float) -> float:
    return float(f"{value:.3g}")


def _estimate_signal_strength(
    background: BackgroundModel, signal: np.ndarray, data: np.ndarray
) -> tuple[float, float]:
    """Return mu and its error in the Gaussian approximation. They set only its bound and initial value."""
    if not signal[PASS].any():
        raise InputError("no signal jet passes the cut; check --range, --where and --signal-side")
    pass_counts, fail_counts = background.counts
    ratios = pass_counts / fail_counts
    # One event is added, since a bin without background still cannot exclude less than about that.
    variances = pass_counts * (1 + ratios) + 1
    precision = compute_shape_precision(variances, background.map_modes * pass_counts, pass_counts)
    excess, residuals = (counts[PASS] - ratios * counts[FAIL] for counts in (signal, data))
    information = excess @ precision @ excess
    # Even a signal with the shape of the background cannot exceed the data.
    information = max(information, (signal[PASS].sum() / (pass_counts.sum() + 1)) ** 2)
    return excess @ precision @ residuals / information, information**-0.5


def _build_modifier(name: str, kind: str, data: Any = None) -> dict[str, Any]:
    return {"name": name, "type": kind, "data": data}


def _build_shape_modifier(name: str, up: np.ndarray, down: np.ndarray) -> dict[str, Any]:
    return _build_modifier(name, "histosys", {"hi_data": up.tolist(), "lo_data": down.tolist()})


def _build_background(name: str, background: BackgroundModel, region_index: int) -> dict[str, Any]:
    counts = background.counts[region_index]
    modifiers = [_build_modifier(names.BACKGROUND_SHAPE, "shapefactor")]
    if region_index == PASS:
        modifiers.append(_build_modifier(names.TRANSFER_FACTOR, "normfactor"))
        modifiers += [
            _build_shape_modifier(f"{names.MAP_PREFIX}{index}", counts * factors, counts / factors)
            for index, factors in enumerate(np.exp(background.map_modes))
        ]
    return {"name": name, "data": counts.tolist(), "modifiers": modifiers}


def _build_signal(name: str, sums: np.ndarray, nuisances: Mapping[str, names.Nuisance]) -> dict[str, Any]:
    """Return the sample of one region, whose `sums` have shape (1 + V, B)."""

    def get_variation(index: int | None, partner_index: int | None) -> np.ndarray:
        return (2 * sums[NOMINAL] - sums[partner_index]).clip(min=0) if index is None else sums[index]

    modifiers = [_build_modifier(names.SIGNAL_STRENGTH, "normfactor")]
    modifiers += [
        _build_shape_modifier(parameter, get_variation(up, down), get_variation(down, up))
        for parameter, (up, down) in nuisances.items()
    ]
    return {"name": name, "data": sums[NOMINAL].tolist(), "modifiers": modifiers}
