import numpy as np
import pytest
from scipy import stats

from unsculpt.metrics.flatness import compute_pass_rate_chi2


def test_pass_rate_chi2_matches_a_contingency_test():
    rng = np.random.default_rng(0)
    bin_indices = rng.integers(8, size=5000)
    pass_mask = rng.random(5000) < 0.2 + 0.01 * bin_indices
    reference = stats.chi2_contingency(
        [np.bincount(bin_indices[pass_mask]), np.bincount(bin_indices[~pass_mask])]
    )
    assert compute_pass_rate_chi2(pass_mask, bin_indices) == pytest.approx(
        (reference.statistic, reference.dof)
    )
