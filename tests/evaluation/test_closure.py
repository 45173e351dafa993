import numpy as np

from unsculpt.core.estimate import Estimate
from unsculpt.evaluation.closure import summarize_closure
from unsculpt.splot.results import ClosureResult, CutEfficiency


def test_summarize_closure_counts_fits_within_three_standard_errors():
    fits = [Estimate(0.529, 0.01), Estimate(0.471, 0.01), Estimate(0.531, 0.01), Estimate(np.nan, np.nan)]
    cuts = [CutEfficiency(0.9, 0.5, Estimate(0, 0.01), fit) for fit in fits]
    assert summarize_closure(ClosureResult("cnots", "p_vb", raw=[], flat=cuts)).compatible_count == 2
