import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import multivariate_normal

from unsculpt.splot.toy import STUDY_BACKGROUNDS, STUDY_SIGNALS, generate_study_candidates


def test_study_signal_probability_matches_scipy_densities():
    toy = generate_study_candidates(50, 0.3, seed=0, sample=1)
    signal, background = (
        sum(multivariate_normal(center).pdf(toy.features) for center in mixtures[1].centers)
        for mixtures in (STUDY_SIGNALS, STUDY_BACKGROUNDS)
    )
    assert toy.features.shape == (50, 28)
    np.testing.assert_allclose(toy.signal_probability, expit(np.log(0.3 * signal / (0.7 * background))), 1e-4)


def test_study_signal_probability_is_calibrated():
    toy = generate_study_candidates(40_000, 0.3, seed=0)
    bin_indices = (4 * toy.signal_probability).astype(int)
    for index in range(4):
        bin_mask = bin_indices == index
        assert toy.label[bin_mask].mean() == pytest.approx(toy.signal_probability[bin_mask].mean(), abs=0.025)
