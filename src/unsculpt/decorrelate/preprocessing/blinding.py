"""Removal of the rows inside a blinded window, before anything else reads them."""

import numpy as np

from unsculpt.decorrelate.preprocessing.preparation import InputArrays
from unsculpt.decorrelate.regression.grid_selection import find_condition_limits
from unsculpt.errors import InputError

MIN_SIDEBAND_ROW_COUNT = 10


def select_sidebands(inputs: InputArrays, blind_range: tuple[float, float] | None) -> InputArrays:
    """Return the rows whose blinded variable lies outside `blind_range`; a NaN could be inside."""
    if blind_range is None:
        if inputs.blind_values is not None:
            raise InputError("blind_values requires the option blind_range")
        return inputs
    values = inputs.get_blinded_variable()
    outside_mask = np.isfinite(values) & ((values < blind_range[0]) | (values > blind_range[1]))
    return inputs.select_rows(np.flatnonzero(outside_mask))


def check_window(inputs: InputArrays, blind_range: tuple[float, float]) -> None:
    """Raise `InputError` unless `blind_range` adjoins the sidebands `inputs`."""
    low, high = blind_range
    sidebands = inputs.get_blinded_variable()
    name = "the first condition" if inputs.blind_values is None else "the blinded variable"
    if len(sidebands) < MIN_SIDEBAND_ROW_COUNT or np.ptp(sidebands) == 0:
        raise InputError(f"blind_range ({low:g}, {high:g}) leaves too few values of {name} outside it")
    start, stop = find_condition_limits(sidebands)
    # A window in other units, or meant for another variable, would blind nothing.
    if high < start or low > stop:
        raise InputError(
            f"blind_range ({low:g}, {high:g}) lies outside the range of {name}, {sidebands.min():.4g} to "
            f"{sidebands.max():.4g}; use its unit, or name the variable with blind_values (--blind-on)"
        )
