"""The result of the flatness test. It is apart from the test, which imports SciPy."""

from dataclasses import dataclass

from unsculpt.core.results import Float, FloatArray, Omittable

# The probability with which a perfect map is called not flat.
FALSE_REJECTION_RATE = 0.01


@dataclass(frozen=True)
class CutTest:
    """The tests of one cut's pass rate against one variable, in B bins."""

    variable: str
    rejection: float
    chi2: Float  # of the pass rate against a constant
    ndf: int
    chi2_p_value: Float
    spurious_signal: Float  # the scan's most significant excess or deficit, in standard errors
    spurious_position: Float  # in the unit of `variable`
    spurious_p_value: Float  # includes the look-elsewhere effect of the scan
    positions: FloatArray  # (B,), the variable's mean in each bin
    relative_rates: FloatArray  # (B,), the pass rate over its mean
    relative_errors: FloatArray  # (B,)
    map_errors: Omittable[FloatArray] = None  # (B,), the map's uncertainty on `relative_rates`
    spurious_map_error: Omittable[Float] = None  # that on `spurious_signal`; both only with replicas

    @property
    def p_value(self) -> float:
        return min(self.chi2_p_value, self.spurious_p_value)

    def format_finding(self) -> str:
        """Describe the more significant of the two tests."""
        cut = f"at {100 * self.rejection:g} % rejection"
        if self.chi2_p_value < self.spurious_p_value:
            return f"chi2/ndf is {self.chi2 / self.ndf:.2f} against {self.variable} {cut}"
        return (
            f"spurious signal of {self.spurious_signal:+.1f} standard errors "
            f"near {self.variable} = {self.spurious_position:.3g} {cut}"
        )


@dataclass(frozen=True)
class Verdict:
    """Whether the cuts on one discriminant sculpt the evaluated sample significantly."""

    is_flat: bool  # whether `p_value` is at least 0.01
    p_value: Float  # of the most significant test, corrected for the number of tests and of discriminants
    # An estimate of the fit sample that would be flat; None unless the fit sample's size explains a failure.
    required_fit_rows: int | None
    tests: list[CutTest]  # one for each cut and variable

    @property
    def worst_test(self) -> CutTest:
        # P-values underflow to 0 in a strongly sculpted sample.
        return min(self.tests, key=lambda test: (test.p_value, -abs(test.spurious_signal)))
