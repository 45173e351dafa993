"""A number with its statistical error."""

from typing import NamedTuple

import numpy as np


class Estimate(NamedTuple):
    """A measured value and its standard error.

    Attributes
    ----------
    value : float
        Central value.
    error : float
        Standard error, in the unit of `value`.
    """

    value: float
    error: float

    def format_with_error(self, error_digit_count: int, separator: str = "+-") -> str:
        """Format both numbers to the decimal that gives the error `error_digit_count` significant digits."""
        if not 0 < self.error < 1000 * abs(self.value):
            return f"{self.value:.4g} {separator} {self.error:.{error_digit_count}g}"
        decimal_count = int(np.clip(error_digit_count - 1 - np.floor(np.log10(self.error)), 0, 12))
        return f"{self.value:.{decimal_count}f} {separator} {self.error:.{decimal_count}f}"

    def __str__(self) -> str:
        return self.format_with_error(3)
