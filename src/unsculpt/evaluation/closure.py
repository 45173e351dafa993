"""The comparison of the signal efficiencies from mass fits with the true ones.

The report's job imports this module, which therefore avoids the SciPy and PyTorch imports of the others.
"""

from unsculpt.evaluation.results import ClosureSummary
from unsculpt.splot.results import ClosureResult

MAX_CLOSURE_SIGMAS = 3


def summarize_closure(closure: ClosureResult) -> ClosureSummary:
    """Count the cuts on the flat score whose fitted efficiency is compatible with the truth."""
    # A failed fit has NaN values, so it counts as incompatible.
    compatible_count = sum(
        abs(cut.binned_fits.value - cut.truth) <= MAX_CLOSURE_SIGMAS * cut.binned_fits.error
        for cut in closure.flat
    )
    return ClosureSummary(closure, compatible_count, MAX_CLOSURE_SIGMAS)
